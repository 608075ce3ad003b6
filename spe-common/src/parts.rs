//! The CPU models that are designed with SPE.

/// Implementers, each with its part numbers.
#[rustfmt::skip]
const PARTS: &[(u32, &[u32])] = &[
    // Arm Neoverse N1, N2, N3, V1, V2, V3 and V3AE
    (0x41, &[0xd0c, 0xd49, 0xd8e, 0xd40, 0xd4f, 0xd84, 0xd83]),
    // Arm Cortex A78C, A715, A720, A720AE, A725, X1, X1C, X3, X4 and X925
    (0x41, &[0xd4b, 0xd4d, 0xd81, 0xd89, 0xd87, 0xd44, 0xd4c, 0xd4e, 0xd82, 0xd85]),
    // HiSilicon HIP08, HIP09 and HIP12
    (0x48, &[0xd01, 0xd02, 0xd06]),
    // NVIDIA Olympus
    (0x4e, &[0x010]),
    // Microsoft Cobalt 100
    (0x6d, &[0xd49]),
    // AmpereOne
    (0xc0, &[0xac3, 0xac4]),
];

/// Whether the model that a Main ID Register names should have SPE, whatever the host shows.
pub fn implements_spe(midr: u32) -> bool {
    let (implementer, part) = (midr >> 24, (midr >> 4) & 0xfff);
    PARTS.iter().any(|(maker, parts)| *maker == implementer && parts.contains(&part))
}

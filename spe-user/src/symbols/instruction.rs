//! How many bytes an A64 load or store touches, by the Arm ARM's index of encodings.

use crate::sharing::Width;

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn bits(self, high: u8, low: u8) -> u8 {
        (self.0 >> low & ((2 << (high - low)) - 1)) as u8
    }

    fn bit(self, bit: u8) -> bool {
        self.0 >> bit & 1 == 1
    }

    /// The usual `size` field, in bytes.
    fn size(self) -> u8 {
        1 << self.bits(31, 30)
    }

    /// Whether the register is a SIMD or floating-point one.
    fn is_simd(self) -> bool {
        self.bit(26)
    }
}

/// A class of encodings: the bits that matter, their value, and its decoder.
type Class = (u32, u32, fn(Word) -> Option<Width>);

#[rustfmt::skip]
const CLASSES: &[Class] = &[
    (0x3a00_0000, 0x3800_0000, single),
    (0x3a00_0000, 0x2800_0000, pair),
    (0x3f00_0000, 0x0800_0000, exclusive),
    (0x3b00_0000, 0x1800_0000, literal),
    (0x3b00_0000, 0x1900_0000, ordered),
    (0xbf00_0000, 0x0c00_0000, structures),
    (0xbf00_0000, 0x0d00_0000, lanes),
    (0xffc0_a000, 0x8580_0000, sve_register),
    (0xffc0_a000, 0xe580_0000, sve_register),
    (0xfe40_8000, 0x8440_8000, sve_broadcast),
    (0xfe00_0000, 0xa400_0000, sve_load),
    (0xfe00_0000, 0xe400_0000, sve_store),
];

/// `None` for anything but a load or store of consecutive bytes whose number is fixed.
pub fn width(instruction: u32) -> Option<Width> {
    let (.., decode) = CLASSES.iter().find(|&&(mask, value, _)| instruction & mask == value)?;
    decode(Word(instruction))
}

fn bytes(count: u8) -> Option<Width> {
    Some(Width::Bytes(count))
}

/// LDR, STR and their kin, and the LSE atomics.
fn single(word: Word) -> Option<Width> {
    if word.is_simd() {
        return bytes(if word.bit(23) { 16 } else { word.size() });
    }
    let extended = !word.bit(24) && word.bit(21);
    let atomic = extended && word.bits(11, 10) == 0;
    let authenticated = extended && word.bit(10);
    match (word.size(), word.bits(23, 22)) {
        (8, 0) if atomic && matches!(word.bits(15, 12), 0b1001..=0b1011 | 0b1101) => bytes(64),
        (8, 2) if !atomic && !authenticated => None, // PRFM
        (size, _) => bytes(size),
    }
}

/// LDP and STP.
fn pair(word: Word) -> Option<Width> {
    match (word.is_simd(), word.bits(31, 30)) {
        (_, 3) => None,
        (true, opc) => bytes(8 << opc),
        (false, 0) => bytes(8),
        (false, 1) if word.bit(22) => bytes(8), // LDPSW
        (false, _) => bytes(16),
    }
}

/// LDXR, LDAR, CAS, and their pairs.
fn exclusive(word: Word) -> Option<Width> {
    let is_pair = !word.bit(23) && word.bit(21);
    bytes(if is_pair { 8 << word.bits(30, 30) } else { word.size() })
}

fn literal(word: Word) -> Option<Width> {
    match (word.is_simd(), word.bits(31, 30)) {
        (_, 3) => None,
        (false, 2) => bytes(4), // LDRSW
        (_, opc) => bytes(4 << opc),
    }
}

/// LDAPUR and STLUR, and the 128-bit atomics. Tag and MOPS instructions lie here too.
fn ordered(word: Word) -> Option<Width> {
    match (word.is_simd(), word.bit(21), word.bits(11, 10)) {
        (false, false, 0) => bytes(word.size()),
        (false, false, 2) => bytes(word.size() << u8::from(!word.bit(23))),
        (true, false, 2) => bytes(if word.bit(23) { 16 } else { word.size() }),
        (false, true, 0) if !word.bit(31) => bytes(16),
        _ => None,
    }
}

/// LD1 to LD4 and ST1 to ST4, of whole registers.
fn structures(word: Word) -> Option<Width> {
    let registers = match word.bits(15, 12) {
        0b0111 => 1,
        0b1000 | 0b1010 => 2,
        0b0100 | 0b0110 => 3,
        0b0000 | 0b0010 => 4,
        _ => return None,
    };
    bytes(registers * (8 << word.bits(30, 30)))
}

/// The same, of one lane or to all lanes.
fn lanes(word: Word) -> Option<Width> {
    let registers = (word.bits(13, 13) << 1 | word.bits(21, 21)) + 1;
    let scale = match word.bits(15, 14) {
        3 => word.bits(11, 10),
        2 => 2 + word.bits(10, 10),
        scale => scale,
    };
    bytes(registers << scale)
}

/// LDR and STR of a vector or a predicate.
fn sve_register(word: Word) -> Option<Width> {
    Some(Width::VectorEighths(if word.bit(14) { 8 } else { 1 }))
}

/// The logarithms of an element's size in memory and in the register.
fn dtype(high: u8, low: u8) -> (u8, u8) {
    if high <= low { (high, low) } else { (3 - high, 3 - low) }
}

fn sve_broadcast(word: Word) -> Option<Width> {
    bytes(1 << dtype(word.bits(24, 23), word.bits(14, 13)).0)
}

fn sve_load(word: Word) -> Option<Width> {
    let (memory, register) = dtype(word.bits(24, 23), word.bits(22, 21));
    match word.bits(15, 13) {
        0b000 | 0b001 if !word.bit(22) && (!word.bit(13) || !word.bit(20)) => {
            bytes(16 << word.bits(21, 21)) // LD1RQ, LD1RO
        }
        0b010 | 0b011 | 0b101 => Some(Width::VectorEighths(8 >> (register - memory))),
        0b110 => sve_structures(word),
        0b111 if !word.bit(20) => sve_structures(word),
        _ => None,
    }
}

fn sve_store(word: Word) -> Option<Width> {
    match (word.bits(15, 13), word.bit(20)) {
        (0b010, _) | (0b111, false) => {
            let narrowing = word.bits(22, 21).checked_sub(word.bits(24, 23))?;
            Some(Width::VectorEighths(8 >> narrowing))
        }
        (0b011, _) | (0b111, true) => sve_structures(word),
        _ => None,
    }
}

fn sve_structures(word: Word) -> Option<Width> {
    Some(Width::VectorEighths(8 * (word.bits(22, 21) + 1)))
}

#[cfg(test)]
mod tests {
    use super::Width::{self, Bytes, VectorEighths};

    /// As the GNU assembler encodes them.
    const INSTRUCTIONS: &[(u32, &str, Option<Width>)] = &[
        (0x3940_0020, "ldrb w0, [x1]", Some(Bytes(1))),
        (0x7900_0420, "strh w0, [x1, #2]", Some(Bytes(2))),
        (0xb862_6820, "ldr w0, [x1, x2]", Some(Bytes(4))),
        (0xf800_8420, "str x0, [x1], #8", Some(Bytes(8))),
        (0xb980_0020, "ldrsw x0, [x1]", Some(Bytes(4))),
        (0x3980_0020, "ldrsb x0, [x1]", Some(Bytes(1))),
        (0xf85f_d020, "ldur x0, [x1, #-3]", Some(Bytes(8))),
        (0xf820_0420, "ldraa x0, [x1]", Some(Bytes(8))),
        (0xf8a0_0420, "ldrab x0, [x1]", Some(Bytes(8))),
        (0x5800_0000, "ldr x0, .", Some(Bytes(8))),
        (0x9800_0000, "ldrsw x0, .", Some(Bytes(4))),
        (0x9c00_0000, "ldr q0, .", Some(Bytes(16))),
        (0x3d40_0020, "ldr b0, [x1]", Some(Bytes(1))),
        (0x7d40_0020, "ldr h0, [x1]", Some(Bytes(2))),
        (0xbd00_0020, "str s0, [x1]", Some(Bytes(4))),
        (0xfd00_0420, "str d0, [x1, #8]", Some(Bytes(8))),
        (0x3d80_0020, "str q0, [x1]", Some(Bytes(16))),
        (0x2940_0440, "ldp w0, w1, [x2]", Some(Bytes(8))),
        (0xa9bf_07e0, "stp x0, x1, [sp, #-16]!", Some(Bytes(16))),
        (0x6940_0440, "ldpsw x0, x1, [x2]", Some(Bytes(8))),
        (0x2d40_0440, "ldp s0, s1, [x2]", Some(Bytes(8))),
        (0x6c00_0440, "stnp d0, d1, [x2]", Some(Bytes(16))),
        (0xad00_0440, "stp q0, q1, [x2]", Some(Bytes(32))),
        (0x085f_fc20, "ldaxrb w0, [x1]", Some(Bytes(1))),
        (0xc802_fc20, "stlxr w2, x0, [x1]", Some(Bytes(8))),
        (0x887f_0440, "ldxp w0, w1, [x2]", Some(Bytes(8))),
        (0xc823_0440, "stxp w3, x0, x1, [x2]", Some(Bytes(16))),
        (0x88df_fc20, "ldar w0, [x1]", Some(Bytes(4))),
        (0x489f_fc20, "stlrh w0, [x1]", Some(Bytes(2))),
        (0xf8bf_c020, "ldapr x0, [x1]", Some(Bytes(8))),
        (0x9900_4020, "stlur w0, [x1, #4]", Some(Bytes(4))),
        (0xc8e0_fc41, "casal x0, x1, [x2]", Some(Bytes(8))),
        (0x08a0_7c41, "casb w0, w1, [x2]", Some(Bytes(1))),
        (0x0820_7c82, "casp w0, w1, w2, w3, [x4]", Some(Bytes(8))),
        (0x4860_fc82, "caspal x0, x1, x2, x3, [x4]", Some(Bytes(16))),
        (0xf8a0_0041, "ldadda x0, x1, [x2]", Some(Bytes(8))),
        (0xb820_003f, "stadd w0, [x1]", Some(Bytes(4))),
        (0x7820_8041, "swph w0, w1, [x2]", Some(Bytes(2))),
        (0xf820_8041, "swp x0, x1, [x2]", Some(Bytes(8))),
        (0xf83f_d100, "ld64b x0, [x8]", Some(Bytes(64))),
        (0x0c40_7000, "ld1 {v0.8b}, [x0]", Some(Bytes(8))),
        (0x4c9f_2c00, "st1 {v0.2d-v3.2d}, [x0], #64", Some(Bytes(64))),
        (0x4c40_4800, "ld3 {v0.4s-v2.4s}, [x0]", Some(Bytes(48))),
        (0x0d00_9000, "st1 {v0.s}[1], [x0]", Some(Bytes(4))),
        (0x0d60_8400, "ld2 {v0.d, v1.d}[0], [x0]", Some(Bytes(16))),
        (0x4d60_e400, "ld4r {v0.8h-v3.8h}, [x0]", Some(Bytes(8))),
        (0xa5e0_a000, "ld1d {z0.d}, p0/z, [x0]", Some(VectorEighths(8))),
        (0xa441_4000, "ld1b {z0.s}, p0/z, [x0, x1]", Some(VectorEighths(2))),
        (0xa480_a000, "ld1sw {z0.d}, p0/z, [x0]", Some(VectorEighths(4))),
        (0xa540_e000, "ld3w {z0.s-z2.s}, p0/z, [x0]", Some(VectorEighths(24))),
        (0xa401_c000, "ldnt1b {z0.b}, p0/z, [x0, x1]", Some(VectorEighths(8))),
        (0x8540_c000, "ld1rw {z0.s}, p0/z, [x0]", Some(Bytes(4))),
        (0x8540_8000, "ld1rsh {z0.d}, p0/z, [x0]", Some(Bytes(2))),
        (0xa580_2000, "ld1rqd {z0.d}, p0/z, [x0]", Some(Bytes(16))),
        (0x8580_4000, "ldr z0, [x0]", Some(VectorEighths(8))),
        (0xe580_4000, "str z0, [x0]", Some(VectorEighths(8))),
        (0xe580_0000, "str p0, [x0]", Some(VectorEighths(1))),
        (0xe541_4000, "st1w {z0.s}, p0, [x0, x1, lsl #2]", Some(VectorEighths(8))),
        (0xe5e1_4000, "st1d {z0.d}, p0, [x0, x1, lsl #3]", Some(VectorEighths(8))),
        (0xe460_e000, "st1b {z0.d}, p0, [x0]", Some(VectorEighths(1))),
        (0xe5b0_e000, "st2d {z0.d, z1.d}, p0, [x0]", Some(VectorEighths(16))),
        (0xc5c1_c000, "ld1d {z0.d}, p0/z, [x0, z1.d]", None),
        (0xe581_a000, "st1d {z0.d}, p0, [x0, z1.d]", None),
        (0xf980_0000, "prfm pldl1keep, [x0]", None),
        (0xd920_0820, "stg x0, [x1]", None),
        (0x1d01_0440, "cpyp [x0]!, [x1]!, x2!", None),
        (0x8b02_0020, "add x0, x1, x2", None),
        (0xd65f_03c0, "ret", None),
    ];

    #[test]
    fn every_kind_of_load_and_store_has_its_width() {
        for &(word, text, width) in INSTRUCTIONS {
            assert_eq!(super::width(word), width, "{text}");
        }
    }

    #[test]
    fn no_word_gives_an_empty_access() {
        let mut rng = fastrand::Rng::with_seed(1);
        for word in std::iter::repeat_with(|| rng.u32(..)).take(200_000) {
            assert!(!matches!(super::width(word), Some(Bytes(0) | VectorEighths(0))), "{word:#x}");
        }
    }
}

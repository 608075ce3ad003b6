#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    spe_user::fuzzing::binary(bytes);
});

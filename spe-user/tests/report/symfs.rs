//! What a recording gains from the files under `--symfs`.

use std::fs;

use tempfile::TempDir;

use crate::scene::{APP, Scene, TEXT, updater};
use crate::{column, json};

fn symfs(path: &str, contents: &[u8]) -> (TempDir, String) {
    let root = TempDir::new().unwrap();
    let path = root.path().join(path);
    fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, contents)).unwrap();
    let flag = format!("--symfs={}", root.path().display());
    (root, flag)
}

/// The least arm64 ELF file: a header, and one segment with `code` at offset 0x80.
fn program(code: &[u32]) -> Vec<u8> {
    let mut bytes = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    // A shared object for machine 183, with one 56-byte program header at 64.
    let header = [1 << 32 | 183 << 16 | 3, 0, 64, 0, 56 << 48 | 64 << 32, 1];
    // Loaded, readable and executable, from the start of the file.
    let segment = [5 << 32 | 1, 0, 0, 0, 0x100, 0x100, 0x1000, 0];
    bytes.extend(header.into_iter().chain(segment).flat_map(u64::to_le_bytes));
    bytes.extend(code.iter().flat_map(|word| word.to_le_bytes()));
    bytes
}

#[test]
fn a_store_pair_is_seen_to_cover_the_next_field_only_with_the_binary() {
    let [ldr, str, stp] = [0xf940_0001, 0xf900_0001, 0xa900_0801];
    let file = Scene::of(&[updater(APP, 0x80, 0), updater(APP, 0x88, 8)]).record();
    for (contents, verdict, inferred) in [
        (program(&[ldr, stp, ldr, str]), "true_sharing", false),
        (program(&[ldr, str, ldr, str]), "false_sharing", false),
        (b"not a program".to_vec(), "false_sharing", true),
    ] {
        let (_root, flag) = symfs("opt/scene/app", &contents);
        let line = &json(file.path(), &[&flag])["lines"][0];
        assert_eq!(line["verdict"], verdict);
        assert_eq!(line["evidence"]["widths_inferred"], inferred);
    }
}

#[test]
fn a_worker_has_its_parents_program_though_its_own_mappings_are_told_first() {
    let scene = Scene::of(&[updater(APP, 0x80, 0), updater(APP, 0x88, 8)]);
    let file = Scene { parent: Some(99), ..scene }.record();
    let report = json(file.path(), &[]);
    assert_eq!(column(&report["lines"][0]["accesses"], "module"), ["/opt/scene/app"; 4]);
}

#[test]
fn code_in_no_file_is_named_from_the_perf_map() {
    const JITTED: u64 = 1 << 24;
    let file = Scene::of(&[updater(APP, JITTED, 0), updater(APP, JITTED + 8, 8)]).record();
    let map =
        format!("{:x} 8 Cart.add(int)\n{:x} 8 Cart.drop()\n", TEXT + JITTED, TEXT + JITTED + 8);
    let (_root, flag) = symfs("tmp/perf-100.map", map.as_bytes());
    let report = json(file.path(), &[&flag]);
    let functions = ["Cart.add(int)", "Cart.add(int)", "Cart.drop()", "Cart.drop()"];
    assert_eq!(column(&report["lines"][0]["accesses"], "function"), functions);
    assert_eq!(report["notes"].to_string(), "[]");

    let (_root, flag) = symfs("tmp/perf-100.map", b"");
    assert!(json(file.path(), &[&flag])["notes"].to_string().contains("does not list it"));
}

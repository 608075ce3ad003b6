//! What must hold for any bytes at all. The fuzz targets call these, and so do quick seeded tests.

use std::fs;
use std::io::{self, Cursor};
use std::os::unix::fs::symlink;

use crate::agent::{Pipeline, Settings};
use crate::model::Pid;
use crate::naming::{Links, Names, Namespaces, Place};
use crate::report::Query;
use crate::sharing::{Address, Span};
use crate::source::recording::{Options, Recording};
use crate::{decode, inspect, symbols};

/// The fast decoder equals the reference.
pub fn decoder(bytes: &[u8]) {
    assert_eq!(decode::all(bytes), decode::all_by_reference(bytes));
}

/// A recording is refused, or else each record that it yields is in exactly one series.
pub fn recording(bytes: &[u8]) {
    let Ok(recording) = Recording::open(Cursor::new(bytes), Options::default()) else { return };
    let (observer, inspector) = inspect::start(inspect::Options {
        line_size: Default::default(),
        evidence: Span::WholeInput,
        symbols: symbols::Source::None,
    });
    let (names, namespaces) = (Names::fixed(Links::default()), Namespaces::default());
    let mut pipeline =
        Pipeline::new(Settings { max_cgroups: 4, namespaces, names, sharing: true }, observer);
    if recording.read(&mut pipeline).is_ok() {
        let snapshot = pipeline.finish();
        let counted: u64 = snapshot.series.iter().map(|series| series.tally.samples()).sum();
        assert_eq!(counted + snapshot.retired, snapshot.samples);
        pipeline.serve_reports(&snapshot, &Default::default());
        inspector.report(&Query::default()).expect("the evidence is there");
    }
}

/// A workload's library costs no more than the agent's limits, and every name in it is printable.
/// A second ELF file in `bytes` stands for whichever one holds its debug information. Returns how
/// many addresses lie in a named member.
pub fn binary(bytes: &[u8]) -> usize {
    const BASE: u64 = 1 << 20;
    let procfs = process_with(bytes, BASE).expect("the temporary folder can be written");
    let mut symbolizer = symbols::Symbolizer::new(symbols::Source::Live {
        procfs: procfs.path().into(),
        reserved: 0,
    });
    let every = |step| (BASE..BASE + 4096).step_by(step).map(|va| Address::new(Some(Pid(1)), va));
    let (code, data) = (Vec::from_iter(every(16)), Vec::from_iter(every(24)));
    assert_eq!(symbolizer.measure(&code).len(), code.len());

    // The second pass goes by the first one's index.
    symbolizer.resolve(&code[..code.len() / 2], &data[..data.len() / 2]);
    let names = symbolizer.resolve(&code, &data);
    let of_code = names.code.values().flat_map(|code| [&code.function, &code.file]).flatten();
    let of_data = names.data.values().flat_map(|datum| [&datum.variable, &datum.member]);
    let notes = names.notes.all();
    assert!(!of_code.chain(of_data).chain(&notes).any(|text| text.contains(char::is_control)));
    names.data.values().filter(|datum| datum.member.contains('.')).count()
}

/// A procfs whose one process has mapped `/lib.so` at `base`.
fn process_with(bytes: &[u8], base: u64) -> io::Result<tempfile::TempDir> {
    let procfs = tempfile::tempdir()?;
    let (folder, root) = (procfs.path().join("1"), procfs.path().join("1/root"));
    fs::create_dir_all(&root)?;
    fs::write(folder.join("maps"), format!("{base:x}-{:x} r-xp 0 0:0 1 /lib.so", 2 * base))?;
    fs::write(folder.join("status"), "")?;
    let second = bytes.windows(4).rposition(|it| it == object::elf::ELFMAG).filter(|&at| at > 0);
    let (library, companion) = bytes.split_at(second.unwrap_or(bytes.len()));
    fs::write(root.join("lib.so"), library)?;
    fs::write(root.join("shared"), companion)?;
    for alias in ["lib.dwo", "lib.so.dwp"] {
        symlink("shared", root.join(alias))?;
    }
    Ok(procfs)
}

/// Every address gets an answer, and every name is printable.
pub fn perf_map(bytes: &[u8]) {
    let pcs = [0, 1, 0x10, 0x1000, 0x1010, 0xffff_8000_0000, u64::MAX];
    let names = symbols::perf_map::find(bytes, &pcs).expect("a slice can be read");
    assert_eq!(names.len(), pcs.len());
    assert!(!names.iter().flatten().any(|name| name.contains(char::is_control)));
}

/// A label is a printable path, and a container's id is hex.
pub fn cgroup_path(bytes: &[u8]) {
    let place = Place::parse(bytes);
    assert!(place.path().starts_with('/') && !place.path().contains(char::is_control));
    assert!(place.container_id().is_none_or(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit())));
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::{Index, select};

    use super::*;
    use crate::testing::{lacks, seeded};

    // The others have seeded tests beside their parsers.
    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn a_damaged_recording_never_loses_a_record_that_it_yields(
            mut bytes in select(spe_sim::specimens()),
            damage in vec((any::<Index>(), prop_oneof![Just(0), Just(0xff), any::<u8>()]), 0..12),
            end in proptest::option::weighted(0.2, any::<Index>()),
        ) {
            for (at, byte) in damage {
                *at.get_mut(&mut bytes) = byte;
            }
            recording(&bytes[..end.map_or(bytes.len(), |end| end.index(bytes.len()))]);
        }
    }

    #[test]
    fn each_seed_binary_leads_as_far_as_its_members() {
        if ["c++", "dwp", "dwz"].into_iter().any(lacks) {
            return;
        }
        let (folder, here) = (tempfile::tempdir().unwrap(), env!("CARGO_MANIFEST_DIR"));
        let mut script = Command::new("sh");
        script.arg(format!("{here}/../fuzz/binaries.sh")).arg(format!("{here}/src/symbols/tests"));
        assert!(script.current_dir(&folder).status().unwrap().success());
        let files = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path());
        let seeds: Vec<_> = files.filter(|it| it.extension() == Some("seed".as_ref())).collect();
        assert!(!seeds.is_empty());
        for seed in seeds {
            assert!(binary(&fs::read(&seed).unwrap()) > 0, "{seed:?}");
        }
    }

    #[test]
    fn ordinary_input_passes_each_check() {
        spe_sim::specimens().iter().for_each(|bytes| decoder(bytes));
        perf_map(b"1000 20 tick\n");
        cgroup_path(format!("/kubepods/pod1/crio-{}.scope", "ab".repeat(32)).as_bytes());
    }
}

//! Pages against the bytes that they stand for.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use gimli::{Error, Reader};

use super::*;
use crate::symbols::root::FileId;

/// They compress to about half, with matches that reach across pages.
fn bytes(len: usize, rng: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = Vec::from_iter((0..64).map(|_| rng.u8(..)));
    while bytes.len() < len {
        let from = bytes.len() - rng.usize(64..=bytes.len().min(30_000));
        bytes.extend_from_within(from..from + rng.usize(..64));
        bytes.extend((0..rng.usize(..32)).map(|_| rng.u8(..)));
    }
    bytes.truncate(len);
    bytes
}

fn deflate(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// In the midst of a file.
fn extent(bytes: &[u8]) -> Extent {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&[b"before", bytes, b"after"].concat()).unwrap();
    Extent { file_id: FileId::of(&file).unwrap(), file: file.into(), offset: 6, len: bytes.len() }
}

fn zlib(bytes: &[u8]) -> Origin {
    Origin::Zlib(extent(&deflate(bytes)), bytes.len())
}

/// In frames of so many bytes.
fn pack(bytes: &[u8], frame: usize) -> Vec<u8> {
    bytes.chunks(frame).flat_map(|part| zstd::bulk::compress(part, 1).unwrap()).collect()
}

fn zstd(bytes: &[u8], frame: usize) -> Origin {
    Origin::Zstd(extent(&pack(bytes, frame)), bytes.len())
}

fn read(mut section: Metered<'_>, at: usize, len: usize) -> gimli::Result<Vec<u8>> {
    let mut buffer = vec![0; len];
    section.skip(at).and_then(|()| section.read_slice(&mut buffer)).map(|()| buffer)
}

#[test]
fn any_part_of_a_section_reads_as_its_bytes_do_in_any_order() {
    let mut rng = fastrand::Rng::with_seed(1);
    for len in [0, 1, PAGE, PAGE + 1, 3 * PAGES * PAGE + 5] {
        let (bytes, store) = (bytes(len, &mut rng), Store::new(Limits::LIVE));
        let origins = [
            Origin::Memory(bytes.clone()),
            Origin::Plain(extent(&bytes)),
            zlib(&bytes),
            zstd(&bytes, usize::MAX),
            zstd(&bytes, 1 << 20),
            zstd(&bytes, 100_003),
        ];
        let sections = origins.map(|origin| store.add(origin));
        for _ in 0..60 {
            let at = (rng.usize(..=len / PAGE + 1) * PAGE + rng.usize(..16)).saturating_sub(8);
            let wanted = rng.choice([0, 1, 8, 300, 2 * PAGE + 9]).unwrap();
            let part = bytes.get(at..at + wanted);
            for mut section in sections {
                assert_eq!(read(section, at, wanted).ok().as_deref(), part, "{wanted} at {at}");
                let Some(part) = part else { continue };
                section.skip(at).and_then(|()| section.truncate(wanted)).unwrap();
                assert_eq!(section.find(7).ok(), part.iter().position(|&it| it == 7));
                assert!(matches!(read(section, 0, wanted + 1), Err(Error::UnexpectedEof(_))));
            }
        }
        assert_eq!(store.explain(Ok::<_, Fault>(())), Ok(()));
    }
}

#[test]
fn a_page_is_loaded_again_only_after_many_others_and_inflated_from_a_mark_nearby() {
    let (len, store) = (6 * PAGES * PAGE, Store::new(Limits::LIVE));
    let section = store.add(zlib(&vec![1; len]));
    let takes_at_most = |pages: u64, page: usize| {
        store.loads.refill(pages * 10 * PAGE as u64);
        read(section, page * PAGE, 1).is_ok()
    };
    assert!((0..6 * PAGES).all(|page| takes_at_most(1, page)));
    assert!(takes_at_most(0, 5 * PAGES));
    assert!(!takes_at_most(0, 2 * PAGES + 3));
    assert_eq!(store.explain(Ok::<_, Fault>(())), Err(Fault::TooLarge));
    assert!(takes_at_most(4, 2 * PAGES + 3) && takes_at_most(2, 2 * PAGES + 5));
    assert!(takes_at_most(1, 3 * PAGES));
}

#[test]
fn marks_and_frames_serve_a_later_store_and_stay_evenly_spread() {
    let bytes = bytes(520 * PAGE, &mut fastrand::Rng::with_seed(1));
    let as_zlib: fn(_, _) -> _ = Origin::Zlib;
    for (stream, origin) in [(deflate(&bytes), as_zlib), (pack(&bytes, 64 * PAGE), Origin::Zstd)] {
        let (stream, mut marks) = (extent(&stream), Marks::default());
        let reads_within = |marks: &mut Marks, pages: u64, page: usize| {
            let store = Store::new(Limits { loads: pages * 10 * PAGE as u64, ..Limits::LIVE });
            let same = origin(Extent { file: stream.file.clone(), ..stream }, bytes.len());
            store.marks.replace(std::mem::take(marks));
            let found = read(store.add(same), page * PAGE, PAGE);
            *marks = store.marks.take();
            found.is_ok_and(|found| found == bytes[page * PAGE..][..PAGE])
        };
        assert!(!reads_within(&mut marks, 2, 512) && reads_within(&mut marks, 600, 512));
        for kept in
            [&[64, 128, 192, 256, 320, 384, 448, 512][..], &[128, 256, 384, 512], &[256, 512]]
        {
            let pages = (64..520).step_by(64).filter(|&page| reads_within(&mut marks, 2, page));
            assert_eq!(Vec::from_iter(pages), kept);
            assert!(marks.thin());
        }
        assert!(marks.thin() && !marks.thin() && marks.bytes() == 0);
    }
}

#[test]
fn a_stream_takes_no_marks_from_another_file_or_another_part_of_its_own() {
    let (store, len) = (Store::new(Limits::LIVE), 65 * PAGE);
    let streams = [1, 2].map(|byte| deflate(&vec![byte; len]));
    let both = extent(&streams.concat());
    let second = Extent {
        file: both.file.clone(),
        offset: both.offset + streams[0].len() as u64,
        len: streams[1].len(),
        ..both
    };
    let extents = [both, second, extent(&deflate(&vec![3; len]))];
    let sections = extents.map(|extent| store.add(Origin::Zlib(extent, len)));
    assert_eq!(sections.map(|it| read(it, 64 * PAGE, 1).unwrap()[0]), [1, 2, 3]);
}

#[test]
fn each_block_counts_though_it_is_empty() {
    // Four of them take five bytes.
    let (empty, stream) = ([0x02, 0x08, 0x20, 0x80, 0x00].repeat(25), deflate(b"text"));
    let padded = [&stream[..2], &empty, &stream[2..]].concat();
    for (pages, expected) in [(120, Ok(b"text".into())), (100, Err(Error::Io))] {
        let store = Store::new(Limits { loads: pages * PAGE as u64, ..Limits::LIVE });
        assert_eq!(read(store.add(Origin::Zlib(extent(&padded), 4)), 0, 4), expected);
    }
}

#[test]
fn each_zstd_block_counts_though_it_is_empty() {
    // The magic number, and a header that gives only a window. The last block is raw, with 4 bytes.
    let (header, last) = (b"\x28\xb5\x2f\xfd\0\0", b"\x21\0\0text");
    let padded = [&header[..], &[0; 3 * 100], last].concat();
    for (pages, expected) in [(120, Ok(b"text".into())), (100, Err(Error::Io))] {
        let store = Store::new(Limits { loads: pages * PAGE as u64, ..Limits::LIVE });
        assert_eq!(read(store.add(Origin::Zstd(extent(&padded), 4)), 0, 4), expected);
    }
}

#[test]
fn small_frames_are_not_all_marked() {
    let store = Store::new(Limits::LIVE);
    assert!(read(store.add(zstd(&vec![1; 4 << 20], 1 << 10)), (4 << 20) - 1, 1).is_ok());
    assert_eq!(store.marks.borrow().bytes(), 8 * Marks::FRAME_BYTES);
}

#[test]
fn a_step_forwards_passes_over_known_frames_and_pays_for_the_pages_of_others() {
    let store = Store::new(Limits::LIVE);
    let section = store.add(zstd(&vec![1; 512 * PAGE], 64 * PAGE));
    let takes_at_most = |pages: u64, page: usize| {
        store.loads.refill(pages * PAGE as u64);
        read(section, page * PAGE, 1).is_ok()
    };
    assert!(takes_at_most(6 * 512, 511) && takes_at_most(10, 0) && takes_at_most(10, 448));
    assert!(!takes_at_most(4 * 50, 500));
}

/// Whether a section's first page is had for nothing after these, which do not include it.
fn is_held(origin: Origin, room: usize, pages: impl Iterator<Item = usize>) -> bool {
    let store = Store::new(Limits { bytes: room as u64, ..Limits::LIVE });
    let section = store.add(origin);
    pages.for_each(|page| assert_eq!(read(section, page * PAGE, 1), Ok(vec![page as u8])));
    assert!(!store.bytes.ran_out());
    store.loads.refill(0);
    read(section, 0, 1) == Ok(vec![0])
}

/// Each is filled with its number.
fn numbered(pages: usize) -> Vec<u8> {
    Vec::from_iter((0..pages).map(|page| [page as u8; PAGE])).into_flattened()
}

#[test]
fn a_section_is_held_once_a_lot_and_many_times_its_length_has_been_decoded_if_it_fits() {
    for (pages, steps_back, spare, expected) in [
        (512, 75, 1 << 20, true),
        (512, 60, 1 << 20, false),
        (512, 75, 0, false),
        (4096, 18, 1 << 20, true),
        (4096, 15, 1 << 20, false),
    ] {
        let (origin, room) = (zstd(&numbered(pages), usize::MAX), pages * PAGE + spare);
        let found = is_held(origin, room, (0..pages).rev().take(steps_back));
        assert_eq!(found, expected, "{steps_back} steps in {pages} pages");
    }
}

#[test]
fn a_section_is_held_whatever_its_format_and_the_order_of_its_steps() {
    let (bytes, room) = (numbered(512), 10 << 20);
    let zigzag = (1..100).flat_map(|n| [n, 512 - n]);
    assert!(is_held(zstd(&bytes, usize::MAX), room, zigzag));
    for origin in [zstd(&bytes, 1 << 20), zlib(&bytes)] {
        assert!(is_held(origin, room, (1..512).rev().cycle().take(1100)));
    }
}

#[test]
fn a_window_counts_as_memory_as_far_as_its_stream_can_fill_it() {
    let within = |bytes, len| {
        // One that is written as it comes cannot fit its window to its length.
        let stream = zstd::encode_all(&vec![1; len][..], 3).unwrap();
        let store = Store::new(Limits { bytes, ..Limits::LIVE });
        store.explain(read(store.add(Origin::Zstd(extent(&stream), len)), len - 1, 1))
    };
    assert_eq!([within(3 << 20, 4 << 20), within(1 << 20, 300)], [Ok(vec![1]), Ok(vec![1])]);
    assert_eq!(within(1 << 20, 4 << 20), Err(Fault::TooLarge));
}

#[test]
fn marks_count_as_memory() {
    let store = Store::new(Limits { bytes: 100 << 10, ..Limits::LIVE });
    let section = store.add(zlib(&vec![1; 4 << 20]));
    assert_eq!([2 << 20, 3 << 20].map(|at| read(section, at, 1).is_ok()), [true, false]);
}

#[test]
fn what_lies_before_the_damage_in_a_section_can_be_read_before_and_after() {
    let bytes = bytes(8 * PAGE, &mut fastrand::Rng::with_seed(1));
    let (stream, store) = (deflate(&bytes), Store::new(Limits::LIVE));
    let (packed, shrunk) = (pack(&bytes, PAGE), extent(&bytes));
    shrunk.file.set_len(4 * PAGE as u64).unwrap();
    for origin in [
        Origin::Plain(shrunk),
        Origin::Zlib(extent(&stream[..stream.len() / 2]), bytes.len()),
        Origin::Zlib(extent(&deflate(&bytes[..4 * PAGE])), usize::MAX),
        Origin::Zstd(extent(&packed[..packed.len() / 2]), bytes.len()),
        Origin::Zstd(extent(&pack(&bytes[..4 * PAGE], usize::MAX)), usize::MAX),
    ] {
        let section = store.add(origin);
        for page in [1, 7, 2, 6, 0] {
            let expected =
                if page < 3 { Ok(bytes[page * PAGE..][..9].into()) } else { Err(Error::Io) };
            assert_eq!(read(section, page * PAGE, 9), expected);
        }
    }
}

#[test]
fn a_text_ends_at_its_zero_or_its_limit_or_with_its_section() {
    let store = Store::new(Limits::LIVE);
    let bytes = [&[b'a'; PAGE - 2][..], b"name\0last"].concat();
    let section = store.add(Origin::Plain(extent(&bytes)));
    let text = |at| Text::at(section, at).and_then(Text::read).unwrap();
    assert_eq!([text(PAGE - 2), text(PAGE + 3)], [b"name", b"last"]);
    assert_eq!(text(0), [b'a'; Text::MAX_LEN]);
}

//! A compressed section, which is held whole only if all else takes too long.
//!
//! Most sections are read forwards, and cost a decoder's memory. Names are read in any order, though,
//! and each then costs all that lies between it and the last mark before it.

use super::Store;
use super::inflate::Inflater;
use super::unpack::Unpacker;

/// A section is held once so many times its length have been decoded.
const PATIENCE: usize = 16;
/// Less than this takes about a second at most, which is not worth any memory.
const TRIFLE: usize = 512 << 20;

pub enum Decoder {
    Zlib(Inflater),
    Zstd(Unpacker),
}

/// A page, and the bytes that were decoded to get it.
pub type Decoded = (Vec<u8>, usize);

pub struct Packed {
    decoder: Decoder,
    len: usize,
    decoded: usize,
    /// Its first pages, from when it is held.
    held: Option<Vec<Vec<u8>>>,
}

impl Packed {
    pub fn new(decoder: Decoder, len: usize) -> Self {
        Self { decoder, len, decoded: 0, held: None }
    }

    pub fn page(&mut self, index: usize, store: &Store) -> Option<Vec<u8>> {
        if self.held.is_none() && self.decoded >= TRIFLE && self.decoded / PATIENCE >= self.len {
            self.held = store.bytes.afford(self.len as u64).map(|()| Vec::new());
        }
        let mut decode = |index| {
            let (page, decoded) = match &mut self.decoder {
                Decoder::Zlib(inflater) => inflater.page(index, store)?,
                Decoder::Zstd(unpacker) => unpacker.page(index, store)?,
            };
            self.decoded += decoded;
            Some(page)
        };
        let Some(held) = &mut self.held else { return decode(index) };
        while held.len() <= index {
            held.push(decode(held.len())?);
        }
        Some(held[index].clone())
    }
}

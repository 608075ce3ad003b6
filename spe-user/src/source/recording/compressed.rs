//! `perf record -z`: the kernel's records as one zstd stream, cut into pieces at any byte.

use std::io;

use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use super::Header;

/// Room for the longest record, and as much again to decompress into.
const BUFFER: usize = 2 << 16;

/// How far the stream may expand. Real recordings stay far below this.
const MAX_RATIO: u64 = 1000;

pub struct Decompressor {
    zstd: Decoder<'static>,
    /// The start of a record that a later piece completes.
    plain: Vec<u8>,
    /// The bytes that may still come out.
    allowance: u64,
}

impl Decompressor {
    pub fn new() -> io::Result<Self> {
        Ok(Self { zstd: Decoder::new()?, plain: Vec::with_capacity(BUFFER), allowance: 1 << 20 })
    }

    /// Calls `record` for each record that `piece` completes.
    pub fn feed(&mut self, piece: &[u8], mut record: impl FnMut(Header, &[u8])) -> io::Result<()> {
        self.allowance += MAX_RATIO * piece.len() as u64;
        let mut input = InBuffer::around(piece);
        loop {
            let before = self.plain.len();
            self.zstd.run(&mut input, &mut OutBuffer::around_pos(&mut self.plain, before))?;
            let produced = self.plain.len() - before;
            if produced == 0 && input.pos() == piece.len() {
                return Ok(());
            }
            let too_large = || io::Error::other(format!("it expands more than {MAX_RATIO} times"));
            self.allowance = self.allowance.checked_sub(produced as u64).ok_or_else(too_large)?;

            let mut rest = &self.plain[..];
            while let Some((header, after)) = Header::split(rest) {
                let len =
                    header.body_len().ok_or_else(|| io::Error::other("a record has no size"))?;
                let Some((body, after)) = after.split_at_checked(len) else { break };
                record(header, body);
                rest = after;
            }
            self.plain.drain(..self.plain.len() - rest.len());
        }
    }
}

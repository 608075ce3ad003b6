//! Counts the instructions that an emulated program runs, from QEMU's log.
//!
//! ```text
//! IN: main                                    a block is translated,
//! 0x0042f100:  d503201f  nop                  with a line for each instruction,
//! Trace 0: 0x7fce84000100 [...] main          and is run, here and each time again
//! ```

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// The program must keep to one thread, or its lines would be mixed.
pub fn count(qemu: &Path, program: &[&OsStr]) -> Result<u64> {
    let mut command = Command::new(qemu);
    command.args(["-d", "in_asm,exec,nochain"]).args(program);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let total = add_up(BufReader::new(child.stderr.take().context("no log")?))?;
    ensure!(child.wait()?.success() && total > 0, "{command:?} failed");
    Ok(total)
}

fn add_up(log: impl BufRead) -> Result<u64> {
    let (mut lengths, mut translated, mut total) = (HashMap::new(), 0, 0);
    for line in log.lines() {
        let line = line?;
        translated += u64::from(line.starts_with("0x"));
        if let Some(block) = line.strip_prefix("Trace ").and_then(|rest| rest.split(' ').nth(1)) {
            if translated > 0 {
                lengths.insert(block.to_owned(), std::mem::take(&mut translated));
            }
            total += lengths.get(block).context("a block ran that was never translated")?;
        }
    }
    Ok(total)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_block_counts_each_time_that_it_runs() {
        let log = "IN: a\n0x10: nop\n0x14: b\nTrace 0: 0xa [] a\n\
                   IN: b\n0x18: ret\nTrace 0: 0xb [] b\n\
                   Trace 0: 0xa [] a\n";
        assert_eq!(super::add_up(log.as_bytes()).unwrap(), 5);
    }
}

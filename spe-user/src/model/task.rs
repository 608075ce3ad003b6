//! Who ran, and under which name.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

use super::{Pid, Tid};

/// A thread's name, as the kernel keeps it: up to 15 arbitrary bytes, padded with NULs.
///
/// At an odd offset in a [`Task`] it would be copied in overlapping pieces, which stalls the CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(align(4))]
pub struct Comm(pub [u8; 16]);

impl Comm {
    pub fn new(name: &[u8]) -> Self {
        let mut bytes = [0; 16];
        let len = name.len().min(15);
        bytes[..len].copy_from_slice(&name[..len]);
        Self(bytes)
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

impl fmt::Display for Comm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&escape(self.as_bytes()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    pub tid: Tid,
    /// A context packet alone does not tell the process.
    pub pid: Option<Pid>,
    pub comm: Option<Comm>,
}

/// The labels of a per-workload series. All but `cgroup` may be empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Workload {
    /// A path from the host's root, or `unknown`, or `other`.
    pub cgroup: String,
    pub namespace: String,
    pub pod: String,
    pub container: String,
}

impl Workload {
    /// The `cgroup` of samples that could not be attributed.
    pub const UNKNOWN: &str = "unknown";
}

/// Turns a name that a workload chose into text that is safe in a label, a page and a terminal.
///
/// Control characters and bytes that are not UTF-8 become `%XX`, and so does `%`, which keeps
/// distinct names distinct. A backslash would not do: systemd's own names are full of `\x2d`.
pub fn escape(name: &[u8]) -> String {
    let mut text = String::with_capacity(name.len());
    let encode = |text: &mut String, bytes: &[u8]| {
        bytes.iter().for_each(|byte| write!(text, "%{byte:02X}").expect("a String takes any text"));
    };
    for chunk in name.utf8_chunks() {
        for c in chunk.valid().chars() {
            let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if c == '%' || c.is_control() || reorders_text {
                encode(&mut text, c.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                text.push(c);
            }
        }
        encode(&mut text, chunk.invalid());
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distinct_names_stay_distinct_and_printable() {
        let names: [&[u8]; 6] =
            [b"a\xe9", b"a\xe8", b"a%E9", b"a\n\x1b[2J", br"a\x2d", "é".as_bytes()];
        assert_eq!(names.map(escape), ["a%E9", "a%E8", "a%25E9", "a%0A%1B[2J", r"a\x2d", "é"]);
    }
}

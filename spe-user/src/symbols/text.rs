//! What the readers of line-based files have in common.

use std::io::{self, BufRead, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use crate::model::escape;

/// Longer lines are cut here.
pub const MAX_LINE: u64 = 4096;
/// Longer names are cut here, before they are escaped.
pub const MAX_NAME: usize = 512;

/// Calls `each` with the lines in the first `limit` bytes, without their ends.
pub fn for_each_line(
    reader: impl BufRead,
    limit: u64,
    mut each: impl FnMut(&[u8]),
) -> io::Result<()> {
    let (mut reader, mut line) = (reader.take(limit), Vec::new());
    while reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? > 0 {
        if !line.ends_with(b"\n") {
            reader.skip_until(b'\n')?;
        }
        each(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii());
        line.clear();
    }
    Ok(())
}

/// Splits off the first word.
pub fn word<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let end = rest.iter().position(u8::is_ascii_whitespace).unwrap_or(rest.len());
    let (word, after) = rest.split_at(end);
    *rest = after.trim_ascii_start();
    word
}

pub fn hex(word: &[u8]) -> Option<u64> {
    let digits = word.strip_prefix(b"0x").or(word.strip_prefix(b"0X")).unwrap_or(word);
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// Makes a name from a workload short and safe to print.
pub fn name(bytes: &[u8]) -> Arc<str> {
    match bytes.get(..MAX_NAME).filter(|_| bytes.len() > MAX_NAME) {
        Some(start) => format!("{}...", escape(start)).into(),
        None => escape(bytes).into(),
    }
}

pub fn path(path: &Path) -> Arc<str> {
    name(path.as_os_str().as_bytes())
}

/// As [`name`], for one that may be a mangled one from C++ or Rust.
pub fn symbol(bytes: &[u8]) -> Arc<str> {
    use std::fmt::Write;

    /// A short mangled name can expand exponentially, so the output is cut as it is written.
    struct Bounded(String);

    impl Write for Bounded {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            self.0.push_str(text);
            if self.0.len() > MAX_NAME { Err(std::fmt::Error) } else { Ok(()) }
        }
    }

    let bytes = without_module_hash(bytes);
    let mut out = Bounded(String::new());
    let rust = str::from_utf8(bytes).ok().filter(|text| may_be_rust(text));
    let rust = rust.and_then(|text| rustc_demangle::try_demangle(text).ok());
    let written = match rust {
        Some(rust) => write!(out, "{rust:#}").is_ok(),
        None if bytes.starts_with(b"_Z") => cpp_demangle::Symbol::new(bytes)
            .is_ok_and(|cpp| cpp.structured_demangle(&mut out, &<_>::default()).is_ok()),
        // Go's linker writes the dot in a package such as `yaml.v3` like this.
        None => {
            str::from_utf8(bytes).is_ok_and(|text| out.write_str(&text.replace("%2e", ".")).is_ok())
        }
    };
    name(if written || out.0.len() > MAX_NAME { out.0.as_bytes() } else { bytes })
}

/// ThinLTO appends one to a local symbol that it shares between modules. It changes with the code.
fn without_module_hash(symbol: &[u8]) -> &[u8] {
    let digits = symbol.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    symbol[..symbol.len() - digits].strip_suffix(b".llvm.").unwrap_or(symbol)
}

/// Only its hash tells Rust's older scheme from the name of a C++ variable.
fn may_be_rust(symbol: &str) -> bool {
    let is_hash = |part: &[u8]| {
        let digits = part.strip_prefix(b"17h").and_then(|rest| rest.strip_suffix(b"E"));
        digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
    };
    symbol.starts_with("_R") || symbol.as_bytes().windows(20).any(is_hash)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpp_and_rust_names_are_demangled_and_others_left_alone() {
        assert_eq!(&*symbol(b"_ZN4shop5Stats3hitEi"), "shop::Stats::hit(int)");
        assert_eq!(&*symbol(b"_ZN4shop5stats3hit17h0123456789abcdefE"), "shop::stats::hit");
        assert_eq!(&*symbol(b"_RNvCs1234_4shop3hit"), "shop::hit");
        assert_eq!(&*symbol(b"_ZN4shop3hit17h0123456789abcdefE.llvm.42"), "shop::hit");
        assert_eq!(&*symbol(b"_ZN4shop5statsE.llvm.17722503030392800652"), "shop::stats");
        assert_eq!([&*symbol(b"stats.llvm.42"), &*symbol(b"stats.42")], ["stats", "stats.42"]);
        // These end as a Rust hash begins.
        assert_eq!(
            [&*symbol(b"_ZN4ring4headE"), &*symbol(b"_ZN4ring2h1E")],
            ["ring::head", "ring::h1"]
        );
        // These are also the codes of C++ types.
        assert_eq!([&*symbol(b"i"), &*symbol(b"f")], ["i", "f"]);
    }

    #[test]
    fn a_go_package_keeps_the_dots_in_its_path() {
        assert_eq!(&*symbol(b"gopkg.in/yaml%2ev3.Marshal"), "gopkg.in/yaml.v3.Marshal");
    }

    #[test]
    fn a_name_is_cut_and_escaped() {
        assert_eq!(&*symbol(b"a\x1b[2J"), "a%1B[2J");
        assert_eq!(symbol(&[b'a'; 10_000]).len(), MAX_NAME + 3);
    }
}

//! The wording that the text and the page have in common.

use std::fmt::Display;

/// `a, b and c`, or beyond `most` items, `a, b and 5 more`.
pub fn list(items: &[impl Display], most: usize) -> String {
    let shown = if items.len() > most { most - 1 } else { items.len() };
    let mut words: Vec<_> = items[..shown].iter().map(ToString::to_string).collect();
    if shown < items.len() {
        words.push(format!("{} more", items.len() - shown));
    }
    match words.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => words.concat(),
    }
}

pub fn basename(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

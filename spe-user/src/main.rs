//! The `spe-exporter` command.

fn main() {}

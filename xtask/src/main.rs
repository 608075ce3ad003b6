//! Builds, runs, tests and packages spe-exporter.

fn main() {}

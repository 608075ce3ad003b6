//! Writes SPE traces and perf.data files.

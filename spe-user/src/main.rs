//! The `spe-exporter` command.

fn main() -> std::process::ExitCode {
    spe_user::main()
}

//! The `batchdeck` binary.

fn main() -> std::process::ExitCode {
    batchdeck::cli::main()
}

//! The `attick` binary.

fn main() -> std::process::ExitCode {
    attick_cli::main(std::env::args_os()).into()
}

//! The `thadam` binary: the command line, with the plugins that `plugins.rs` lists.

fn main() -> std::process::ExitCode {
    thadam_cli::main(thadam_cli::plugins())
}

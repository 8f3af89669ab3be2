use spool_plugin::Spool;

fn main() -> std::process::ExitCode {
    thadam_cli::main(thadam_cli::plugins().sink::<Spool>())
}

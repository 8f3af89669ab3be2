//! Thadam's command line, for any set of plugins.
//!
//! A binary with plugins of its own adds them to [`plugins`], or to an empty [`Registry`], and hands
//! that to [`main`]:
//!
//! ```no_run
//! # use thadam_core::file::FileSinkConfig as MySink;
//! fn main() -> std::process::ExitCode {
//!     thadam_cli::main(thadam_cli::plugins().sink::<MySink>())
//! }
//! ```

mod admin;
mod causes;
mod commands;
mod decoding;
mod draft;
mod exit;
mod figures;
mod logging;
mod message_line;
mod pipeline;
mod plugins;
mod progress;
mod question;
mod recent;
mod signals;
mod terminal;
mod times;
mod topics;

use std::process::ExitCode;

pub use plugins::plugins;
pub use thadam_core::plugin::Registry;

/// Runs the command that the process's arguments name, with the plugins of `registry`.
///
/// It sets up the log and the handling of signals, so call it once, and outside any async runtime.
pub fn main(registry: Registry) -> ExitCode {
    #[cfg(target_env = "gnu")]
    give_large_buffers_back();
    commands::run(&registry).unwrap_or_else(|error| exit::report(&error))
}

/// Once a large buffer was freed, glibc would keep all later ones of its size, so one 16 MiB message
/// would cost its memory for good. Setting the thresholds stops them from moving.
#[cfg(target_env = "gnu")]
fn give_large_buffers_back() {
    for parameter in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        // SAFETY: `mallopt` takes two integers, and changes only how later requests are served.
        unsafe { libc::mallopt(parameter, 1 << 20) };
    }
}

//! Progress on standard error, drawn only if that is a terminal.

use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub const REDRAW_EVERY: Duration = Duration::from_millis(100);

/// A bar that is wiped when it is dropped. `template` is indicatif's.
pub fn bar(template: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::no_length().with_style(style.progress_chars("━╸─"));
    BARS.add(bar.with_finish(ProgressFinish::AndClear))
}

/// Shows a spinner for as long as `work` takes.
pub fn during<T>(doing: &'static str, work: impl FnOnce() -> T) -> T {
    let spinner = bar("{spinner} {msg} ({elapsed})").with_message(doing);
    spinner.enable_steady_tick(REDRAW_EVERY);
    work()
}

/// Takes the bars off the screen while `print` writes to it.
pub fn above<T>(print: impl FnOnce() -> T) -> T {
    // Suspending holds a lock, which a pipe that nobody reads would keep for ever.
    if console::user_attended_stderr() { BARS.suspend(print) } else { print() }
}

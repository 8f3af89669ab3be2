//! `thadam quarantine purge`

use std::io::{self, IsTerminal, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;

use anyhow::bail;
use serde_json::json;
use thadam_core::runtime::Selection;

use super::advice;
use crate::exit::Usage;
use crate::figures::entries;
use crate::pipeline::Target;
use crate::progress;
use crate::terminal::write_json;

pub fn run(
    target: &Target,
    selection: &Selection,
    json: bool,
    yes: bool,
) -> anyhow::Result<ExitCode> {
    let purged = match yes || confirm(target, selection)? {
        true => progress::during("Purging", || target.operator.purge(selection))?,
        false => 0,
    };
    if json {
        write_json(&mut io::stdout(), &json!({ "purged": purged }))?;
    } else {
        writeln!(io::stdout(), "Purged {}.", entries(purged))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns whether there is anything to purge, and fails unless the operator agrees to it.
fn confirm(target: &Target, selection: &Selection) -> anyhow::Result<bool> {
    let mut count = 0;
    let unread = progress::during("Counting", || {
        target.operator.quarantined(selection, |_| {
            count += 1;
            ControlFlow::Continue(())
        })
    })?;
    count += unread.entries;
    let doomed = entries(count);
    if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
        bail!(Usage(format!("there is no terminal to ask on; add --yes to delete {doomed}")));
    }
    if count == 0 {
        return advice::require_read(&unread).map(|()| false);
    }
    let and_newer = if selection.id.is_none() { ", and any that arrive meanwhile," } else { "" };
    write!(io::stderr(), "Delete {doomed}{and_newer} for good? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if !matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes") {
        bail!("the answer was not yes, so nothing was purged");
    }
    Ok(true)
}

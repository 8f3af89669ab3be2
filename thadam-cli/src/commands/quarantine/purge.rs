//! `thadam quarantine purge`

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;

use serde_json::json;
use thadam_core::runtime::Selection;

use super::advice;
use crate::figures::entries;
use crate::pipeline::Target;
use crate::progress;
use crate::question::{ask, require_terminal};
use crate::terminal::write_json;

pub fn run(
    target: &Target,
    selection: &Selection,
    json: bool,
    yes: bool,
) -> anyhow::Result<ExitCode> {
    target.operator.check_name()?;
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
    require_terminal(&format!("delete {doomed}"))?;
    if count == 0 {
        return advice::require_read(&unread).map(|()| false);
    }
    let and_newer = if selection.id.is_none() { ", and any that arrive meanwhile," } else { "" };
    ask(&format!("Delete {doomed}{and_newer} for good?"), "nothing was purged")?;
    Ok(true)
}

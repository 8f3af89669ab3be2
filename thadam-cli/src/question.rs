//! Asks the operator before something is given up.

use std::io::{self, IsTerminal, Write};

use anyhow::bail;

use crate::exit::Usage;

/// Fails unless there is somebody to ask whether to do `action`.
pub fn require_terminal(action: &str) -> anyhow::Result<()> {
    if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
        bail!(Usage(format!("there is no terminal to ask on; add --yes to {action}")));
    }
    Ok(())
}

/// Fails unless the operator says yes. `otherwise` tells what that leaves undone.
pub fn ask(question: &str, otherwise: &str) -> anyhow::Result<()> {
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if !matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes") {
        bail!("the answer was not yes, so {otherwise}");
    }
    Ok(())
}

//! Applies `match.where` and `where`.

use crate::dataset::Filter;
use crate::expr::{Expression, Scope};

/// Why a message, or an element of it, gives no event.
#[derive(Debug)]
pub enum NoEvent {
    /// Its dataset leaves it out on purpose.
    Filtered(Filter),
    /// It goes to quarantine, for this reason.
    Failed(String),
}

impl From<String> for NoEvent {
    fn from(reason: String) -> Self {
        Self::Failed(reason)
    }
}

#[inline(never)]
pub(super) fn apply(
    filter: Filter,
    expression: &Expression,
    scope: &mut Scope<'_>,
) -> Result<(), NoEvent> {
    match expression.holds(scope) {
        Ok(true) => Ok(()),
        Ok(false) => Err(NoEvent::Filtered(filter)),
        Err(problem) => Err(format!("`{}` {problem}", filter.key()).into()),
    }
}

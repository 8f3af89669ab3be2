//! Whose fault a 403 or a 404 is, where each device or dataset has a URL of its own.
//!
//! It is one URL's own only if the server denies it, then accepts another, and then denies it
//! again. So nothing goes to quarantine when a server starts or stops denying everything.

use std::collections::HashMap;

use thadam_plugin::Failure;

/// So many URLs are tried while the server takes none.
const MOST_UNPROVEN: usize = 64;

/// What one write has learnt. It has no socket and no clock.
#[derive(Default)]
pub struct Denials {
    by_url: HashMap<String, Denial>,
    /// How many requests were accepted.
    accepted: u64,
    /// How many URLs were denied since the last of those.
    in_a_row: usize,
}

struct Denial {
    reason: String,
    /// [`Denials::accepted`] at the time.
    after: u64,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Waiting,
    DueAgain,
    Confirmed,
}

/// What to do with a URL's next events.
pub enum Next<'a> {
    Send,
    /// They stay open, so that they keep their order.
    Hold,
    Reject(&'a str),
}

impl Denials {
    pub fn next(&self, url: &str) -> Next<'_> {
        match self.by_url.get(url) {
            None | Some(Denial { state: State::DueAgain, .. }) => Next::Send,
            Some(Denial { state: State::Waiting, .. }) => Next::Hold,
            Some(Denial { state: State::Confirmed, reason, .. }) => Next::Reject(reason),
        }
    }

    pub fn accepted(&mut self, url: &str) {
        self.by_url.remove(url);
        self.accepted += 1;
        self.in_a_row = 0;
    }

    pub fn denied(&mut self, url: &str, reason: String) -> Result<(), Failure> {
        let state = if self.by_url.contains_key(url) { State::Confirmed } else { State::Waiting };
        self.in_a_row += usize::from(state == State::Waiting);
        if self.in_a_row >= MOST_UNPROVEN {
            return Err(unproven(&reason));
        }
        self.by_url.insert(url.to_owned(), Denial { reason, after: self.accepted, state });
        Ok(())
    }

    /// Whether to go through the open events again, for URLs that are due a second try.
    pub fn start_pass(&mut self) -> bool {
        let mut any = false;
        for denial in self.by_url.values_mut() {
            if denial.state == State::Waiting && denial.after < self.accepted {
                (denial.state, any) = (State::DueAgain, true);
            }
        }
        any
    }

    /// Fails if events are still held. Those that wait behind the batch then join it.
    pub fn finish(self) -> Result<(), Failure> {
        let held = self.by_url.values().find(|denial| denial.state == State::Waiting);
        held.map_or(Ok(()), |denial| Err(unproven(&denial.reason)))
    }
}

fn unproven(reason: &str) -> Failure {
    Failure::refused(format!(
        "{reason}; check `url` and the login. Its events wait until the server takes another URL's"
    ))
}

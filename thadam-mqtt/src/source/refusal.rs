//! A filter that the broker will not grant, and what to tell the operator of it.

use crate::wire::{Reason, Remarks};

pub(super) struct Refusal {
    /// `None` for a connection that was closed without a word.
    pub reason: Option<Reason>,
    pub remarks: Remarks,
    /// Asking for the filter costs the connection.
    pub closes: bool,
    /// It is time to ask again.
    pub is_due: bool,
}

impl Refusal {
    pub fn may_pass(&self) -> bool {
        self.reason.is_some_and(Reason::is_passing)
    }

    /// Words that follow the broker's name. `access_advice` is for a matter of access rules.
    pub fn explain(&self, filter: &str, access_advice: &str) -> String {
        const SHARING: &str = "turn on its shared subscriptions, or take `$share/GROUP/` off";
        const LIMITS: &str = "keep within its limits on the length and the levels of a filter";
        let how = if self.closes { " by closing the connection" } else { "" };
        let said =
            self.reason.map_or(String::new(), |reason| format!(": {reason}{}", self.remarks));
        let advice = match self.reason {
            Some(Reason::NOT_AUTHORISED) => access_advice,
            Some(Reason::NO_SHARED_SUBSCRIPTIONS) => SHARING,
            Some(Reason::NO_WILDCARDS) => "turn on its wildcards, or list each topic",
            Some(Reason::BAD_FILTER | Reason::BAD_TOPIC | Reason::TOO_LARGE) => LIMITS,
            Some(Reason::QUOTA_EXCEEDED) => "raise its limit on subscriptions, or list fewer",
            _ if self.may_pass() => "it will be asked again",
            // MQTT 3.1.1 has one code for every cause.
            _ if filter.starts_with("$share/") => {
                &format!("its log should say why: {SHARING}; or {access_advice}")
            }
            _ => &format!("its log should say why: {access_advice}; or {LIMITS}"),
        };
        format!("refused the subscription to `{filter}`{how}{said}; {advice}")
    }
}

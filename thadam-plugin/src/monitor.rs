//! What a plugin tells the operator about itself.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use crate::rebirths::Rebirths;

/// A plugin's own part of `status` and of the metrics. Names are static, so labels stay bounded.
#[derive(Clone, Default)]
pub struct Monitor {
    report: Arc<Mutex<Report>>,
    rebirths: Rebirths,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    pub details: BTreeMap<String, String>,
    pub counters: BTreeMap<String, u64>,
    /// The counters that count lost data. They are in `counters` too.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub losses: BTreeMap<String, u64>,
    /// What keeps a plugin that is running from doing all of its job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trouble: Option<String>,
    /// Bytes read, and bytes in all, of an input that ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<(u64, u64)>,
}

impl Monitor {
    /// Shows a fact, such as the `protocol` in use.
    pub fn detail(&self, name: &'static str, value: impl Into<String>) {
        self.lock().details.insert(name.to_owned(), value.into());
    }

    /// Adds to a counter, such as `reconnects`.
    pub fn count(&self, name: &'static str, more: u64) {
        *self.lock().counters.entry(name.to_owned()).or_default() += more;
    }

    /// Adds to a counter of lost data, such as `sessions_lost`. It survives a restart, and raises
    /// the alert `ThadamDataLost`.
    pub fn count_loss(&self, name: &'static str, more: u64) {
        self.count(name, more);
        *self.lock().losses.entry(name.to_owned()).or_default() += more;
    }

    /// Says why the plugin does only part of its job, or with `None` that it does all of it again.
    /// Meanwhile it is shown as `blocked`, and the pipeline is not ready.
    pub fn set_trouble(&self, trouble: Option<String>) {
        self.lock().trouble = trouble;
    }

    pub fn progress(&self, done: u64, total: u64) {
        self.lock().progress = Some((done, total));
    }

    pub fn report(&self) -> Report {
        self.lock().clone()
    }

    /// The runtime's end of [`Setup::rebirths`](crate::Setup::rebirths).
    #[doc(hidden)]
    pub fn rebirths(&self) -> Rebirths {
        self.rebirths.clone()
    }

    fn lock(&self) -> MutexGuard<'_, Report> {
        self.report.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

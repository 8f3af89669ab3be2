//! Counts what becomes of the entries that each `thadam quarantine retry` marked.
//!
//! A marked entry carries the numbers of the requests that wait for it, so a request hears of its
//! own entries only, whatever else is retried, purged or rejected meanwhile.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use serde::{Deserialize, Serialize};

use crate::lock::lock;

/// Only the latest requests are followed.
const MOST_REQUESTS: usize = 16;

/// What has become of the entries of one request for a retry.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RetryCounts {
    pub delivered: u64,
    /// Removed and not sent, because a dataset's filter now leaves them out.
    #[serde(default)]
    pub filtered: u64,
    /// Still in quarantine, because they failed again or could not be sent.
    pub rejected: u64,
    /// Those of the `rejected` that no dataset of the sink makes an event of any more.
    pub unmatched: u64,
    /// Removed before they were sent, by a purge or by `drop_oldest`.
    pub purged: u64,
    /// Still marked.
    pub pending: u64,
    /// The reason of the last that was rejected.
    pub last_reason: Option<String>,
    /// Whether a sink is sending some of them now, which may yet deliver what was purged.
    pub sending: bool,
}

/// What became of one marked entry.
pub enum RetryEnd {
    Delivered,
    Filtered,
    Rejected(String),
    Unmatched(String),
    Purged,
    /// It was counted as purged while its sink was already sending it.
    DeliveredAfterAll,
}

/// Its requests count as `sending` until it is dropped.
pub struct Sending {
    _shares: Vec<Arc<()>>,
}

struct Request {
    number: u64,
    counts: RetryCounts,
    /// Shared with each [`Sending`].
    senders: Arc<()>,
}

/// Its lock is never held across disk work.
#[derive(Default)]
pub struct Requests(Mutex<VecDeque<Request>>);

impl Requests {
    pub fn begin(&self, number: u64) {
        let mut requests = self.lock();
        requests.truncate(MOST_REQUESTS - 1);
        requests.push_front(Request { number, counts: <_>::default(), senders: Arc::default() });
    }

    /// `None` for a request that is no longer followed.
    pub fn counts(&self, number: u64) -> Option<RetryCounts> {
        let requests = self.lock();
        let request = requests.iter().find(|request| request.number == number)?;
        let sending = Arc::strong_count(&request.senders) > 1;
        Some(RetryCounts { sending, ..request.counts.clone() })
    }

    /// Counts one more entry as pending, and adds the request to those that the entry carries.
    pub fn mark(&self, number: u64, carried: &mut Vec<u64>) {
        let mut requests = self.lock();
        carried.retain(|carried| requests.iter().any(|request| request.number == *carried));
        if let Some(request) = requests.iter_mut().find(|request| request.number == number) {
            request.counts.pending += 1;
            carried.push(number);
        }
    }

    pub fn sending(&self, is_sent: impl Fn(u64) -> bool) -> Sending {
        let requests = self.lock();
        let sent = requests.iter().filter(|request| is_sent(request.number));
        Sending { _shares: sent.map(|request| Arc::clone(&request.senders)).collect() }
    }

    /// Tells the requests that an entry `carried` what became of it.
    pub fn count(&self, carried: &[u64], end: &RetryEnd) {
        let mut requests = self.lock();
        for Request { counts, .. } in requests.iter_mut().filter(|it| carried.contains(&it.number))
        {
            let before = match end {
                RetryEnd::DeliveredAfterAll => &mut counts.purged,
                _ => &mut counts.pending,
            };
            let Some(fewer) = before.checked_sub(1) else { continue };
            *before = fewer;
            match end {
                RetryEnd::Delivered | RetryEnd::DeliveredAfterAll => counts.delivered += 1,
                RetryEnd::Filtered => counts.filtered += 1,
                RetryEnd::Purged => counts.purged += 1,
                RetryEnd::Rejected(reason) | RetryEnd::Unmatched(reason) => {
                    counts.rejected += 1;
                    counts.unmatched += u64::from(matches!(end, RetryEnd::Unmatched(_)));
                    counts.last_reason = Some(reason.clone());
                }
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Request>> {
        lock(&self.0)
    }
}

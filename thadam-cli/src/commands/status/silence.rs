//! Whether topics have fallen silent, which the pipeline itself does not know.

use std::sync::mpsc;
use std::time::Duration;

use thadam_core::runtime::status::Status;

use crate::pipeline::Target;
use crate::recent::ReadLimit;
use crate::topics::{self, Query};

const QUERY: Query<'static> = Query {
    read_limit: ReadLimit { messages: 1_000_000, time: Duration::from_millis(100) },
    most_topics: 10_000,
    filter: None,
    is_running: true,
};

/// `status` must answer even if the disk hangs.
const GIVE_UP_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Silence {
    pub silent: u64,
    pub topics: u64,
}

impl Silence {
    /// `None` if no topic is known to be silent, or if the pipeline has worse to tell.
    pub fn find(status: &Status, target: &Target) -> Option<Self> {
        if !status.ready {
            return None;
        }
        let data_dir = target.operator.storage().data_dir.clone();
        let (sender, receiver) = mpsc::sync_channel(1);
        let read = move || sender.send(topics::recent(&data_dir, &[], QUERY).ok()).is_ok();
        std::thread::Builder::new().spawn(read).ok()?;
        let topics = receiver.recv_timeout(GIVE_UP_AFTER).ok()??.topics;
        let silent = topics.iter().filter(|topic| topic.silent).count() as u64;
        (silent > 0).then_some(Self { silent, topics: topics.len() as u64 })
    }
}

//! Commits the frames of one source, of one stage, or of the ticks, and tells the sinks.

use std::sync::Arc;
use std::time::SystemTime;

use thadam_data::body::BodyWriter;
use thadam_wal::{Appender, Error, NewFrame, Note};

use super::recipients::Recipients;
use super::shared::Shared;

pub struct FrameWriter {
    shared: Arc<Shared>,
    appender: Appender,
    recipients: Recipients,
}

impl FrameWriter {
    /// For the messages that are stored under `source`.
    pub fn new(shared: &Arc<Shared>, source: &str) -> Self {
        let (appender, recipients) = (shared.wal.appender(), Recipients::new(source));
        Self { shared: Arc::clone(shared), appender, recipients }
    }

    /// Returns how many of the messages no sink takes, and the last one's topic.
    pub fn commit<'a>(
        &mut self,
        body: &'a BodyWriter,
        time: SystemTime,
        beyond_budget: u64,
    ) -> Result<Option<(u64, &'a str)>, Error> {
        let routing = self.recipients.hold(&self.shared);
        let unmatched = self.recipients.count(body);
        let frame = NewFrame {
            owed: &self.recipients.owed,
            beyond_budget,
            note: body.note().map(|(owner, bytes)| Note { owner, bytes }),
            ..NewFrame::new(body.bytes(), body.count(), time)
        };
        self.shared.owed.save().inspect_err(|error| self.shared.make_room_after(error))?;
        self.appender.commit(frame)?;
        drop(routing);
        self.shared.wake_sinks();
        Ok(unmatched)
    }
}

//! The newest messages of a data directory, read without its pipeline's help.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;
use thadam_data::body::BodyReader;
use thadam_data::message::Captured;
use thadam_data::step::{TICKS, dataset_of};
use thadam_wal::{Dir, Observed, Observer};

/// How far back a reading goes. It ends within a few thousand messages of either limit.
#[derive(Clone, Copy)]
pub struct ReadLimit {
    pub messages: u64,
    pub time: Duration,
}

/// How much of the WAL a reading covered.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Coverage {
    /// How many captured messages were read.
    pub messages: u64,
    /// At most this many older ones were not reached.
    pub older: u64,
    /// How many are damaged, or on a part of the disk that cannot be read.
    pub unreadable: u64,
}

/// Whether a source captured it. The WAL also holds what stages store.
pub fn is_from_source(captured: &Captured<'_>) -> bool {
    captured.source != TICKS && dataset_of(captured.source).is_none()
}

/// Shows `visit` what the sources captured, until it breaks or `read_limit` is reached. The newest
/// few thousand come first, and within those the oldest.
pub fn read(
    data_dir: &Path,
    read_limit: ReadLimit,
    mut visit: impl FnMut(&Captured<'_>) -> ControlFlow<()>,
) -> anyhow::Result<Coverage> {
    let began = Instant::now();
    let mut observer = Observer::of(&Dir::at(data_dir))?;
    let (mut coverage, mut is_enough) = (Coverage::default(), false);
    let reached = observer.newest_first(|observed| {
        match observed {
            Observed::Frame { first, messages, body } => {
                let new = BodyReader::new(body, first).filter(|it| messages.contains(&it.sequence));
                for captured in new.filter(is_from_source) {
                    coverage.messages += 1;
                    is_enough |= visit(&captured).is_break();
                }
            }
            Observed::Unreadable(messages) => coverage.unreadable += messages.end - messages.start,
            Observed::Reclaimed(_) => {}
        }
        is_enough |= coverage.messages >= read_limit.messages || began.elapsed() >= read_limit.time;
        if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok(Coverage { older: reached.saturating_sub(observer.held().start), ..coverage })
}

//! What the quarantine commands and `status` suggest doing next.

use anyhow::bail;
use thadam_core::runtime::status::{RemovedSink, SinkStatus};
use thadam_core::runtime::{Selection, Unread};

use crate::figures::entries;
use crate::pipeline::Target;

/// A `quarantine` command on the same entries, to suggest.
pub fn command(target: &Target, action: &str, selection: &Selection) -> String {
    let options = [("sink", &selection.sink), ("id", &selection.id)].into_iter();
    let options =
        options.filter_map(|(name, value)| Some(format!(" --{name} {}", value.as_ref()?)));
    target.command(&format!("quarantine {action}")) + &options.collect::<String>()
}

/// How to send the entries of a sink that is no longer configured.
pub fn for_removed_sink(target: &Target, sink: &RemovedSink) -> [String; 2] {
    let RemovedSink { id, quarantined } = sink;
    [
        format!("Sink {id} is gone, and left {}. If it was renamed:", entries(*quarantined)),
        format!("  {} --sink {id} --to NEW_ID", target.command("quarantine retry")),
    ]
}

/// The replay that fetches the messages whose entries were dropped, if there are any.
pub fn for_dropped(target: &Target, sink: &SinkStatus) -> Option<String> {
    let (id, since) = (&sink.plugin.id, sink.quarantine_dropped_messages?.since);
    let replay = target.command("replay");
    Some(format!("Fetch what quarantine had no room for: {replay} --sink {id} --since {since}"))
}

/// Fails if a command had to pass over part of quarantine.
pub fn require_read(unread: &Unread) -> anyhow::Result<()> {
    match (&unread.error, unread.entries) {
        (None, _) => Ok(()),
        (Some(error), 0) => bail!("{error}"),
        (Some(error), count) => bail!("{error} ({})", entries(count)),
    }
}

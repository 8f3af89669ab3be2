//! The page at `/`: its files, which are in `page/`, and the figures that it asks for.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use thadam_core::config::StorageConfig;
use thadam_core::runtime::{Observer, Operator, Selection};

use super::cached::Cached;
use crate::causes::{self, Causes};
use crate::recent::ReadLimit;
use crate::topics::{self, Query, Topics};

/// The page runs only its own files, asks only this port, and cannot turn text into markup.
pub const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Each file's path, type and text.
const FILES: [(&str, &str, &str); 15] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/page/style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
    ("/page/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/page/connection.js", SCRIPT, include_str!("page/connection.js")),
    ("/page/diagram.js", SCRIPT, include_str!("page/diagram.js")),
    ("/page/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/page/format.js", SCRIPT, include_str!("page/format.js")),
    ("/page/history.js", SCRIPT, include_str!("page/history.js")),
    ("/page/lists.js", SCRIPT, include_str!("page/lists.js")),
    ("/page/main.js", SCRIPT, include_str!("page/main.js")),
    ("/page/marks.js", SCRIPT, include_str!("page/marks.js")),
    ("/page/panels.js", SCRIPT, include_str!("page/panels.js")),
    ("/page/plot.js", SCRIPT, include_str!("page/plot.js")),
    ("/page/topics.js", SCRIPT, include_str!("page/topics.js")),
    ("/page/verdict.js", SCRIPT, include_str!("page/verdict.js")),
];

const TOPICS: Query<'static> = Query {
    read_limit: ReadLimit { messages: 1_000_000, time: Duration::from_millis(200) },
    most_topics: 1000,
    filter: None,
    is_running: true,
};

/// How many entries of quarantine are read, in equal shares for the sinks that have any.
const MOST_ENTRIES: u64 = 20_000;

pub struct Page {
    observer: Observer,
    data_dir: PathBuf,
    operator: Arc<Operator>,
    /// Tells a restart from a pause.
    started: Timestamp,
    topics: Cached,
    causes: Cached,
}

#[derive(Serialize)]
struct TopicsAt {
    /// By the clock of the topics' own times, which a browser's may be far from.
    now: Timestamp,
    #[serde(flatten)]
    topics: Topics,
}

impl Page {
    pub fn new(observer: Observer, storage: StorageConfig) -> Self {
        Self {
            observer,
            data_dir: storage.data_dir.clone(),
            operator: Arc::new(Operator::new(storage)),
            started: Timestamp::now(),
            topics: Cached::default(),
            causes: Cached::default(),
        }
    }

    pub fn has(path: &str) -> bool {
        path == "/" || path.starts_with("/page/")
    }

    /// The type and the text of what is at `path`.
    pub fn get(&self, path: &str) -> Option<(&'static str, String)> {
        let observer = self.observer.clone();
        let json = match path {
            "/page/live" => self.live(),
            "/page/topics" => {
                let data_dir = self.data_dir.clone();
                self.topics.get(move || read_topics(&observer, &data_dir))
            }
            "/page/causes" => {
                let operator = Arc::clone(&self.operator);
                self.causes.get(move || read_causes(&observer, &operator))
            }
            _ => {
                let (_, kind, text) = FILES.into_iter().find(|(own, ..)| *own == path)?;
                return Some((kind, text.to_owned()));
            }
        };
        Some(("application/json", json))
    }

    fn live(&self) -> String {
        let mut status = self.observer.status();
        let sources = status.sources.iter_mut().map(|source| &mut source.plugin);
        for plugin in sources.chain(status.sinks.iter_mut().map(|sink| &mut sink.plugin)) {
            for error in plugin.last_error.iter_mut().chain(&mut plugin.report.trouble) {
                *error = causes::without_values(error);
            }
        }
        let stages = status.sinks.iter().filter(|sink| sink.is_stage());
        let live = json!({
            "run": format!("{} {}", std::process::id(), self.started),
            "version": env!("CARGO_PKG_VERSION"),
            "stages": Vec::from_iter(stages.map(|stage| &stage.plugin.id)),
            "status": status,
        });
        live.to_string()
    }
}

fn read_topics(observer: &Observer, data_dir: &Path) -> anyhow::Result<TopicsAt> {
    let now = Timestamp::now();
    Ok(TopicsAt { now, topics: topics::recent(data_dir, &observer.datasets(), TOPICS)? })
}

/// Sink by sink, so that one sink's flood hides no other's causes.
fn read_causes(observer: &Observer, operator: &Operator) -> anyhow::Result<Vec<Causes>> {
    let status = observer.status();
    let present = status.sinks.into_iter().filter(|sink| sink.quarantined > 0);
    let removed = status.removed_sinks.into_iter().map(|sink| sink.id);
    let sinks = Vec::from_iter(present.map(|sink| sink.plugin.id).chain(removed));
    let share = MOST_ENTRIES.div_ceil(sinks.len().max(1) as u64);
    let selections = sinks.into_iter().map(|sink| Selection { sink: Some(sink), id: None });
    selections.map(|selection| Ok(causes::summarize(operator, &selection, share)?)).collect()
}

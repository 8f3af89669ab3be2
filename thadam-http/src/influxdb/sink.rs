//! Sends a batch as lines, and learns what the server is.

use hyper::Uri;
use hyper::body::Bytes;
use jiff::Timestamp;
use thadam_plugin::event::{Event, EventKey};
use thadam_plugin::{
    Batch, Class, Events, Failure, Monitor, Needs, Preview, Progress, Rejection, Search, Sink,
    async_trait,
};

use super::line::LineWriter;
use super::server::{Limits, Server};
use crate::client::{Answer, Client, Outcome, Post, denied};

/// What a request holds at most, but for one larger line. InfluxDB 3 takes 10 MB.
const REQUEST_BYTES: usize = 1 << 20;

/// Where the sink's requests go.
pub struct Urls {
    pub write: Uri,
    /// Where VictoriaMetrics shows its settings.
    pub metrics: Uri,
    /// `write` for a person to read.
    pub shown: String,
}

pub struct InfluxDbSink {
    client: Client,
    urls: Urls,
    gzip: bool,
    /// What the config says that the server is.
    configured: Option<Server>,
    writer: LineWriter,
    monitor: Monitor,
    has_warned: bool,
}

/// The lines of one request.
#[derive(Default)]
struct Lines {
    bytes: Bytes,
    events: Vec<EventKey>,
    /// Where each line starts, and how many texts were left out before it; and then the totals.
    starts: Vec<(usize, u64)>,
}

impl InfluxDbSink {
    pub fn new(
        client: Client,
        urls: Urls,
        gzip: bool,
        configured: Option<Server>,
        monitor: Monitor,
    ) -> Self {
        let writer = LineWriter::new(configured.unwrap_or(Server::InfluxDb));
        Self { client, urls, gzip, configured, writer, monitor, has_warned: false }
    }

    /// A write of no lines shows what the server is, and whether the login and the database work.
    async fn learn_server(&mut self) -> Result<(), Failure> {
        let answer = match self.post(Bytes::new(), 0).await? {
            // InfluxDB 2 and 3 may refuse an empty body, which says nothing against them.
            (answer, Outcome::Accepted | Outcome::Refused(_)) => answer,
            (_, Outcome::Denied(reason)) => return Err(denied(&reason)),
            (_, Outcome::Failed(reason)) => return Err(Failure::transient(reason)),
        };
        let server = self.configured.unwrap_or(Server::that_gave(&answer));
        self.monitor.detail("server", server.name());
        self.writer.server = server;
        self.writer.limits = None;
        if server == Server::VictoriaMetrics {
            let metrics = self.client.get(self.urls.metrics.clone()).await?;
            let clock = metrics.date().unwrap_or_else(Timestamp::now);
            let limits = Limits::new(&String::from_utf8_lossy(metrics.body()), clock);
            let retention = limits.retention.map(|kept| format!("{} days", kept.as_hours() / 24));
            self.monitor.detail("retention", retention.unwrap_or_else(|| "unknown".to_owned()));
            self.writer.limits = Some(limits);
        }
        Ok(())
    }

    async fn post(&mut self, body: Bytes, lines: usize) -> Result<(Answer, Outcome), Failure> {
        let (uri, gzip) = (self.urls.write.clone(), self.gzip);
        let post = Post { uri, body, gzip, idempotency_key: None, messages: lines };
        let answer = self.client.post(post).await?;
        let says = |words| String::from_utf8_lossy(answer.body()).contains(words);
        let outcome = match answer.outcome()? {
            Outcome::Accepted if answer.is_web_page() && !answer.body().is_empty() => {
                return Err(Failure::fatal(format!(
                    "{} answered with a web page, so it has stored nothing; check `url`",
                    self.client.address()
                )));
            }
            Outcome::Failed(reason) if says("field type conflict") => Outcome::Refused(reason),
            Outcome::Failed(reason) if says("retention policy not found") => {
                Outcome::Denied(reason)
            }
            outcome => outcome,
        };
        Ok((answer, outcome))
    }

    async fn send(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        let (mut search, mut lines) = (Search::default(), Lines::default());
        while search.start_pass() {
            let (events, progress) = batch.events_and_progress();
            let mut events = events.without_envelopes();
            while self.fill(&mut lines, &mut events, progress) {
                search.begin(&lines.events);
                while let Some(range) = search.next_range() {
                    let (first, end) = (lines.starts[range.start], lines.starts[range.end]);
                    match self.post(lines.bytes.slice(first.0..end.0), range.len()).await?.1 {
                        Outcome::Refused(reason) => search.refused(progress, reason),
                        Outcome::Denied(reason) => return Err(denied(&reason)),
                        Outcome::Failed(reason) => {
                            self.client.failed(&mut search, progress, reason)?;
                        }
                        Outcome::Accepted => {
                            search.accepted(progress);
                            self.count_left_out(end.1 - first.1);
                        }
                    }
                }
            }
        }
        search.finish(batch.progress())
    }

    /// Writes the next request's lines, and returns whether there are any.
    fn fill(
        &mut self,
        lines: &mut Lines,
        events: &mut Events<'_>,
        progress: &mut Progress,
    ) -> bool {
        let room = REQUEST_BYTES.min(self.client.body_limit());
        // The last request has let go of the buffer, so this takes it back without a copy.
        let (mut bytes, mut left_out) = (Vec::from(std::mem::take(&mut lines.bytes)), 0);
        bytes.clear();
        lines.events.clear();
        lines.starts.clear();
        if let Some(limits) = &mut self.writer.limits {
            limits.look_at_clock();
        }
        while bytes.len() < room
            && let Some(event) = events.read()
        {
            if !progress.is_open(event.key) {
                continue;
            }
            let start = bytes.len();
            match self.writer.write(&event, &mut bytes) {
                Ok(()) => {
                    lines.events.push(event.key);
                    lines.starts.push((start, left_out));
                    left_out += self.writer.texts_left_out;
                }
                Err(reason) => progress.reject(Rejection::new(event.key, reason)),
            }
        }
        lines.starts.push((bytes.len(), left_out));
        lines.bytes = bytes.into();
        !lines.events.is_empty()
    }

    fn count_left_out(&mut self, texts: u64) {
        if texts == 0 {
            return;
        }
        self.monitor.count_loss("texts_left_out", texts);
        if !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                field = self.writer.first_left_out,
                "VictoriaMetrics stores no text, so such values are left out, and counted as \
                 `texts_left_out`; make each a level or a number with `map`, or declare `fields` \
                 without it"
            );
        }
    }
}

#[async_trait]
impl Sink for InfluxDbSink {
    fn class(&self) -> Class {
        Class::AtLeastOnce
    }

    fn needs(&self) -> Needs {
        let mut needs = Needs::default();
        needs.throttles_itself = true;
        needs.follows_dataset_edits = true;
        needs
    }

    async fn open(&mut self) -> Result<(), Failure> {
        self.client.open().await?;
        self.learn_server().await
    }

    async fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        self.client.throttle = batch.throttle();
        // A retry from quarantine often follows a change of the server's settings.
        if batch.is_late() && self.writer.limits.is_some() {
            self.learn_server().await?;
        }
        let ending = self.send(batch).await;
        self.client.end_write(ending)
    }

    async fn close(&mut self) {
        self.client.close();
    }

    fn preview(&mut self, event: &Event<'_>) -> Result<Preview, String> {
        let mut body = Vec::new();
        self.writer.write(event, &mut body)?;
        body.pop();
        Ok(Preview { attributes: vec![("url", self.urls.shown.clone())], body })
    }
}

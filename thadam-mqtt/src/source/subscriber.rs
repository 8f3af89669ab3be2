//! A source's life: connect, notice a lost session, subscribe, capture, leave.

use std::sync::Arc;
use std::time::Duration;

use thadam_plugin::units::{Size, Span};
use thadam_plugin::{Capture, Failure, Monitor, Setup, Source, async_trait};
use tokio::time::Instant;
use tracing::{info, warn};

use super::copies::Copies;
use super::dialect::{Dialect, SessionStart};
use super::discards::Discards;
use super::negotiation::Negotiation;
use super::receiver::{Receiver, commit_and_keep_alive};
use super::recorder::Recorder;
use super::refusal::Refusals;
use super::repeats::Repeats;
use super::request::RequestWriter;
use super::retained::{Retained, RetainedRule};
use super::saved::SavedSession;
use super::topics::{Topic, Topics};
use crate::connection::config::{message_limit, whole_seconds};
use crate::connection::{Client, Grant, Link, Lost, Persistence};
use crate::rebirth::RebirthCommands;
use crate::wire::{Reason, Remarks, Version};

/// A refused filter is asked for again after `keep_alive`, or after this if it is sooner.
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(60);

pub(crate) struct Subscriber<D> {
    pub rebirth: Option<RebirthCommands>,
    client: Client,
    persistence: Persistence,
    topics: Arc<Topics>,
    retained: Retained,
    recorder: Recorder<D>,
    monitor: Monitor,
    /// What the data directory holds, as of the last connect.
    saved: SavedSession,
    /// What was last warned of, so that a flaky link does not repeat it.
    warnings: Vec<String>,
    connection: Option<Connection>,
    last: LastConnection,
}

struct Connection {
    receiver: Receiver,
    grant: Grant,
    /// The broker closed the one before without a word, as MQTT 3.1.1 does for a takeover.
    may_follow_takeover: bool,
}

/// What one connection leaves for the next.
#[derive(Default)]
struct LastConnection {
    refusals: Refusals,
    discards: Discards,
    unacknowledged: Option<Repeats>,
    was_closed_by_broker: bool,
}

impl<D: Dialect> Subscriber<D> {
    pub fn build(
        setup: &mut Setup<'_>,
        client: Option<Client>,
        (session_expiry, max_message_bytes): (Span, Size),
        topics: &[Topic],
        retained: Retained,
        dialect: D,
    ) -> Option<Self> {
        let expiry = whole_seconds(setup, "session_expiry", session_expiry, 0..=u32::MAX.into());
        if session_expiry.0.is_zero() {
            let loss =
                "with a `session_expiry` of 0, whatever is published during a reconnect is lost";
            setup.warn("session_expiry", loss);
        }
        let longest_payload = message_limit(setup, max_message_bytes);
        let topics = Arc::new(Topics::check(topics, setup)?);
        let client = client?;
        for subscription in &topics.subscriptions {
            setup.reads(&client.endpoint(), &subscription.pattern);
        }
        let persistence = Persistence { expiry: expiry?, longest_payload: longest_payload? };
        let monitor = setup.monitor();
        monitor.count_loss("sessions_lost", 0);
        monitor.count("sessions_in_doubt", 0);
        monitor.count("unrequested", 0);
        let recorder = Recorder::new(
            dialect,
            Arc::clone(&topics),
            persistence.longest_payload,
            client.broker(),
            monitor.clone(),
        );
        Some(Self {
            rebirth: None,
            client,
            persistence,
            topics,
            retained,
            recorder,
            monitor,
            saved: SavedSession::default(),
            warnings: Vec::new(),
            connection: None,
            last: LastConnection::default(),
        })
    }

    /// Captures until `is_done`, and connects first if need be.
    async fn capture_until(
        &mut self,
        capture: &mut Capture,
        is_done: fn(&Negotiation) -> bool,
    ) -> Result<(), Failure> {
        loop {
            let Some(Connection { receiver, grant, .. }) = &mut self.connection else {
                self.connection = Some(self.connect(capture).await?);
                continue;
            };
            let processed = receiver.process(capture, &mut self.recorder);
            receiver.review(capture, &mut self.recorder.dialect).await;
            // Saved before `wait` can acknowledge what raised the suspicion.
            let owes_gap = self.recorder.dialect.suspects_gap();
            if owes_gap != self.saved.owes_gap {
                receiver.negotiation.session.owes_gap = owes_gap;
                let session = SavedSession { owes_gap, ..self.saved.clone() };
                capture.remember(&session)?;
                self.saved = session;
            }
            let outcome = match processed {
                Err(lost) => Err(lost),
                Ok(()) if receiver.needs_reconnect() => {
                    info!("connecting again, for messages that the broker may not have sent");
                    let patience = self.client.connect_timeout();
                    receiver.leave(capture, &mut self.recorder, Some(patience)).await;
                    self.drop_connection(capture)?;
                    continue;
                }
                Ok(()) if receiver.negotiation.take_news() => {
                    self.report_negotiation(capture)?;
                    continue;
                }
                Ok(()) if is_done(&receiver.negotiation) => return Ok(()),
                Ok(()) => match &self.rebirth {
                    None => receiver.wait(capture).await,
                    Some(commands) => tokio::select! {
                        biased;
                        command = commands.next() => receiver.publish(command.publication(), grant.version),
                        outcome = receiver.wait(capture) => outcome,
                    },
                },
            };
            if let Err(lost) = outcome {
                return self.give_up(&lost, capture).await;
            }
        }
    }

    async fn connect(&mut self, capture: &mut Capture) -> Result<Connection, Failure> {
        let began = Instant::now();
        let (mut link, grant) = self.client.connect(Some(self.persistence)).await?;
        let took = began.elapsed();
        self.saved = capture.recall()?.unwrap_or_default();
        if !grant.session_present && !self.saved.filters.is_empty() {
            warn!(
                "{} has lost this source's session, and with it whatever was published while the \
                 source was away; turn on the broker's persistence, and check `session_expiry`",
                self.client.broker()
            );
            self.count_lost_session(capture)?;
        }
        // After a takeover, a session that is present is the other client's.
        let is_resumed = grant.session_present && !self.saved.is_lost();
        let start = match (grant.session_present, self.saved.owes_gap) {
            (false, _) => SessionStart::New,
            (true, false) => SessionStart::Resumed,
            (true, true) => SessionStart::ResumedAfterGap,
        };
        self.record_gap(&mut link, capture).await?;
        self.recorder.dialect.connected(start, took);

        let mut session = self.saved.clone();
        session.belongs_to(self.client.identity());
        let wanted = &self.topics.subscriptions;
        let with_ids = self.topics.overlap && grant.has_subscription_ids;
        self.recorder.retained = RetainedRule::new(self.retained, grant.version, wanted, &session);
        self.recorder.copies = with_ids.then(|| Copies::new(wanted));

        let last = std::mem::take(&mut self.last);
        let writer = RequestWriter { version: grant.version, retained: self.retained, with_ids };
        let topics = Arc::clone(&self.topics);
        let expiry = grant.session_expiry.unwrap_or(self.persistence.expiry);
        let receiver = Receiver::new(
            link,
            Negotiation::new(topics, writer, session, last.refusals, is_resumed),
            last.discards.reconnected(!expiry.is_zero()),
            last.unacknowledged.filter(|_| is_resumed).unwrap_or_default(),
            self.client.connect_timeout(),
        );
        let may_follow_takeover =
            is_resumed && last.was_closed_by_broker && grant.version == Version::V311;
        Ok(Connection { receiver, grant, may_follow_takeover })
    }

    fn count_lost_session(&mut self, capture: &Capture) -> Result<(), Failure> {
        self.monitor.count_loss("sessions_lost", 1);
        // The next connect may find a session, so only this tells it of the loss.
        self.save(SavedSession::lost(), capture)
    }

    /// Makes the dialect's message for a lost session durable, if one is owed.
    async fn record_gap(&mut self, link: &mut Link, capture: &mut Capture) -> Result<(), Failure> {
        if !self.saved.owes_gap {
            return Ok(());
        }
        if let Some(gap) = self.recorder.dialect.gap() {
            capture.push(gap);
            commit_and_keep_alive(link, capture).await;
        }
        self.save(SavedSession { owes_gap: false, ..self.saved.clone() }, capture)
    }

    fn save(&mut self, session: SavedSession, capture: &Capture) -> Result<(), Failure> {
        if session != self.saved {
            capture.remember(&session)?;
            self.saved = session;
        }
        Ok(())
    }

    /// Saves what the broker holds, and says what it does not. Fails if it grants nothing.
    fn report_negotiation(&mut self, capture: &Capture) -> Result<(), Failure> {
        let pause = self.retry_pause();
        let Some(connection) = &mut self.connection else { return Ok(()) };
        let negotiation = &mut connection.receiver.negotiation;
        if std::mem::take(&mut connection.may_follow_takeover) && !negotiation.is_ours() {
            self.monitor.count("sessions_in_doubt", 1);
        }
        negotiation.refusals.retry_after(Instant::now(), pause);

        let broker = self.client.broker();
        let mut warnings = caveats(&self.topics, self.persistence, &connection.grant, negotiation);
        let refusals = &mut negotiation.refusals;
        let refused = refusals.explain(&self.topics, D::REFUSAL_ADVICE);
        if refusals.by_filter.len() == self.topics.subscriptions.len() {
            // The runtime sets the pace of the next try.
            refusals.make_due();
            self.monitor.set_trouble(None);
            let failure = if refusals.may_pass() { Failure::transient } else { Failure::fatal };
            return Err(failure(format!("{broker} {}", refused.unwrap_or_default())));
        }
        self.monitor.set_trouble(refused.as_ref().map(|refused| format!("{broker} {refused}")));
        warnings.extend(refused);
        for warning in warnings.iter().filter(|warning| !self.warnings.contains(warning)) {
            warn!("{broker} {warning}");
        }
        self.warnings = warnings;
        let session = negotiation.session.clone();
        self.save(session, capture)
    }

    fn retry_pause(&self) -> Duration {
        self.client.keep_alive().min(LONGEST_RETRY_PAUSE)
    }

    /// Drops a lost connection, once what it brought is safe: nothing of QoS 0 will come again.
    async fn give_up(&mut self, lost: &Lost, capture: &mut Capture) -> Result<(), Failure> {
        let failure = Failure::transient(self.client.explain_loss(lost));
        let pause = self.retry_pause();
        let Some(Connection { receiver, .. }) = &mut self.connection else { return Err(failure) };
        receiver.commit(capture).await;
        let unacknowledged = receiver.unacknowledged();
        match lost {
            Lost::Closed => receiver.negotiation.closed(None, Remarks::default()),
            Lost::Disconnected(reason, remarks) if !reason.is_passing() => {
                receiver.negotiation.closed(Some(*reason), remarks.clone());
            }
            _ => {}
        }
        receiver.negotiation.refusals.retry_after(Instant::now(), pause);
        self.drop_connection(capture)?;
        self.last.unacknowledged = Some(unacknowledged);
        self.last.was_closed_by_broker = matches!(lost, Lost::Closed);
        // The other client has emptied the session or is taking its messages, and a broker may
        // still call it present afterwards.
        if matches!(lost, Lost::Disconnected(Reason::TAKEN_OVER, _))
            && !self.saved.filters.is_empty()
        {
            self.count_lost_session(capture)?;
        }
        Err(failure)
    }

    /// Keeps what the connection has learned.
    fn drop_connection(&mut self, capture: &Capture) -> Result<(), Failure> {
        let Some(Connection { receiver, .. }) = self.connection.take() else { return Ok(()) };
        self.last.refusals = receiver.negotiation.refusals;
        self.last.discards = receiver.discards;
        self.save(receiver.negotiation.session, capture)
    }
}

/// What the broker cannot do for this source, in words that follow its name.
fn caveats(
    topics: &Topics,
    persistence: Persistence,
    grant: &Grant,
    negotiation: &Negotiation,
) -> Vec<String> {
    let downgraded = negotiation.downgraded.iter();
    let mut caveats: Vec<_> = downgraded
        .map(|filter| format!("grants `{filter}` only QoS 0, so its messages can be lost"))
        .collect();
    if topics.overlap && !grant.has_subscription_ids {
        caveats.push(
            "has no subscription identifiers on this connection, so a message that matches two of \
             `topics` may be captured twice; use MQTT 5, or filters that do not overlap"
                .to_owned(),
        );
    }
    if let Some(expiry) = grant.session_expiry.filter(|expiry| *expiry < persistence.expiry) {
        caveats.push(format!("keeps a session for only {}, not `session_expiry`", Span(expiry)));
    }
    caveats
}

#[async_trait]
impl<D: Dialect> Source for Subscriber<D> {
    async fn open(&mut self, capture: &mut Capture) -> Result<(), Failure> {
        self.capture_until(capture, Negotiation::is_ready).await
    }

    async fn run(&mut self, capture: &mut Capture) -> Result<(), Failure> {
        self.capture_until(capture, |_| false).await
    }

    async fn close(&mut self, capture: &mut Capture) {
        // Taken first: if this is cut short, the next `open` must not find it.
        let Some(mut connection) = self.connection.take() else { return };
        connection.receiver.leave(capture, &mut self.recorder, None).await;
        self.connection = Some(connection);
        // What is not saved is only asked for again.
        let _ = self.drop_connection(capture);
    }
}

//! A source's life: connect, notice a lost session, subscribe, capture, leave.

use std::time::Duration;

use bytes::BytesMut;
use thadam_plugin::Capture;
use thadam_plugin::units::{Size, Span};
use thadam_plugin::{Failure, Monitor, Setup, Source, async_trait};
use tokio::time::Instant;
use tracing::warn;

use super::copies::Copies;
use super::intake::{Intake, Sieve, commit_beside};
use super::session::{Memory, Negotiation, RetainedRule};
use super::topics::{self, Subscription};
use super::{Dialect, Retained, Topic};
use crate::connection::config::{message_limit, whole_seconds};
use crate::connection::{Client, Grant, Link, Lost, Persistence};
use crate::wire::Version;

const LONGEST_PUT_OFF: Duration = Duration::from_secs(60);

pub(crate) struct Subscriber<D> {
    client: Client,
    persistence: Persistence,
    subscriptions: Vec<Subscription>,
    overlapping: bool,
    retained: Retained,
    dialect: D,
    monitor: Monitor,
    /// What was last warned of, so that a flaky link does not repeat it.
    caveats: Vec<String>,
    /// When the session was last given every filter.
    subscribed: Option<Instant>,
    /// Requests that this connection has put off, and until when.
    renewal: Option<(Instant, BytesMut)>,
    intake: Option<Intake>,
}

impl<D: Dialect> Subscriber<D> {
    pub fn build(
        setup: &mut Setup<'_>,
        client: Option<Client>,
        (session_expiry, max_message_bytes): (Span, Size),
        topics: &[Topic],
        retained: Retained,
        dialect: D,
    ) -> Option<Box<dyn Source>> {
        let expiry = whole_seconds(setup, "session_expiry", session_expiry, 0..=u32::MAX.into());
        if session_expiry.0.is_zero() {
            let loss =
                "with a `session_expiry` of 0, whatever is published during a reconnect is lost";
            setup.warn("session_expiry", loss);
        }
        let longest_payload = message_limit(setup, max_message_bytes);
        let subscriptions = topics::check(topics, setup)?;
        let client = client?;
        for subscription in &subscriptions {
            setup.reads(&client.endpoint(), &subscription.pattern);
        }
        let monitor = setup.monitor();
        monitor.count("sessions_lost", 0);
        Some(Box::new(Self {
            client,
            persistence: Persistence { expiry: expiry?, longest_payload: longest_payload? },
            overlapping: topics::overlap(&subscriptions),
            subscriptions,
            retained,
            dialect,
            monitor,
            caveats: Vec::new(),
            subscribed: None,
            renewal: None,
            intake: None,
        }))
    }

    /// Compares what the broker holds with what it held, and records any gap.
    async fn resume(
        &mut self,
        link: &mut Link,
        grant: &Grant,
        capture: &mut Capture,
    ) -> Result<Memory, Failure> {
        let mut memory: Memory = capture.recall()?.unwrap_or_default();
        if !grant.session_present && !memory.filters.is_empty() {
            self.monitor.count("sessions_lost", 1);
            warn!(
                "{} has lost this source's session, and with it whatever was published while the \
                 source was away; turn on the broker's persistence, and check `session_expiry`",
                self.client.broker()
            );
            // The next connect will find a session, so only this tells it of the loss.
            memory = Memory { owes_gap: true, ..Memory::default() };
            capture.remember(&memory)?;
        }
        if memory.owes_gap {
            if let Some(gap) = self.dialect.gap() {
                capture.push(gap);
                commit_beside(link, capture).await;
            }
            memory.owes_gap = false;
            capture.remember(&memory)?;
        }
        Ok(memory)
    }

    /// Under 3.1.1 each SUBSCRIBE queues every retained message again. On a link that flaps, those
    /// would crowd out the live ones, so a recent subscription is not renewed at once.
    fn put_off_until(&self, grant: &Grant) -> Option<Instant> {
        let is_costly = grant.version == Version::V311 && self.retained != Retained::Always;
        let until = self.subscribed? + self.client.keep_alive().min(LONGEST_PUT_OFF);
        (is_costly && Instant::now() < until).then_some(until)
    }

    /// Drops a lost connection, once what it brought is safe: nothing of QoS 0 will come again.
    async fn give_up(&mut self, lost: &Lost, capture: &mut Capture) -> Failure {
        let failure = Failure::transient(self.client.explain_loss(lost));
        if let Some(intake) = &mut self.intake {
            intake.commit(capture).await;
        }
        self.intake = None;
        failure
    }

    fn warn_of_caveats(&mut self, grant: &Grant, downgraded: &[String]) {
        let mut caveats: Vec<_> = downgraded
            .iter()
            .map(|filter| format!("grants `{filter}` only QoS 0, so its messages can be lost"))
            .collect();
        if self.overlapping && !grant.has_subscription_ids {
            caveats.push(
                "has no subscription identifiers on this connection, so a message that matches two \
                 of `topics` may be captured twice; use MQTT 5, or filters that do not overlap"
                    .to_owned(),
            );
        }
        if let Some(expiry) =
            grant.session_expiry.filter(|expiry| *expiry < self.persistence.expiry)
        {
            caveats
                .push(format!("keeps a session for only {}, not `session_expiry`", Span(expiry)));
        }
        for caveat in caveats.iter().filter(|caveat| !self.caveats.contains(caveat)) {
            warn!("{} {caveat}", self.client.broker());
        }
        self.caveats = caveats;
    }
}

#[async_trait]
impl<D: Dialect> Source for Subscriber<D> {
    async fn open(&mut self, capture: &mut Capture) -> Result<(), Failure> {
        let (mut link, grant) = self.client.connect(Some(self.persistence)).await?;
        self.subscribed.take_if(|_| !grant.session_present);
        let memory = self.resume(&mut link, &grant, capture).await?;

        let (wanted, held) = (&self.subscriptions, &memory.filters);
        let with_ids = self.overlapping && grant.has_subscription_ids;
        let (negotiation, requests) =
            Negotiation::start(wanted, held, grant.version, self.retained, with_ids)?;
        let sieve = Sieve {
            retained: RetainedRule::new(self.retained, &grant, wanted, &memory),
            copies: with_ids.then(|| Copies::new(wanted)),
            longest_payload: self.persistence.longest_payload,
        };
        let put_off = self.put_off_until(&grant);
        let intake = self.intake.insert(Intake::new(link, sieve));
        self.renewal = put_off.map(|until| (until, requests.clone()));
        if put_off.is_none() {
            (self.subscribed, intake.negotiation) = (None, negotiation);
            intake.send(&requests);
        }
        // Even with nothing to ask, this takes the messages that came with the CONNACK.
        if let Err(lost) =
            intake.subscribe(capture, &mut self.dialect, self.client.connect_timeout()).await
        {
            return Err(self.give_up(&lost, capture).await);
        }
        if put_off.is_some() {
            return Ok(());
        }

        let Negotiation { filters, refused, downgraded, .. } =
            std::mem::take(&mut intake.negotiation);
        let updated = memory.after(filters);
        if updated != memory {
            capture.remember(&updated)?;
        }
        self.warn_of_caveats(&grant, &downgraded);
        let Some((filter, reason)) = refused else {
            self.subscribed = Some(Instant::now());
            return Ok(());
        };
        let message =
            format!("{} refused the subscription to `{filter}`: {reason}", self.client.broker());
        Err(match reason.is_passing() {
            true => Failure::transient(message),
            false => Failure::fatal(format!("{message}; {}", D::REFUSAL_ADVICE)),
        })
    }

    async fn run(&mut self, capture: &mut Capture) -> Result<(), Failure> {
        let intake = self.intake.as_mut().ok_or_else(|| Failure::transient("not connected"))?;
        let lost = loop {
            if let Some((_, requests)) = self.renewal.take_if(|(due, _)| *due <= Instant::now()) {
                intake.send(&requests);
                self.subscribed = Some(Instant::now());
            }
            let due = self.renewal.as_ref().map(|(due, _)| *due);
            if let Err(lost) = intake.step(capture, &mut self.dialect, due).await {
                break lost;
            }
        };
        Err(self.give_up(&lost, capture).await)
    }

    async fn close(&mut self, capture: &mut Capture) {
        if let Some(intake) = self.intake.take() {
            intake.leave(capture, &mut self.dialect).await;
        }
    }
}

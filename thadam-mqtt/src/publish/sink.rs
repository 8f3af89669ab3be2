//! A sink's life: connect, write, idle, leave.

use thadam_plugin::Batch;
use thadam_plugin::event::Event;
use thadam_plugin::{Class, Failure, Preview, Rejection, Sink, async_trait};
use tracing::warn;

use super::courier::{ADVICE, Courier};
use super::form::Form;
use super::session::{Session, Setback, Terms};
use crate::connection::{Client, Lost};
use crate::wire::{Reason, Version};

pub(super) struct Publisher {
    client: Client,
    terms: Terms,
    courier: Courier,
    /// The version of the last connection.
    version: Option<Version>,
    session: Option<Session>,
}

impl Publisher {
    pub fn new(client: Client, terms: Terms, form: Form) -> Self {
        Self { client, terms, courier: Courier::new(form), version: None, session: None }
    }

    async fn connect(&mut self) -> Result<Session, Failure> {
        let (link, grant) = self.client.connect(None).await?;
        let broker = self.client.broker();
        if self.terms.acknowledged && !grant.has_qos_1 {
            return Err(Failure::fatal(format!(
                "{broker} has a Maximum QoS of 0, so it acknowledges nothing; allow QoS 1 on the \
                 broker, or set `qos: 0` and accept losses"
            )));
        }
        if self.terms.retain && !grant.has_retain {
            return Err(Failure::fatal(format!(
                "{broker} does not keep retained messages; allow them on the broker, or set \
                 `retain: false`"
            )));
        }
        let is_news = self.version.replace(grant.version) != Some(grant.version);
        if is_news && grant.version == Version::V311 {
            warn!(
                "connected to {broker} with MQTT 3.1.1, which hides denials: a message that the \
                 broker's access rules drop is acknowledged all the same; use MQTT 5 if you can"
            );
        }
        Ok(Session::new(link, grant, self.terms))
    }

    fn explain(&self, setback: &Setback) -> String {
        let advice = match setback {
            Setback::Lost(lost @ Lost::Disconnected(Reason::TAKEN_OVER, _)) => {
                return self.client.explain_loss(lost);
            }
            Setback::Lost(Lost::Timeout(..)) => {
                "on a slow link, raise `request_timeout` or lower `max_in_flight`"
            }
            Setback::Lost(Lost::Closed) => {
                &format!("if this repeats, {ADVICE}, and look for {}", self.client.duplicate_id())
            }
            Setback::Lost(Lost::Io(_)) => "check the network",
            _ => "if this repeats, the broker's log should say why",
        };
        format!("cannot publish to {}: {setback}; {advice}", self.client.broker())
    }
}

#[async_trait]
impl Sink for Publisher {
    fn class(&self) -> Class {
        if self.terms.acknowledged { Class::AtLeastOnce } else { Class::AtMostOnce }
    }

    async fn open(&mut self) -> Result<(), Failure> {
        self.session = None;
        self.session = Some(self.connect().await?);
        Ok(())
    }

    async fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        // Only success puts the session back, so no packet id outlives a failed or dropped write.
        let mut session = match self.session.take() {
            Some(session) => session,
            None => self.connect().await?,
        };
        match self.courier.deliver(&mut session, batch).await {
            Ok(()) => {
                self.session = Some(session);
                Ok(self.courier.progress.finish())
            }
            Err(setback) if self.courier.needs_other_events => {
                Err(Failure::refused(self.explain(&setback)))
            }
            Err(setback) if self.courier.progress.advanced => {
                Err(Failure::interrupted(self.explain(&setback)))
            }
            Err(setback) => Err(Failure::transient(self.explain(&setback))),
        }
    }

    async fn idle(&mut self) -> Failure {
        let Some(session) = &mut self.session else { return Failure::transient("not connected") };
        let Err(setback) = session.idle().await;
        self.session = None;
        Failure::transient(match &setback {
            Setback::Lost(lost) => self.client.explain_loss(lost),
            _ => self.explain(&setback),
        })
    }

    async fn close(&mut self) {
        if let Some(session) = self.session.take() {
            session.leave().await;
        }
    }

    fn preview(&mut self, event: &Event<'_>) -> Result<Preview, String> {
        let (topic, payload) = self.courier.form.fill(event)?;
        let attributes = vec![
            ("topic", topic.to_owned()),
            ("qos", u8::from(self.terms.acknowledged).to_string()),
            ("retain", self.terms.retain.to_string()),
        ];
        Ok(Preview { attributes, body: payload.to_vec() })
    }
}

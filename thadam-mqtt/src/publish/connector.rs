//! Opens a sink's sessions, and words their errors.

use thadam_plugin::Failure;
use tracing::warn;

use super::message::Retain;
use super::session::{Options, PublishError, Session};
use super::status::{OFFLINE, Status};
use crate::connection::{Client, Link, Lost, Will};
use crate::wire::{Reason, Version};

pub(super) const ADVICE: &str =
    "check the broker's access rules, its size limit, its limit on topic levels and its quotas";

pub(super) struct Connector {
    client: Client,
    pub options: Options,
    pub status: Option<Status>,
    /// The version of the last connection.
    version: Option<Version>,
}

impl Connector {
    pub fn new(mut client: Client, options: Options, status_topic: Option<String>) -> Self {
        let acknowledged = options.acknowledged;
        if let Some(topic) = status_topic.clone() {
            client.set_will(Will { topic, payload: OFFLINE, acknowledged });
        }
        let status = status_topic.map(|topic| Status { topic, acknowledged });
        Self { client, options, status, version: None }
    }

    pub async fn connect(&mut self) -> Result<Session, Failure> {
        let (mut link, grant) = self.client.connect(None).await?;
        let broker = self.client.broker();
        if self.options.acknowledged && !grant.has_qos_1 {
            return Err(Failure::fatal(format!(
                "{broker} has a Maximum QoS of 0, so it acknowledges nothing; allow QoS 1 on the \
                 broker, or set `qos: 0` and accept losses"
            )));
        }
        if self.options.retain == Retain::Always && !grant.has_retain {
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
        if is_news && self.options.retain == Retain::Source && !grant.has_retain {
            warn!("{broker} does not keep retained messages, so all are sent without that flag");
        }
        self.announce(&mut link, grant.version).await?;
        Ok(Session::new(link, grant, self.options, self.client.framing_bytes()))
    }

    async fn announce(&self, link: &mut Link, version: Version) -> Result<(), Failure> {
        let Some(status) = &self.status else { return Ok(()) };
        let failed = |cause: &dyn std::fmt::Display| {
            format!(
                "cannot publish `online` to `{}` on {}: {cause}; check that the broker allows a \
                 retained message on the `status_topic`",
                status.topic,
                self.client.broker()
            )
        };
        let answer = status.announce(link, version, self.options.request_timeout).await;
        let reason = answer.map_err(|lost| Failure::transient(failed(&lost)))?;
        if reason.is_failure() {
            warn!("{}", failed(&reason));
        }
        Ok(())
    }

    pub fn explain(&self, error: &PublishError) -> String {
        let advice = match error {
            PublishError::Lost(lost @ Lost::Disconnected(Reason::TAKEN_OVER, _)) => {
                return self.client.explain_loss(lost);
            }
            PublishError::Lost(Lost::Timeout(..)) => {
                "check the network, and raise `request_timeout` if the broker is this slow to answer"
            }
            PublishError::Ignored(_) => &format!(
                "raise `request_timeout` if the broker is this slow to answer, or {ADVICE}"
            ),
            PublishError::Lost(Lost::Closed) => {
                &format!("if this repeats, {ADVICE}, and look for {}", self.client.duplicate_id())
            }
            PublishError::Lost(Lost::Io(_)) => "check the network",
            PublishError::Declined(_) => ADVICE,
            PublishError::Pack(_) => "check that the machine has memory to spare",
            _ => "if this repeats, the broker's log should say why",
        };
        format!("cannot publish to {}: {error}; {advice}", self.client.broker())
    }

    /// As [`explain`](Self::explain), when nothing was being published.
    pub fn explain_idle(&self, error: &PublishError) -> String {
        match error {
            PublishError::Lost(lost) => self.client.explain_loss(lost),
            _ => self.explain(error),
        }
    }
}

//! A sink's life: connect, write, idle, leave.

use thadam_plugin::event::Event;
use thadam_plugin::pack::Payload;
use thadam_plugin::{Batch, Class, Failure, Needs, Preview, Rejection, Sink, async_trait};

use super::connector::Connector;
use super::message::{Message, Retain};
use super::outbox::Outbox;
use super::sender::Sender;
use super::session::Session;
use super::stream::BrokerKnowledge;

pub(super) struct Publisher {
    connector: Connector,
    outbox: Outbox,
    knowledge: BrokerKnowledge,
    session: Option<Session>,
    /// The id of the message whose event was previewed last.
    previewed: Option<u128>,
}

impl Publisher {
    pub fn new(connector: Connector, outbox: Outbox) -> Self {
        Self {
            connector,
            outbox,
            knowledge: BrokerKnowledge::default(),
            session: None,
            previewed: None,
        }
    }
}

#[async_trait]
impl Sink for Publisher {
    fn class(&self) -> Class {
        if self.connector.options.acknowledged { Class::AtLeastOnce } else { Class::AtMostOnce }
    }

    fn needs(&self) -> Needs {
        let mut needs = match self.connector.options.retain {
            Retain::Never => Needs::default(),
            _ => Needs::in_order("an old value would stay retained; set `retain: false`"),
        };
        needs.max_wait = self.outbox.pack_config().map(|pack| pack.max_wait.0).unwrap_or_default();
        needs.throttles_itself = true;
        needs.follows_dataset_edits = true;
        needs
    }

    async fn open(&mut self) -> Result<(), Failure> {
        self.session = None;
        self.session = Some(self.connector.connect().await?);
        Ok(())
    }

    async fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        // Only success puts the session back, so no packet id outlives a failed or dropped write.
        let session = match self.session.take() {
            Some(session) => session,
            None => self.connector.connect().await?,
        };
        let Self { connector, outbox, knowledge, .. } = self;
        let sender = Sender::new(connector, outbox, knowledge, batch, session);
        self.session = Some(sender.send().await?);
        Ok(self.outbox.finish(batch))
    }

    async fn idle(&mut self) -> Failure {
        let Some(session) = &mut self.session else { return Failure::transient("not connected") };
        let Err(error) = session.idle().await;
        self.session = None;
        Failure::transient(self.connector.explain_idle(&error))
    }

    async fn close(&mut self) {
        if let Some(session) = self.session.take() {
            session.leave(self.connector.status.as_ref()).await;
        }
    }

    fn preview(&mut self, event: &Event<'_>) -> Result<Preview, String> {
        let is_same_message = self.previewed.replace(event.captured.id) == Some(event.captured.id);
        if is_same_message && self.outbox.format.payload == Payload::Raw {
            let attributes = vec![("sent", "only once, with its message's first event".to_owned())];
            return Ok(Preview { attributes, body: Vec::new() });
        }
        let pack = self.outbox.pack_config().copied();
        let Message { topic, payload, retain, .. } = self.outbox.format.render(event)?;
        let mut attributes = vec![
            ("topic", topic.to_owned()),
            ("qos", u8::from(self.connector.options.acknowledged).to_string()),
            ("retain", retain.to_string()),
        ];
        if let Some(pack) = pack {
            attributes.push(("pack", format!("{:?}", pack.format).to_lowercase()));
            attributes.push(("compression", pack.compression.name().to_owned()));
        }
        Ok(Preview { attributes, body: payload.to_vec() })
    }
}

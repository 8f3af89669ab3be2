//! A sink's life: connect, write, idle, leave.

use thadam_plugin::event::Event;
use thadam_plugin::{Batch, Class, Failure, Needs, Preview, Rejection, Sink, async_trait};

use super::connector::Connector;
use super::message::MessageFormat;
use super::sender::Sender;
use super::session::Session;
use super::stream::Experience;

pub(super) struct Publisher {
    connector: Connector,
    format: MessageFormat,
    experience: Experience,
    session: Option<Session>,
}

impl Publisher {
    pub fn new(connector: Connector, format: MessageFormat) -> Self {
        Self { connector, format, experience: Experience::default(), session: None }
    }
}

#[async_trait]
impl Sink for Publisher {
    fn class(&self) -> Class {
        if self.connector.options.acknowledged { Class::AtLeastOnce } else { Class::AtMostOnce }
    }

    fn needs(&self) -> Needs {
        match self.format.retains() {
            true => Needs::in_order("an old value would stay retained; set `retain: false`"),
            false => Needs::default(),
        }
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
        let Self { connector, format, experience, .. } = self;
        let sender = Sender::new(connector, format, experience, batch, session);
        self.session = Some(sender.send().await?);
        Ok(batch.progress().finish())
    }

    async fn idle(&mut self) -> Failure {
        let Some(session) = &mut self.session else { return Failure::transient("not connected") };
        let Err(error) = session.idle().await;
        self.session = None;
        Failure::transient(self.connector.explain_idle(&error))
    }

    async fn close(&mut self) {
        if let Some(session) = self.session.take() {
            session.leave().await;
        }
    }

    fn preview(&mut self, event: &Event<'_>) -> Result<Preview, String> {
        let message = self.format.render(event, false)?;
        let attributes = vec![
            ("topic", message.topic.to_owned()),
            ("qos", u8::from(self.connector.options.acknowledged).to_string()),
            ("retain", message.retain.to_string()),
        ];
        Ok(Preview { attributes, body: message.payload.to_vec() })
    }
}

//! The suite that every sink passes.

use conformance::suite::{Flaw, Outage, Result, Suite, Target};
use conformance::{Direction, Relay, Scratch};
use thadam_core::plugin::Registry;

use crate::mock::{Mock, TOPIC};
use crate::reader::read;
use crate::rig::registry;

/// An empty topic.
pub struct Topic<'a> {
    bootstrap: String,
    name: String,
    /// Carries all that goes to the cluster. Without one, the only outage is a bad login.
    relay: Option<&'a Relay>,
    /// While the login is bad, an empty folder for its password file to be missing from.
    no_password: Option<Scratch>,
}

impl<'a> Topic<'a> {
    pub fn new(bootstrap: &str, name: &str, relay: Option<&'a Relay>) -> Self {
        Self { bootstrap: bootstrap.to_owned(), name: name.to_owned(), relay, no_password: None }
    }
}

impl Target for Topic<'_> {
    fn registry(&self) -> Registry {
        registry()
    }

    fn sink(&self) -> String {
        let login = self.no_password.iter().map(|folder| {
            let file = folder.path("password");
            format!(", sasl: {{ mechanism: scram-sha-256, username: u, password_file: {file:?} }}")
        });
        format!(
            "kind: kafka, config: {{ bootstrap: '{}', topic: {}, key: '{{robot}}', \
             max_message_bytes: 100KB, properties: {{ batch.size: 30000 }}{} }}",
            self.bootstrap,
            self.name,
            String::from_iter(login)
        )
    }

    fn read_back(&mut self) -> Vec<Vec<u8>> {
        read(&self.bootstrap, &self.name).into_iter().filter_map(|record| record.value).collect()
    }

    fn flaw(&self) -> Flaw {
        Flaw::LargerThan(100_000)
    }

    fn cause(&mut self, outage: Outage) -> Result<()> {
        match (outage, self.relay) {
            (Outage::Fatal, _) => self.no_password = Some(Scratch::default()),
            (Outage::Down, Some(relay)) => relay.cut(),
            (Outage::Silent, Some(relay)) => relay.withhold(Direction::ToClient),
            (Outage::CutAfter(bytes), Some(relay)) => relay.cut_after(bytes),
            (_, None) => return outage.unsupported(),
        }
        Ok(())
    }

    fn restore(&mut self) -> Result<()> {
        self.no_password = None;
        Ok(self.relay.map_or(Ok(()), Relay::restore)?)
    }

    fn has_one_order(&self) -> bool {
        false
    }
}

#[test]
fn the_sink_conforms_on_the_mock_cluster() {
    let mock = Mock::new(1);
    let relay = Relay::start(mock.address()).unwrap();
    mock.advertise(&relay);
    let topics = std::cell::Cell::new(0);
    Suite::new(|| {
        relay.restore().unwrap();
        let name = format!("{TOPIC}-{}", topics.replace(topics.get() + 1));
        mock.cluster().create_topic(&name, 3, 1).unwrap();
        Topic::new(&relay.address().to_string(), &name, Some(&relay))
    })
    .run();
}

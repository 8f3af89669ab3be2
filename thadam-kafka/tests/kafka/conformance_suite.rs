//! The suite that every sink passes.

use std::fs;
use std::path::PathBuf;

use conformance::suite::{Flaw, Outage, Result, Suite, Target};
use conformance::{Direction, Relay};
use thadam_core::plugin::Registry;

use crate::mock::{Mock, TOPIC};
use crate::reader::read;
use crate::support::registry;

/// An empty topic.
pub struct Topic<'a> {
    bootstrap: String,
    name: String,
    /// Carries all that goes to the cluster. Without one, the only outage is a bad login.
    relay: Option<&'a Relay>,
    /// Where the topic is read back from.
    reader_bootstrap: String,
    /// The sink's `tls` and `sasl`, if it has any.
    login: String,
    /// The password's file, and what it should hold.
    password: Option<(PathBuf, String)>,
}

impl<'a> Topic<'a> {
    pub fn new(bootstrap: &str, name: &str, relay: Option<&'a Relay>) -> Self {
        Self {
            bootstrap: bootstrap.to_owned(),
            name: name.to_owned(),
            relay,
            reader_bootstrap: bootstrap.to_owned(),
            login: String::new(),
            password: None,
        }
    }

    pub fn with_login(
        self,
        login: String,
        password_file: PathBuf,
        reader_bootstrap: String,
    ) -> Self {
        let password = fs::read_to_string(&password_file).unwrap();
        Self { login, password: Some((password_file, password)), reader_bootstrap, ..self }
    }

    /// A wrong password or, where none is needed, a login whose password cannot be read.
    fn break_login(&mut self) -> Result<()> {
        match &self.password {
            Some((file, _)) => fs::write(file, "wrong")?,
            None => {
                let sasl = "sasl: { mechanism: scram-sha-256, username: u, password_file: absent }";
                self.login = sasl.to_owned();
            }
        }
        Ok(())
    }
}

impl Target for Topic<'_> {
    fn registry(&self) -> Registry {
        registry()
    }

    fn sink(&self) -> String {
        format!(
            "kind: kafka, config: {{ bootstrap: '{}', topic: {}, key: '{{robot}}', \
             max_message_bytes: 100KB, properties: {{ batch.size: 30000 }}, {} }}",
            self.bootstrap, self.name, self.login
        )
    }

    fn read_back(&mut self) -> Vec<Vec<u8>> {
        read(&self.reader_bootstrap, &self.name)
            .into_iter()
            .filter_map(|record| record.value)
            .collect()
    }

    fn flaw(&self) -> Flaw {
        Flaw::LargerThan(100_000)
    }

    fn cause(&mut self, outage: Outage) -> Result<()> {
        match (outage, self.relay) {
            (Outage::Fatal, _) => self.break_login()?,
            (Outage::Down, Some(relay)) => relay.cut(),
            (Outage::Silent, Some(relay)) => relay.withhold(Direction::ToClient),
            (Outage::CutAfter(bytes), Some(relay)) => relay.cut_after(bytes),
            (_, None) => return outage.unsupported(),
        }
        Ok(())
    }

    fn restore(&mut self) -> Result<()> {
        match &self.password {
            Some((file, password)) => fs::write(file, password)?,
            None => self.login.clear(),
        }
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

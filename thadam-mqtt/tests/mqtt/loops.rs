//! A source and a sink that reach one broker by different names.

use std::net::TcpListener;

use conformance::scripted::{ScriptedBroker, Settings};
use conformance::{InProcess, Scratch};
use thadam_core::runtime::status::State;

use crate::support::*;

/// The source reads `a/#` at `source_host`, and the sink publishes to `topic` at `localhost`.
fn start(folder: &Scratch, broker: &ScriptedBroker, source_host: &str, topic: &str) -> InProcess {
    let port = broker.address().port();
    let source =
        mqtt(&format!("url: 'mqtt://{source_host}:{port}', client_id: in, topics: ['a/#']"));
    let sink =
        mqtt_publish(&format!("url: 'mqtt://localhost:{port}', client_id: out, topic: {topic}"));
    InProcess::start(folder, &pipeline(&source, &sink), &registry())
}

/// A spelling of 127.0.0.1 that only a look-up shows to be that.
const SAME_HOST: &str = "[::ffff:127.0.0.1]";

#[test]
fn a_sink_that_would_feed_its_source_is_refused_at_connect() {
    let (broker, folder) = (ScriptedBroker::start(Settings::default()), Scratch::default());
    let running = start(&folder, &broker, SAME_HOST, "a/out");
    let status = running.wait_status(|status| status.sinks[0].plugin.state == State::Failed);
    let error = status.sinks[0].plugin.last_error.as_ref().unwrap();
    assert_says(error, "the source `fleet` reaches this same server");
    assert_says(error, "`a/#`");
    assert!(broker.connections().iter().all(|connection| connection.connect().client_id != "out"));
}

#[test]
fn a_sink_connects_if_its_topic_is_not_read_or_its_broker_is_another() {
    let broker = ScriptedBroker::start(Settings::default());
    let _neighbour = TcpListener::bind(("127.0.0.2", broker.address().port())).unwrap();
    for (source_host, topic) in [(SAME_HOST, "b/out"), ("127.0.0.2", "a/out")] {
        let folder = Scratch::default();
        let running = start(&folder, &broker, source_host, topic);
        running.wait_status(|status| status.sinks[0].plugin.state == State::Running);
    }
}

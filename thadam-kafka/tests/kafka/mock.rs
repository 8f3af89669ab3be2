//! librdkafka's mock cluster.

use std::net::SocketAddr;

use conformance::Relay;
use rdkafka::ClientConfig;
use rdkafka::bindings;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, DefaultProducerContext, Producer};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use crate::reader::{Record, read};

pub const TOPIC: &str = "readings";

/// A cluster that a client owns is the only kind whose pointer the crate gives away.
pub struct Mock(BaseProducer);

impl Mock {
    /// One broker, with [`TOPIC`].
    pub fn new(partitions: i32) -> Self {
        Self::with_brokers(1, partitions)
    }

    pub fn with_brokers(brokers: i32, partitions: i32) -> Self {
        let owner = ClientConfig::new().set("test.mock.num.brokers", brokers.to_string()).create();
        let mock = Self(owner.unwrap());
        mock.cluster().create_topic(TOPIC, partitions, 1).unwrap();
        mock
    }

    pub fn cluster(&self) -> MockCluster<'_, DefaultProducerContext> {
        self.0.client().mock_cluster().unwrap()
    }

    pub fn bootstrap(&self) -> String {
        self.cluster().bootstrap_servers()
    }

    /// Where a lone broker listens.
    pub fn address(&self) -> SocketAddr {
        self.bootstrap().parse().unwrap()
    }

    pub fn records(&self) -> Vec<Record> {
        read(&self.bootstrap(), TOPIC)
    }

    /// Answers the next produce requests with these errors.
    pub fn fail_next(&self, errors: &[RDKafkaRespErr]) {
        self.cluster().request_errors(RDKafkaApiKey::Produce, errors);
    }

    /// Has the first broker handle one more produce request at once, and answer it late.
    pub fn answer_late(&self, error: RDKafkaRespErr, delay_ms: i32) {
        let produce = RDKafkaApiKey::Produce.into();
        // SAFETY: the cluster is live, and one pair of an error and a delay follows the count.
        unsafe {
            bindings::rd_kafka_mock_broker_push_request_error_rtts(
                self.pointer(),
                1,
                produce,
                1,
                error as i32,
                delay_ms,
            );
        }
    }

    /// Has the first broker send its clients to `relay`.
    pub fn advertise(&self, relay: &Relay) {
        self.advertise_port(relay.address().port());
    }

    pub fn advertise_port(&self, port: u16) {
        // SAFETY: the cluster is live, and the host is a C string, which it copies.
        unsafe {
            let host = c"127.0.0.1".as_ptr();
            bindings::rd_kafka_mock_broker_set_host_port(self.pointer(), 1, host, port.into());
        }
    }

    fn pointer(&self) -> *mut bindings::rd_kafka_mock_cluster_t {
        // SAFETY: the client is live.
        unsafe { bindings::rd_kafka_handle_mock_cluster(self.0.client().native_ptr()) }
    }
}

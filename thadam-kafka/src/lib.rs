//! The `kafka` sink.
//!
//! Order within a key rests on two rules. A producer stops at the first record that Kafka will not
//! take, so what was acknowledged is a prefix of each partition. And a producer is never used again
//! after a failure: a new one sends the rest, from the first record that was not acknowledged.

mod client;
mod config;
mod producer;
mod properties;
mod record;
mod reports;
mod security;
mod sink;
mod size_limit;
mod timestamps;
mod topic_handle;
mod topics;
mod traffic;

pub use config::KafkaConfig;

//! The `kafka` sink.

mod config;

pub use config::KafkaConfig;

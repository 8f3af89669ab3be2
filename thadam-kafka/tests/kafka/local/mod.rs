//! The sink on a real Apache Kafka, which each test starts as a local process.

mod access;
mod child;
mod clock;
mod delivery;
mod server;
mod slowness;

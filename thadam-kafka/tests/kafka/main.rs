//! The `kafka` sink, on librdkafka's mock cluster unless a test says otherwise.

mod configuration;
mod conformance_suite;
mod faults;
mod logins;
mod mock;
mod reader;
mod real_cluster;
mod records;
mod rig;

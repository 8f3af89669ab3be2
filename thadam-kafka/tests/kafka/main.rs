//! The `kafka` sink: on librdkafka's mock cluster, but in `local` and `real_cluster`.

mod admin;
mod configuration;
mod conformance_suite;
mod faults;
mod local;
mod logins;
mod mock;
mod reader;
mod real_cluster;
mod records;
mod support;

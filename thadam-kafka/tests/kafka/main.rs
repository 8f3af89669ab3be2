//! The `kafka` sink, on librdkafka's mock cluster unless a test says otherwise.

mod configuration;
mod faults;
mod logins;
mod mock;
mod reader;
mod records;
mod rig;

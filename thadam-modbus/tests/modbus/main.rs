//! The `modbus` source, against a scripted device and against pymodbus.

mod bad_replies;
mod config;
mod datasets;
mod polling;
mod pymodbus;
mod source_conformance;
mod support;
mod wire;

//! The `http` and `influxdb` sinks, through the public API.

mod answers;
mod config;
mod http_conformance;
mod influxdb;
mod influxdb_conformance;
mod influxdb_simulated;
mod links;
mod requests;
mod support;
mod victoria_metrics;

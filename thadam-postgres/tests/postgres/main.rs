//! The `postgres` sink, against the real server wherever one is needed.

mod configuration;
mod conformance_suite;
mod faults;
mod logins;
mod pgbouncer;
mod rows;
mod support;
mod tables;

//! The `mqtt_listen` source, through its socket.

mod access;
mod bad_input;
mod conformance_suite;
mod device;
mod fixture;
mod full_wal;
mod other_clients;
mod sessions;
mod subscribers;

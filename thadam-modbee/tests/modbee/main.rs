//! The `modbee_events` source and the `modbee_clients` sink.

mod broker_model;
mod disk;
mod histories;
mod overflow;
mod source;
mod support;
mod table;
mod upgrade;

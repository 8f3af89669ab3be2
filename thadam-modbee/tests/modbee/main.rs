//! The `modbee_events` source and the `modbee_clients` sink.

mod broker_model;
mod histories;
mod rig;
mod source;
mod table;

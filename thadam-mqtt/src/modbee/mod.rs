//! The client events of the modbee broker: a source for them, and a table of its clients.

mod clients;
mod event;
mod events;

pub use clients::{Client, ModbeeClientsConfig, Table, read_table, reason_in_words};
pub use events::ModbeeEventsConfig;

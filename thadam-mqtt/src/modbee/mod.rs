//! The client events of the modbee broker.

mod clients;
mod events;

pub use clients::ModbeeClientsConfig;
pub use events::ModbeeEventsConfig;

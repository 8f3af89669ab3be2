//! The client events of the modbee broker: a source for them, a sink that keeps a table of its
//! clients, and the command that shows that table.

mod backlog;
mod command;
mod event;
mod files;
mod position;
mod sink;
mod source;
mod store;
mod table;

pub use command::ClientsCommand;
pub use files::TableFiles;
pub use sink::ModbeeClientsConfig;
pub use source::ModbeeEventsConfig;
pub use store::Store;
pub use table::{Client, Table};

//! Thadam's `modbus` source, and the command `modbus read`. Both only read.
//!
//! Each line uses only those above it:
//!
//! | Modules | Hold |
//! |---|---|
//! | `address` | Tables, and runs of addresses in them |
//! | `protocol` | Requests, replies, and what to ask for when. No socket and no clock. |
//! | `record` | How a poll is stored, and how points are read from it |
//! | `link`, `client` | The socket or the serial port, and the waiting |
//! | `report`, `source`, `config`, `command` | The plugin |

#![warn(missing_docs)]

mod address;
mod client;
mod command;
mod config;
mod link;
mod protocol;
mod record;
mod report;
mod source;

pub use command::ModbusCommand;
pub use config::ModbusConfig;

/// The parser of replies, for the tests and the fuzz target.
#[doc(hidden)]
pub mod wire {
    pub use crate::address::{Block, Table};
    pub use crate::protocol::{Exchanges, Framing, NoData, Request};
}

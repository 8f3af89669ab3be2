//! A publisher, a subscriber, a faulty link, a database and a Modbus device, all on loopback.
//!
//! Every call blocks. Each tool works on a thread or in a process of its own, and stops when it is dropped.

mod background;
mod client;
pub mod modbus;
mod port;
mod postgres;
mod relay;

pub use background::{Background, PATIENCE};
pub use client::{Publisher, Received, Subscriber};
pub use port::Port;
pub use postgres::Postgres;
pub use relay::{Direction, Handshake, Relay};
pub use rumqttc::QoS;

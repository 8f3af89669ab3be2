//! A publisher, a subscriber and a faulty link, all on loopback.
//!
//! Every call blocks. Each tool works on a thread of its own, and stops when it is dropped.

mod background;
mod client;
mod port;
mod relay;

pub use background::{Background, PATIENCE};
pub use client::{Publisher, Received, Subscriber};
pub use port::Port;
pub use relay::{Direction, Handshake, Relay};
pub use rumqttc::QoS;

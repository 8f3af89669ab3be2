//! MQTT clients, a faulty link, a web server, databases and a Modbus device, all on loopback.
//!
//! Every call blocks. Each tool works on a thread or in a process of its own, and stops when it is dropped.

mod background;
mod client;
mod lock;
pub mod modbus;
mod port;
mod postgres;
mod relay;
mod time_series;
mod web;

pub use background::{Background, PATIENCE};
pub use client::{Publisher, Received, Subscriber};
pub use port::Port;
pub use postgres::Postgres;
pub use relay::{Direction, Handshake, Relay};
pub use rumqttc::QoS;
pub use time_series::TimeSeriesServer;
pub use web::{WebReply, WebRequest, WebServer};

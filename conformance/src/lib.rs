//! The suites that every plugin passes, and the brokers, faults and harnesses that Thadam's tests use.
//!
//! | To | Use |
//! |---|---|
//! | Check that a sink keeps its contract | [`suite`] |
//! | Check that a source does | [`suite::source`] |
//! | Run the `thadam` binary | [`Thadam`] |
//! | Run a pipeline inside the test | [`InProcess`] |
//! | Have a broker | [`Broker`] (embedded), [`Mosquitto`] (a local process), [`Container`] |
//! | Have a broker that misbehaves on demand | [`scripted`] |
//! | Publish and subscribe independently | [`Publisher`], [`Subscriber`] |
//! | Write Sparkplug B payloads | [`sparkplug`] |
//! | Cut, freeze or delay a link, or put TLS on it | [`Relay`], [`Authority`] |
//! | Have a Modbus device, sound or not | [`modbus`] |
//! | Have an HTTP server, InfluxDB or VictoriaMetrics | [`WebServer`], [`TimeSeriesServer`] |
//! | Have an HTTP proxy | [`Tinyproxy`] |
//! | Have a database | [`Postgres`] |
//! | Have a disk to fill | [`Mounted`] |
//! | Check what was printed or sent | [`assert_has`], [`json()`] |
//! | Wait | [`wait_until`], [`wait_for`] |
//!
//! Calls block, so tests are plain `#[test]` functions. What this crate defines panics with its
//! cause when it cannot do its job; [`Broker`], and what it takes from `thadam-loopback` but for
//! [`Postgres`], return errors.

mod binary;
mod broker;
mod certificates;
mod container;
mod in_process;
mod json;
mod mosquitto;
mod mounted;
mod process;
mod scratch;
pub mod scripted;
pub mod sparkplug;
pub mod suite;
mod text;
mod tinyproxy;
mod wait;

pub use binary::{Output, Thadam};
pub use broker::Broker;
pub use certificates::{Authority, Identity};
pub use container::Container;
pub use in_process::{InProcess, Quarantined};
pub use json::json;
pub use mosquitto::{Mosquitto, MosquittoSetup};
pub use mounted::Mounted;
pub use process::Process;
pub use rustix::process::Signal;
pub use scratch::Scratch;
pub use text::assert_has;
pub use thadam_loopback::{
    Direction, Handshake, PATIENCE, Port, Postgres, Publisher, QoS, Received, Relay, Subscriber,
    TimeSeriesServer, WebReply, WebRequest, WebServer, modbus,
};
pub use tinyproxy::Tinyproxy;
pub use wait::{holds_for, wait_for, wait_until, wait_within};

//! An embedded broker, a publisher, a subscriber and a faulty link, all on loopback.
//!
//! Every call blocks. Each tool works on a thread of its own, and stops when it is dropped.
//!
//! ```
//! use thadam_loopback::{Broker, Publisher, Relay, Subscriber};
//!
//! let broker = Broker::start()?;
//! let link = Relay::start(broker.address())?;
//! let subscriber = Subscriber::connect(broker.address(), "robots/#")?;
//! Publisher::connect(link.address())?.publish("robots/r7", "hello")?;
//! assert_eq!(subscriber.wait_for(1)?[0].payload, b"hello");
//!
//! link.cut();
//! assert!(Publisher::connect(link.address()).is_err());
//! # anyhow::Ok(())
//! ```

mod background;
mod broker;
mod client;
mod port;
mod relay;

pub use background::PATIENCE;
pub use broker::Broker;
pub use client::{Publisher, Received, Subscriber};
pub use port::Port;
pub use relay::{Direction, Handshake, Relay};
pub use rumqttc::QoS;

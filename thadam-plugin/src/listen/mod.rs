//! What every listener needs below its own protocol.
//!
//! A listener checks its keys in `build`, with [`Listen::check`]. In `open` it binds, and starts a
//! [`Server`], whose thread runs all its connections. They push into one [`SharedCapture`], and the
//! source's own thread syncs one frame while they fill the next.
//!
//! ```no_run
//! use thadam_plugin::listen::{Accepted, Listen, Sender, Server, SharedCapture};
//! use thadam_plugin::message::Message;
//! use thadam_plugin::{Capture, Failure, Source, async_trait};
//! use tokio::io::{AsyncReadExt, AsyncWriteExt};
//! use tokio::time::Instant;
//!
//! struct Bytes(Listen, Server);
//!
//! #[async_trait]
//! impl Source for Bytes {
//!     async fn open(&mut self, capture: &mut Capture) -> Result<(), Failure> {
//!         self.1.start(&self.0, capture, async |mut acceptor, capture| {
//!             while let Some(accepted) = capture.until_stopping(acceptor.accept()).await {
//!                 tokio::task::spawn_local(serve(accepted, capture.clone()));
//!             }
//!         })
//!     }
//!
//!     async fn run(&mut self, capture: &mut Capture) -> Result<(), Failure> {
//!         self.1.run(capture).await
//!     }
//!
//!     async fn close(&mut self, capture: &mut Capture) {
//!         self.1.close(capture).await;
//!     }
//! }
//!
//! async fn serve(accepted: Accepted, capture: SharedCapture) -> std::io::Result<()> {
//!     let (mut stream, permit) = accepted.secure().await?;
//!     let mut sender = Sender::default();
//!     while !permit.is_over_limit() {
//!         let byte = stream.read_u8().await?;
//!         capture.room().await;
//!         let now = Instant::now();
//!         capture.push(now, Message::new("bytes", &[byte]));
//!         capture.synced(capture.ticket_for(&mut sender, now)).await;
//!         stream.write_all(b"ok").await?;
//!     }
//!     Ok(())
//! }
//! ```

mod accept;
mod budget;
mod config;
mod pacing;
mod quiet_log;
mod reloaded;
mod server;
mod shared;
mod thread;
mod tls;

pub use accept::{Accepted, Acceptor, LOGIN_WITHIN, Permit};
pub use budget::{Budget, Share};
pub use config::{Listen, ListenKeys};
pub use pacing::Sender;
pub use quiet_log::QuietLog;
pub use reloaded::Reloaded;
pub use server::Server;
pub use shared::{SharedCapture, Ticket};
pub use tls::ServerTlsConfig;

//! What every network plugin needs below its own protocol: addresses, dialling, TLS and logins.
//!
//! A plugin checks its keys in `build`, with [`Address::of`], [`Tls::check`] and
//! [`check_password_file`]. Each time it opens, it loads its [`Credentials`] and connects:
//!
//! ```no_run
//! use thadam_plugin::Failure;
//! use thadam_plugin::net::{Address, Credentials, Stream, dial, explain_tls_error};
//!
//! async fn connect(address: &Address, credentials: &mut Credentials) -> Result<Stream, Failure> {
//!     let secrets = credentials.load()?;
//!     let connected = async { secrets.secure(dial(address).await?).await };
//!     connected.await.map_err(|error| {
//!         explain_tls_error(&error, address)
//!             .unwrap_or_else(|| Failure::transient(format!("cannot reach {address}: {error}")))
//!     })
//! }
//! ```
//!
//! With a [`Proxy`], its `tunnel` takes the place of `dial`. [`open_websocket`] goes on top of a
//! [`Stream`].
//!
//! Nothing here gives up by itself, so put a timeout around it.

mod address;
mod credentials;
mod dial;
mod proxy;
mod queued;
pub(crate) mod stream;
pub(crate) mod tls;
mod tls_errors;
mod upgrade;
mod verifier;
mod websocket;

pub use address::Address;
pub use credentials::{Credentials, Secrets, check_password_file};
pub use dial::{dial, dial_any};
pub use proxy::Proxy;
pub use queued::{unconfirmed_bytes, unsent_bytes};
pub use stream::Stream;
pub use tls::{Tls, TlsConfig, deserialize_tls};
pub use tls_errors::explain_tls_error;
pub use websocket::open_websocket;

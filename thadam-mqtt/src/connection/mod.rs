//! The connection layer that every MQTT plugin shares.

pub(crate) mod config;
mod credentials;
mod handshake;
mod link;
mod tls;

pub(crate) use handshake::{Client, Grant, Persistence};
pub(crate) use link::{Link, Lost};
pub(crate) use tls::TlsConfig;

//! The connection layer that every MQTT plugin shares.

mod broker_url;
mod client;
pub(crate) mod config;
mod handshake;
mod link;
mod refusal;

pub(crate) use client::Client;
pub(crate) use handshake::{Grant, Persistence, Will};
pub(crate) use link::{Link, Lost};

//! The `mqtt` source and the `mqtt_publish` sink, through the public API.

mod acknowledgements;
mod config;
mod framing;
mod handshake;
mod mosquitto;
mod poison;
mod publish;
mod source;
mod source_conformance;
mod subscribing;
mod support;
mod tls;
mod warnings;
mod window;

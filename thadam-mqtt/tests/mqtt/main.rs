//! The `mqtt` source and the `mqtt_publish` sink, through the public API.

mod acknowledgements;
mod attributes;
mod blame;
mod config;
mod framing;
mod handshake;
mod loops;
mod mosquitto;
mod pace;
mod poison;
mod publish;
mod redelivery;
mod refusals;
mod retain;
mod retrying;
mod sessions;
mod source;
mod source_conformance;
mod subscribing;
mod support;
mod throttling;
mod tls;
mod warnings;
mod window;

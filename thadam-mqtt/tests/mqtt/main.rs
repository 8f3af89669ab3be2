//! The `mqtt` source and the `mqtt_publish` sink, through the public API.

mod config;
mod framing;
mod mosquitto;
mod publish;
mod source;
mod support;
mod tls;
mod window;

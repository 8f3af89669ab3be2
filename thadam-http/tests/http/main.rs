//! The `http_listen` source, through the public API.

mod bad_input;
mod config;
mod curl;
mod posting;
mod source_conformance;
mod support;

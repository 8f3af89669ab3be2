//! The pipeline: sources capture messages into the WAL, datasets turn them into events, and sinks
//! deliver those.
//!
//! To add a kind of plugin, implement the traits in [`plugin`] and add it to a
//! [`plugin::Registry`]. To run a pipeline, load a [`config::Pipeline`] and hand it to [`runtime`].

pub mod batch;
pub mod capture;
pub mod config;
pub mod dataset;
pub mod event;
pub mod file;
pub mod filter;
pub mod message;
mod pacing;
pub mod plugin;
mod quarantine;
pub mod runtime;
pub mod template;
pub mod units;

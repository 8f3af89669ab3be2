//! What Thadam does to data: messages as they were captured, and the events that datasets make of
//! them. Nothing here reads a file, a socket or a clock, so the same message always gives the same
//! events.
//!
//! Each line uses only those above it:
//!
//! | Modules | Hold |
//! |---|---|
//! | [`units`], [`suggest`], [`compression`], `json`, `time`, `id`, `quality`, `level`, `placeholder`, `property`, `buffer` | Basics |
//! | [`cell`] | A CSV cell as a JSON value |
//! | [`attribute`], [`message`], [`body`] | A message, and how a run of them is stored |
//! | [`filter`], [`router`] | Which topics are taken |
//! | `expr` | Expressions |
//! | [`dataset`] | A dataset's config, and what it compiles to |
//! | [`event`], [`template`] | What a sink reads |
//! | [`pack`] | What a sink sends: one event, or many in one message |
//! | [`decode`] | From a message to its events |
//! | [`step`] | From events to those of a derived dataset |

#![warn(missing_docs)]

pub mod attribute;
pub mod body;
mod buffer;
pub mod cell;
pub mod compression;
pub mod dataset;
pub mod decode;
pub mod event;
mod expr;
pub mod filter;
mod id;
mod json;
mod level;
pub mod message;
pub mod pack;
mod placeholder;
mod property;
mod quality;
pub mod router;
pub mod step;
pub mod suggest;
pub mod template;
mod time;
pub mod units;

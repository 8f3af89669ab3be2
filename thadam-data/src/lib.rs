//! What Thadam does to data: messages as they were captured, and the events that datasets make of
//! them. Nothing here reads a file, a socket or a clock, so the same message always gives the same
//! events.

pub mod attribute;
pub mod body;
pub mod dataset;
pub mod event;
pub mod filter;
pub mod message;
pub mod router;
pub mod suggest;
pub mod template;
pub mod units;

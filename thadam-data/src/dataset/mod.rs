//! Datasets: which messages become which events.
//!
//! A [`DatasetConfig`] is what a user writes. It is compiled once, into a [`Dataset`], whose
//! [`Schema`] tells a sink what its events hold.

mod compile;
pub(crate) mod compiled;
pub(crate) mod config;
pub(crate) mod convert;
pub(crate) mod csv;
pub(crate) mod fields;
pub(crate) mod identity;
pub(crate) mod map;
pub(crate) mod schema;
pub(crate) mod size;
mod source_format;
pub(crate) mod time;

pub use compiled::{Dataset, ENVELOPE_START, Filter, Mistake};
pub use config::{DatasetConfig, TEXT_OR_MAPPING};
pub use schema::{FieldSchema, FieldType, Schema};
pub use source_format::SourceFormat;

pub use crate::json::paths::{MAX_DEPTH, pointer_to};
pub use crate::json::scanner::BOM;

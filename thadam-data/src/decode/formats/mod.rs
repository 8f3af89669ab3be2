//! The formats that are read by way of JSON. A new one is a file here, and a line in [`Format::of`].

mod cbor;
mod contract;
mod csv;
mod envelope;
mod json_lines;
mod msgpack;
mod tree;

use std::sync::Arc;

use self::contract::Records;
use crate::dataset::config::Decode;
use crate::dataset::{Dataset, SourceFormat};

/// How a payload becomes JSON.
pub(super) enum Format {
    /// It is one value, which this appends as JSON.
    Value(fn(&[u8], &mut Vec<u8>) -> Result<(), String>),
    Records(Box<dyn Records>),
    Source(Arc<dyn SourceFormat>),
}

impl Format {
    /// `None` if the decoder reads the payload as it is.
    pub fn of(dataset: &Dataset) -> Option<Self> {
        if let Some(format) = &dataset.source_format {
            return Some(Self::Source(Arc::clone(format)));
        }
        Some(match dataset.decode {
            Decode::Json | Decode::Text | Decode::Raw | Decode::ObjectRef => return None,
            // Its stage has stored JSON.
            Decode::Sparkplug => return None,
            Decode::JsonLines => Self::Records(Box::new(json_lines::JsonLines)),
            Decode::Envelope => Self::Records(Box::<envelope::Envelopes>::default()),
            Decode::Csv => Self::Records(Box::new(csv::Csv::new(&dataset.csv))),
            Decode::Cbor => Self::Value(cbor::write_json),
            Decode::Msgpack => Self::Value(msgpack::write_json),
        })
    }
}

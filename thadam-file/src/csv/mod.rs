//! `format: csv`: each row becomes a JSON object, keyed by the header.

mod cells;
mod decimal;
mod header;
mod table;

pub use header::Sample;
pub use table::{CsvConfig, Header, Table};

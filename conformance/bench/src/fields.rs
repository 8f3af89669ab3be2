//! What a reading holds, as a dataset declares it.

use serde_json::{Value, json};

/// The size of a reading with its ten usual fields and no more.
pub const USUAL_BYTES: usize = 140;

/// The `fields` that declare the measurements in a reading of the usual size.
pub fn measurement_fields() -> Vec<Value> {
    let decimals = ["bar", "flow", "amps", "volts", "degc"].map(|name| (name, "f64"));
    fields(decimals.into_iter().chain([("rpm", "u16"), ("state", "str"), ("alarm", "bool")]))
}

/// The `fields` that declare a reading of the usual size.
pub fn reading_fields() -> Vec<Value> {
    [fields([("n", "u64"), ("at", "i64")]), measurement_fields()].concat()
}

fn fields<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<Value> {
    pairs.into_iter().map(|(name, kind)| json!({ "name": name, "type": kind })).collect()
}

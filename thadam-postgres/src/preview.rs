//! An event's row, as `thadam preview` shows it.

use serde_json::Value;
use thadam_plugin::Preview;
use thadam_plugin::event::{Event, FieldValue, Time};

use crate::layout::{Column, Layout};
use crate::table::creation;

/// A JSON object with a member for each column.
pub fn preview(layout: &Layout, event: &Event<'_>) -> Result<Preview, String> {
    let text = |text: Option<&str>| Value::from(text).to_string();
    let mut values = vec![
        text(Some(event.id.hex().as_str())),
        time(Some(event.time().unwrap_or(event.ingest_time()))),
        time(event.time()),
        time(Some(event.ingest_time())),
        text(Some(event.quality().name())),
    ];
    values.extend(event.levels().map(|(_, value)| text(value)));
    match layout.dataset.schema().fields {
        None => values.push(String::from_utf8_lossy(event.record()?).into_owned()),
        Some(_) => values.extend(event.fields().map(|field| match field.value() {
            FieldValue::Time(value) => time(Some(value)),
            _ => field.json().to_owned(),
        })),
    }
    let mut members = Vec::new();
    for (Column { name, kind }, value) in layout.columns.iter().zip(values) {
        if value.replace(r"\\", "").contains(r"\u0000") {
            return Err(format!("`{name}` has a NUL, which PostgreSQL refuses in {}", kind.sql()));
        }
        members.push(format!("{}:{value}", text(Some(name))));
    }
    let attributes = vec![("table", layout.table.clone()), ("if_missing", creation(layout))];
    Ok(Preview { attributes, body: format!("{{{}}}", members.join(",")).into_bytes() })
}

/// To the microsecond, as it is stored.
fn time(time: Option<Time>) -> String {
    let to_microseconds = "0000-00-00T00:00:00.000000".len();
    time.map_or("null".to_owned(), |time| format!("\"{:.to_microseconds$}Z\"", time.to_string()))
}

//! Events as rows in PostgreSQL's binary format, of which any range can be sent.

use std::collections::HashMap;
use std::error::Error;
use std::fmt;
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

use bytes::{BufMut, BytesMut};
use thadam_plugin::Rejection;
use thadam_plugin::event::{Event, EventKey, Field, FieldValue, Time};
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};

use crate::kind::Wire;
use crate::layout::Layout;
use crate::upsert::Upsert;

/// The length of a null.
const NULL: [u8; 4] = (-1_i32).to_be_bytes();

/// PostgreSQL counts time from the year 2000.
const SECONDS_TO_2000: i64 = 946_684_800;

/// An event whose own time is further than this from its capture may have a wrong clock.
const LARGEST_LAG_SECONDS: u64 = 86_400;

/// A larger buffer is freed once it has been sent.
const KEPT_BYTES: usize = 4 << 20;

/// The rows of one dataset. Its buffers are reused, so an event allocates nothing.
#[derive(Default)]
pub struct Rows {
    pub events: Vec<EventKey>,
    /// Every cell, row by row: its length, and its bytes.
    bytes: Vec<u8>,
    /// Where each cell starts.
    starts: Vec<usize>,
    /// For each row, the next that has the same key, or `usize::MAX`.
    next_with_key: Vec<usize>,
    /// The last row with each id and hash of the rest of the key.
    last_with_key: HashMap<(u128, u64), usize>,
    /// The rows whose time is far from that of their capture.
    untimely: Vec<usize>,
}

/// One column of a range of rows, as the parameter of a statement.
pub struct Array<'a> {
    rows: &'a Rows,
    range: Range<usize>,
    column: usize,
    wires: &'a [Wire],
}

impl Rows {
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn clear(&mut self) {
        if self.bytes.capacity() > KEPT_BYTES {
            self.bytes = Vec::new();
        }
        self.events.clear();
        self.bytes.clear();
        self.starts.clear();
        self.next_with_key.clear();
        self.last_with_key.clear();
        self.untimely.clear();
    }

    pub fn push(
        &mut self,
        event: &Event<'_>,
        layout: &Layout,
        upsert: &Upsert,
    ) -> Result<(), Rejection> {
        let (row, first_cell, size) = (self.events.len(), self.starts.len(), self.bytes.len());
        self.encode(event, &upsert.wires);
        let key = match self.starts.len() - first_cell == upsert.wires.len() {
            true => self.hash_key(event.key, first_cell, layout, upsert),
            false => Err(Rejection::new(event.key, "a field is not of its declared type")),
        };
        let key = key.inspect_err(|_| {
            self.starts.truncate(first_cell);
            self.bytes.truncate(size);
        })?;
        if let Some(before) = self.last_with_key.insert((event.id.0, key), row) {
            self.next_with_key[before] = row;
        }
        let lag = |time: Time| time.unix_seconds().abs_diff(event.ingest_time().unix_seconds());
        if event.time().is_some_and(|time| lag(time) > LARGEST_LAG_SECONDS) {
            self.untimely.push(row);
        }
        self.next_with_key.push(usize::MAX);
        self.events.push(event.key);
        Ok(())
    }

    /// Whether any of these rows has a time that is far from that of its capture.
    pub fn has_untimely(&self, range: &Range<usize>) -> bool {
        self.untimely.iter().any(|row| range.contains(row))
    }

    /// One for each column.
    pub fn arrays<'a>(&'a self, range: &Range<usize>, wires: &'a [Wire]) -> Vec<Array<'a>> {
        let array = |column| Array { rows: self, range: range.clone(), column, wires };
        (0..wires.len()).map(array).collect()
    }

    fn hash_key(
        &self,
        event: EventKey,
        first_cell: usize,
        layout: &Layout,
        upsert: &Upsert,
    ) -> Result<u64, Rejection> {
        let mut hasher = DefaultHasher::new();
        for &column in &upsert.also_in_key {
            let cell = self.cell(first_cell + column);
            if cell == NULL && !upsert.nulls_are_equal {
                let reason = format!(
                    "`{}` is null and in the unique index of {}, so a repeat would make a second \
                     row; index `_event_id` alone, or with `_time`",
                    layout.columns[column].name, layout.table
                );
                // If that goes for every event the table is at fault, and the batch waits.
                return Err(Rejection::refused(event, reason));
            }
            hasher.write(cell);
        }
        Ok(hasher.finish())
    }

    #[inline]
    fn cell(&self, index: usize) -> &[u8] {
        let end = self.starts.get(index + 1).copied().unwrap_or(self.bytes.len());
        &self.bytes[self.starts[index]..end]
    }

    /// In the order of the layout's columns.
    fn encode(&mut self, event: &Event<'_>, wires: &[Wire]) {
        let (first_cell, captured) = (self.starts.len(), event.ingest_time());
        self.put(&event.id.0.to_be_bytes());
        for time in [event.time().or(Some(captured)), event.time(), Some(captured)] {
            self.put_or_null(time.map(timestamp));
        }
        self.put(event.quality().name().as_bytes());
        event.levels().for_each(|(_, value)| self.put_or_null(value));
        if event.dataset.schema().fields.is_none() {
            return self.put_or_null(event.record().ok());
        }
        for (field, &wire) in event.fields().zip(&wires[self.starts.len() - first_cell..]) {
            self.put_field(&field, wire);
        }
    }

    /// Puts no cell for a value of another type, whose bytes the server would misread.
    #[inline]
    fn put_field(&mut self, field: &Field<'_>, wire: Wire) {
        if let Wire::Json(_) = wire {
            return self.put_or_null(Some(field.json()).filter(|json| *json != "null"));
        }
        match (wire, field.value()) {
            (_, FieldValue::Null) => self.put_null(),
            (Wire::Bool, FieldValue::Bool(value)) => self.put(&[value.into()]),
            (Wire::Int8, FieldValue::Integer(value)) => {
                if let Ok(value) = i64::try_from(value) {
                    self.put(&value.to_be_bytes());
                }
            }
            (Wire::Float8, FieldValue::Float(value)) => self.put(&value.to_be_bytes()),
            (Wire::Text, FieldValue::Str(text)) => self.put(text.as_bytes()),
            (Wire::Timestamptz, FieldValue::Time(time)) => self.put(&timestamp(time)),
            (Wire::Bytea, FieldValue::Bytes(hex)) => {
                let start = self.start_cell(hex.len() / 2);
                self.bytes.resize(start + hex.len() / 2, 0);
                // The decoder wrote these digits.
                const_hex::decode_to_slice(hex, &mut self.bytes[start..]).ok();
            }
            _ => {}
        }
    }

    #[inline]
    fn put_or_null(&mut self, value: Option<impl AsRef<[u8]>>) {
        match value {
            Some(value) => self.put(value.as_ref()),
            None => self.put_null(),
        }
    }

    #[inline]
    fn put_null(&mut self) {
        self.starts.push(self.bytes.len());
        self.bytes.extend_from_slice(&NULL);
    }

    #[inline]
    fn put(&mut self, value: &[u8]) {
        self.start_cell(value.len());
        self.bytes.extend_from_slice(value);
    }

    /// Returns where its bytes go.
    #[inline]
    fn start_cell(&mut self, length: usize) -> usize {
        self.starts.push(self.bytes.len());
        self.bytes.extend_from_slice(&(length as u32).to_be_bytes());
        self.bytes.len()
    }
}

/// Rounded down, so that no time moves into the next second, or day.
#[inline]
fn timestamp(time: Time) -> [u8; 8] {
    let seconds = time.unix_seconds();
    let nanoseconds = (time.unix_nanoseconds() - i128::from(seconds) * 1_000_000_000) as i64;
    ((seconds - SECONDS_TO_2000) * 1_000_000 + nanoseconds / 1000).to_be_bytes()
}

impl ToSql for Array<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        let Self { rows, range, column, wires } = self;
        // One statement cannot write a row twice, and the last event would replace the others.
        let sent = range.clone().filter(|&row| rows.next_with_key[row] >= range.end);
        let (dimensions, may_have_nulls, first_index) = (1, 1, 1);
        let (element_type, count) = (wires[*column].types().0.oid(), sent.clone().count());
        for number in [dimensions, may_have_nulls, element_type, count.try_into()?, first_index] {
            out.put_u32(number);
        }
        sent.for_each(|row| out.extend_from_slice(rows.cell(row * wires.len() + column)));
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl fmt::Debug for Array<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "column {} of rows {:?}", self.column, self.range)
    }
}

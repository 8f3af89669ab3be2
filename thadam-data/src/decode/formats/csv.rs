//! Rows of CSV, each of which becomes an object.

use std::collections::HashSet;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use super::contract::{Record, Records};
use crate::buffer::free_if_large;
use crate::cell::{is_number, plain_number, write_cell};
use crate::dataset::csv::CsvConfig;
use crate::json::scanner::BOM;
use crate::json::value::{Prefix, enclose_members, excerpt};

/// Every row repeats the header's names.
const MAX_HEADER_BYTES: usize = 64 << 10;

/// The room that is kept for a cell.
const CELL_BYTES: usize = 256;

pub(super) struct Csv {
    rows: Rows,
    decimal_comma: bool,
    /// A number that had a decimal comma, with a point.
    plain: String,
    columns: Vec<Prefix>,
    /// The row that named `columns`, with no line end; or that would, if the config names them.
    header: Vec<u8>,
    has_own_columns: bool,
}

impl Csv {
    pub fn new(config: &CsvConfig) -> Self {
        let reader = ReaderBuilder::new().delimiter(config.delimiter as u8).build();
        let names = config.columns.as_deref().unwrap_or_default();
        Self {
            rows: Rows { reader, cell: Vec::new() },
            decimal_comma: config.decimal == ',',
            plain: String::new(),
            columns: names.iter().map(|name| Prefix::new(name)).collect(),
            header: names.join(&config.delimiter.to_string()).into_bytes(),
            has_own_columns: config.columns.is_some(),
        }
    }

    fn read_header(&mut self, payload: &[u8]) -> Result<usize, String> {
        self.header.clear();
        let start = &payload[..payload.len().min(MAX_HEADER_BYTES + 1)];
        let mut names = Vec::new();
        let (end, read) = self.rows.read(start, |name| {
            names.push(match name.trim() {
                "" => format!("column_{}", names.len() + 1),
                name => name.to_owned(),
            });
        });
        if end > MAX_HEADER_BYTES {
            let most = MAX_HEADER_BYTES >> 10;
            return Err(format!(
                "the header is over {most} KiB; set `csv.columns` if there is none"
            ));
        }
        read.map_err(|problem| format!("the header {problem}"))?;
        if payload[end..].trim_ascii().is_empty()
            && names.iter().any(|name| is_number(name.as_bytes()))
        {
            return Err("the payload is one row with no header; set `csv.columns`".to_owned());
        }
        if names.iter().all(|name| is_number(name.as_bytes())) {
            return Err(
                "the first row has only numbers, so it is no header; set `csv.columns`".to_owned()
            );
        }
        if let [name] = names.as_slice()
            && let Some(delimiter) = name.chars().find(|it| ",;\t|".contains(*it))
        {
            return Err(format!(
                "the header is one name with {delimiter:?} in it; set `csv.delimiter`, or `csv.columns` if that is right"
            ));
        }
        let mut seen = HashSet::new();
        if let Some(name) = names.iter().find(|name| !seen.insert(*name)) {
            let name = excerpt(name.as_bytes());
            return Err(format!("the header has `{name}` twice; set `csv.columns` if it is data"));
        }
        self.columns = names.iter().map(|name| Prefix::new(name)).collect();
        if payload[end..].trim_ascii().is_empty() {
            return Ok(end);
        }
        self.header.extend_from_slice(&payload[..end - 1]);
        Ok(end)
    }
}

impl Records for Csv {
    fn start(&mut self, payload: &[u8]) -> Result<usize, String> {
        self.rows.reader.reset();
        let text = payload.strip_prefix(BOM).unwrap_or(payload);
        // A device sends the same header each time.
        let header_bytes = match text.strip_prefix(self.header.as_slice()) {
            Some([b'\r' | b'\n', ..]) if !self.header.is_empty() => self.header.len(),
            _ if self.has_own_columns => 0,
            _ => self.read_header(text)?,
        };
        Ok(payload.len() - text.len() + header_bytes)
    }

    fn next(&mut self, payload: &[u8], mut at: usize, json: &mut Vec<u8>) -> Option<Record> {
        loop {
            let is_row = |byte: &u8| !matches!(byte, b'\r' | b'\n' | 0);
            let start = at + payload.get(at..)?.iter().position(is_row)?;
            let (mut cells, mut is_blank) = (0, true);
            let (length, read) = self.rows.read(&payload[start..], |cell| {
                if let Some(column) = self.columns.get(cells) {
                    column.write(json);
                    let is_rewritten = self.decimal_comma
                        && plain_number(cell.trim_ascii(), true, &mut self.plain);
                    write_cell(if is_rewritten { &self.plain } else { cell }, json);
                }
                is_blank &= cell.trim_ascii().is_empty();
                cells += 1;
            });
            self.plain.clear();
            self.plain.shrink_to(CELL_BYTES);
            at = start + length;
            let written = match read {
                Err(problem) => Err(format!("the row {problem}")),
                Ok(()) if is_blank => {
                    json.clear();
                    continue;
                }
                Ok(()) if cells == self.columns.len() => Ok(()),
                Ok(()) => Err(format!(
                    "the row has {cells} cells, for {} columns; check `csv.delimiter` and \
                     `csv.columns`",
                    self.columns.len()
                )),
            };
            enclose_members(0, json);
            return Some(Record { bytes: start..at, written });
        }
    }
}

struct Rows {
    reader: Reader,
    cell: Vec<u8>,
}

impl Rows {
    /// Gives each cell of the first row to `take`. Returns the bytes that the row took, and what is
    /// wrong with it, in words that follow its name.
    fn read(&mut self, text: &[u8], mut take: impl FnMut(&str)) -> (usize, Result<(), &str>) {
        let (mut at, mut filled, mut outcome) = (0, 0, Ok(()));
        loop {
            if filled == self.cell.len() {
                self.cell.resize((2 * filled).max(CELL_BYTES), 0);
            }
            // The library never reports a quote that is left open, but one swallows a line end.
            let input = text.get(at..).filter(|rest| !rest.is_empty()).unwrap_or(b"\n");
            let (result, read, written) = self.reader.read_field(input, &mut self.cell[filled..]);
            at += read;
            filled += written;
            if let ReadFieldResult::Field { record_end } = result {
                match str::from_utf8(&self.cell[..filled]) {
                    Ok(cell) => take(cell.trim_end_matches('\0')),
                    Err(_) => outcome = Err("is not UTF-8 text"),
                }
                filled = 0;
                if record_end {
                    break;
                }
            } else if at > text.len() {
                if filled > 0 {
                    outcome = Err("has a quote that is never closed");
                }
                break;
            }
        }
        free_if_large(&mut self.cell);
        (at.min(text.len()), outcome)
    }
}

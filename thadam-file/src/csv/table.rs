//! A table's header, and its rows as JSON.

use std::collections::HashSet;
use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use thadam_plugin::cell;
use xxhash_rust::xxh3::xxh3_64;

use super::cells::Cells;
use super::decimal::{Decimal, Numbers};
use super::header::{Sample, is_value};

/// What a spreadsheet's last row starts with, in place of a time or a number.
const SUMMARIES: [&str; 5] = ["total", "totals", "sum", "average", "mean"];

/// Settles what a CSV file's own first rows leave open.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CsvConfig {
    /// What divides the cells. Without it, it is whichever of `,`, `;`, a tab and `|` fits.
    delimiter: Option<char>,
    /// The decimal mark. Without it, `1,250` is read by the mark that the file's other numbers have.
    decimal: Option<Decimal>,
    /// The header's line, from 1. Without it, it is the widest row that has no number.
    header_row: Option<NonZeroU16>,
}

impl CsvConfig {
    pub fn has_usable_delimiter(&self) -> bool {
        self.delimiter
            .is_none_or(|it| "\t ".contains(it) || (it.is_ascii_punctuation() && it != '"'))
    }
}

/// It is stored for a pipe, whose header cannot be read again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    delimiter: u8,
    names: Vec<String>,
}

#[derive(Clone)]
pub struct Table {
    pub header: Header,
    /// How many bytes of the input come before its rows.
    pub start: u64,
    /// A hash of the first row, by which a file that is saved again is known.
    pub first_row: u64,
    pub cells: Cells,
    /// Each as `"name":`.
    keys: Vec<String>,
    numbers: Numbers,
    units: Option<Vec<String>>,
    starts_with_value: bool,
    json: Vec<u8>,
}

impl Table {
    pub fn new(header: Header, config: &CsvConfig) -> Self {
        let mut used = HashSet::new();
        let keys = header.names.iter().zip(1..).map(|(name, column)| {
            let mut key = if name.is_empty() { format!("column_{column}") } else { name.clone() };
            while !used.insert(key.clone()) {
                key = format!("{key}_{column}");
            }
            format!("{}:", serde_json::Value::from(key))
        });
        Self {
            keys: keys.collect(),
            start: 0,
            first_row: 0,
            cells: Cells::new(header.delimiter),
            numbers: Numbers::new(config.decimal, header.delimiter),
            units: None,
            starts_with_value: false,
            json: Vec::new(),
            header,
        }
    }

    /// Returns `None` while more rows are needed, and a message if the sample is ambiguous.
    pub fn find(sample: &Sample<'_>, config: &CsvConfig) -> Result<Option<Self>, String> {
        let delimiter = config.delimiter.and_then(|it| u8::try_from(it).ok());
        let header_row = config.header_row.map(|line| line.get().into());
        let Some(split) = sample.read(delimiter, header_row)? else { return Ok(None) };
        let (header, rows) = (split.header(), split.below());
        let names = header.cells[..header.width()].to_vec();
        let mut table = Self::new(Header { delimiter: split.delimiter, names }, config);
        table.start = header.end as u64;
        if let Some(first) = rows.iter().find(|row| row.has_value) {
            table.first_row = xxh3_64(first.cells.join("\n").as_bytes());
            table.starts_with_value = is_value(&first.cells[0]);
            table.units = rows.first().filter(|row| !row.has_value).map(|row| row.cells.clone());
        }
        // A later number may show what an earlier one means.
        let cells = rows.iter().flat_map(|row| row.cells.iter().map(|cell| (row.line, cell)));
        for (_, cell) in cells.clone() {
            table.numbers.plain(cell).ok();
        }
        for (line, cell) in cells {
            table.numbers.plain(cell).map_err(|doubt| format!("line {line}: {doubt}"))?;
        }
        Ok(Some(table))
    }

    /// Returns `None` for a row that is empty or repeats the header.
    pub fn json(&mut self, row: &str) -> Result<Option<&[u8]>, String> {
        if !self.cells.split(row) {
            return Err("the row has a quote that is never closed".to_owned());
        }
        let (cells, columns) = (self.cells.iter(), self.keys.len());
        if cells.clone().all(str::is_empty) || cells.clone().take(columns).eq(&self.header.names) {
            return Ok(None);
        }
        let count = cells.clone().count();
        if count < columns || !cells.clone().skip(columns).all(str::is_empty) {
            return Err(format!(
                "the row has {count} cells, and the header {columns}; if all do, set `csv.header_row` or `csv.delimiter`"
            ));
        }
        if self.units.as_ref().is_some_and(|units| cells.clone().eq(units)) {
            return Err("the row below the header has no number, so it looks like units".to_owned());
        }
        let first = cells.clone().next().unwrap_or_default();
        if self.starts_with_value && SUMMARIES.iter().any(|word| first.eq_ignore_ascii_case(word)) {
            return Err(format!("the row starts with `{first}`, so it looks like a summary"));
        }
        self.json.clear();
        for (key, cell) in self.keys.iter().zip(cells) {
            self.json.push(if self.json.is_empty() { b'{' } else { b',' });
            self.json.extend_from_slice(key.as_bytes());
            cell::write_cell(self.numbers.plain(cell)?, &mut self.json);
        }
        self.json.push(b'}');
        Ok(Some(&self.json))
    }
}

//! Finds the delimiter and the header among the first rows of an input.
//!
//! The header is the widest row with no number, date or time in it. The rows above it are titles.

use std::cmp::Reverse;

use super::cells::Cells;
use crate::text::Text;

const DELIMITERS: [u8; 4] = *b",;\t|";

/// With this many rows, a growing input is not waited for.
const ENOUGH_ROWS: usize = 32;

/// A title may be a name and its value. A row with a value and more cells may be data.
const TITLE_CELLS: usize = 2;

/// A row that is not empty.
pub struct Row {
    /// From 1, as an editor counts.
    pub line: usize,
    /// In the sample's bytes.
    pub end: usize,
    pub cells: Vec<String>,
    pub has_value: bool,
    /// Why it could not be decoded.
    fault: Option<String>,
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// Without the empty cells at its end.
    pub fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

/// The sample as one delimiter divides it.
pub struct SplitSample {
    pub delimiter: u8,
    rows: Vec<Row>,
    header: usize,
}

impl SplitSample {
    fn new(sample: &Sample<'_>, delimiter: u8, header_row: Option<usize>) -> Option<Self> {
        let rows = sample.rows(delimiter);
        let header = match header_row {
            Some(line) => rows.iter().position(|row| row.line == line)?,
            None => {
                let names =
                    rows.iter().enumerate().filter(|(_, row)| !row.has_value && row.filled() > 1);
                names.min_by_key(|(_, row)| Reverse(row.filled()))?.0
            }
        };
        Some(Self { delimiter, rows, header })
    }

    pub fn header(&self) -> &Row {
        &self.rows[self.header]
    }

    pub fn below(&self) -> &[Row] {
        &self.rows[self.header + 1..]
    }

    fn is_data(&self, row: &Row) -> bool {
        row.has_value && (row.width()..=row.cells.len()).contains(&self.header().width())
    }

    fn count_data(&self) -> usize {
        self.below().iter().filter(|row| self.is_data(row)).count()
    }

    /// The best is least: it has data, the widest header, and the fewest rows that do not fit.
    fn rank(&self) -> (bool, Reverse<usize>, usize) {
        let data = self.count_data();
        (data == 0, Reverse(self.header().filled()), self.below().len() - data)
    }

    /// A row that casts doubt on the header: one that is as good, or data that would be skipped.
    fn rival(&self) -> Option<&Row> {
        let header = self.header();
        let is_narrow = header.filled() <= TITLE_CELLS;
        let skipped = self.rows[..self.header].iter().find(|row| {
            row.has_value && (row.filled() > TITLE_CELLS || (is_narrow && self.is_data(row)))
        });
        let mut near = self.below().iter().take_while(|row| is_narrow || !row.has_value);
        let as_good = near.find(|row| {
            !row.has_value && row.filled() == header.filled() && row.cells != header.cells
        });
        skipped.or(as_good.filter(|_| self.count_data() > 0))
    }
}

/// The first bytes of an input.
pub struct Sample<'a> {
    pub bytes: &'a [u8],
    pub text: Text,
    /// The input ends with them.
    pub ended: bool,
    /// No more will be looked at.
    pub is_full: bool,
}

impl Sample<'_> {
    /// Returns `None` while more rows are needed, or if there are none.
    pub fn read(
        &self,
        delimiter: Option<u8>,
        header_row: Option<usize>,
    ) -> Result<Option<SplitSample>, String> {
        let delimiters = delimiter.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
        let mut splits: Vec<_> =
            delimiters.iter().filter_map(|&it| SplitSample::new(self, it, header_row)).collect();
        splits.sort_by_key(SplitSample::rank);
        let rows = self.rows(delimiters[0]);
        let is_final =
            self.ended || self.is_full || rows.len() >= ENOUGH_ROWS + header_row.unwrap_or(0);
        let is_plain = |it: &SplitSample| {
            it.count_data() > 0 || (header_row.is_some() && !it.below().is_empty())
        };
        if !(is_final || splits.first().is_some_and(is_plain)) || (rows.is_empty() && !self.is_full)
        {
            return Ok(None);
        }
        let mut splits = splits.into_iter();
        let Some(best) = splits.next() else {
            return Err(match (rows.iter().find_map(|row| row.fault.clone()), header_row) {
                (Some(fault), _) => fault,
                (None, Some(line)) => format!(
                    "line {line} is empty, missing or past the first 64 KiB; correct `csv.header_row`"
                ),
                (None, None) => {
                    "no line looks like a header, with two or more names and no number; set \
                     `csv.header_row` to its number, and `csv.delimiter` if that is unusual"
                        .to_owned()
                }
            });
        };
        let (header, data) = (best.header(), best.count_data());
        let line = header.line;
        if let Some(fault) = &header.fault {
            return Err(format!("line {line}: {fault}"));
        }
        let is_as_good = |other: &SplitSample| {
            other.header().filled() > 1
                && (other.count_data() > data || other.rank() == best.rank())
        };
        if let Some(other) = splits.find(is_as_good) {
            let [one, other] = [best.delimiter, other.delimiter].map(char::from);
            return Err(format!(
                "the cells of line {line} may be divided by {one:?} or by {other:?}; set `csv.delimiter`"
            ));
        }
        if header_row.is_none()
            && let Some(rival) = best.rival()
        {
            return Err(format!(
                "line {line} looks like the header, but line {} may be the header or data; set `csv.header_row`",
                rival.line
            ));
        }
        Ok(Some(best))
    }

    fn rows(&self, delimiter: u8) -> Vec<Row> {
        let (text, mut cells, mut buffer) = (self.text, Cells::new(delimiter), String::new());
        let (mut rows, mut start, mut line) = (Vec::new(), 0, 1);
        while let Some(rest) = self.bytes.get(start..).filter(|rest| !rest.is_empty())
            && let Some(first) = text.find_end(rest).or(self.ended.then_some(rest.len()))
            && let Some(length) = cells.row_length(text, rest, first, self.ended)
        {
            let bytes = text.without_bom(&rest[..length]);
            let decoded = match text.units(bytes).any(|unit| unit == 0) {
                true => Err(crate::text::HAS_NULS.to_owned()),
                false => text.decode(bytes, &mut buffer),
            };
            // A row that cannot be decoded still has a shape.
            let shape = String::from_utf8_lossy(bytes);
            cells.split(decoded.as_deref().unwrap_or(&shape));
            let row = Row {
                line,
                end: start + length,
                cells: cells.iter().map(str::to_owned).collect(),
                has_value: cells.iter().any(is_value),
                fault: decoded.err(),
            };
            rows.extend(Some(row).filter(|row| row.filled() > 0));
            let is_crlf = text.units(&rest[length..]).take(2).eq([0x0d, 0x0a]);
            line += 1 + text.units(bytes).filter(|&unit| unit == 0x0a).count();
            start += length + text.width * (1 + usize::from(is_crlf));
        }
        rows
    }
}

/// Whether it looks like a number, a date or a time, and so not like a column's name.
pub fn is_value(cell: &str) -> bool {
    cell.trim_start_matches(['+', '-']).starts_with(|first: char| first.is_ascii_digit())
        && cell.chars().all(|it| it.is_ascii_digit() || " \u{a0}\u{202f}.,:/+-'%TZeE".contains(it))
}

//! Where a row ends, and what its cells are.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use crate::text::Text;

/// A quote that is still open after this many line ends is a stray one, and costs only its line.
const MOST_LINE_ENDS: usize = 200;

#[derive(Clone)]
pub struct Cells {
    text: Vec<u8>,
    ends: Vec<usize>,
    count: usize,
    reader: Parser,
}

/// A clone of a `Reader` lacks some of its tables, so each clone builds its own.
struct Parser(Box<Reader>, u8);

impl Parser {
    fn new(delimiter: u8) -> Self {
        Self(Box::new(ReaderBuilder::new().delimiter(delimiter).build()), delimiter)
    }
}

impl Clone for Parser {
    fn clone(&self) -> Self {
        Self::new(self.1)
    }
}

impl Cells {
    pub fn new(delimiter: u8) -> Self {
        let reader = Parser::new(delimiter);
        Self { text: Vec::new(), ends: vec![0; 64], count: 0, reader }
    }

    /// Returns `false` if the row ends within quotes.
    pub fn split(&mut self, row: &str) -> bool {
        self.reader.0.reset();
        self.text.resize(row.len() + 2, 0);
        self.count = 0;
        let mut written = 0;
        for mut input in [row.as_bytes(), b"\n"] {
            while !input.is_empty() {
                let (text, ends) = (&mut self.text[written..], &mut self.ends[self.count..]);
                let (result, read, wrote, ended) = self.reader.0.read_record(input, text, ends);
                input = &input[read..];
                written += wrote;
                self.count += ended;
                match result {
                    ReadRecordResult::Record => return true,
                    ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.ends.len(), 0),
                    _ => break,
                }
            }
        }
        false
    }

    /// Those of the last row that was split, without the spaces around them.
    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        self.ends[..self.count].iter().scan(0, |start, &end| {
            let cell = &self.text[std::mem::replace(start, end)..end];
            Some(str::from_utf8(cell).unwrap_or_default().trim())
        })
    }

    /// The length of the row that starts with a line of `first` bytes. It is `None` while the end
    /// of a quoted cell may still come.
    pub fn row_length(
        &mut self,
        text: Text,
        input: &[u8],
        first: usize,
        ended: bool,
    ) -> Option<usize> {
        if text.find_end_or(b'"', &input[..first]).is_none() {
            return Some(first);
        }
        self.reader.0.reset();
        let mut line_ends = 0;
        let start = first - text.without_bom(&input[..first]).len();
        for (index, unit) in text.units(&input[start..]).enumerate() {
            // Only ASCII shapes a row.
            let byte = u8::try_from(unit).ok().filter(u8::is_ascii).unwrap_or(b'x');
            if self.reader.0.read_record(&[byte], &mut [0; 2], &mut [0; 2]).0
                == ReadRecordResult::Record
            {
                return Some(start + index * text.width);
            }
            line_ends += usize::from(crate::text::is_end(unit));
            if unit == 0 || line_ends > MOST_LINE_ENDS {
                return Some(first);
            }
        }
        let is_closed = self.reader.0.read_record(b"\n", &mut [0; 2], &mut [0; 2]).0
            == ReadRecordResult::Record;
        ended.then_some(if is_closed { input.len() } else { first })
    }
}

//! Cuts input into lines, and captures each as a message.
//!
//! A line ends at LF or CR; the empty line within a CRLF is skipped like any other. What is known to
//! be only a part of a line is captured with a fault, so it goes to quarantine.

use serde::{Deserialize, Serialize};
use thadam_plugin::attribute::{Attribute, AttributeWriter};
use thadam_plugin::dataset::BOM;
use thadam_plugin::message::Message;
use thadam_plugin::{Capture, Monitor};

use crate::csv::{CsvConfig, Header, Sample, Table};
use crate::text::{HAS_NULS, Text, is_end};

/// A CSV's header is looked for in so many bytes.
pub const SAMPLE_BYTES: usize = 64 << 10;

/// How much of a line that is too long is kept in quarantine.
const KEPT_BYTES: usize = 1024;

/// So many NULs are a hole in the file, left by a power cut or a truncation. UTF-16 has fewer.
const HOLE: [u8; 4] = [0; 4];

const END_MISSING: &str = "this is only the start of a line: its end was never read";
const START_MISSING: &str =
    "this may be only the end of a line: the last run stopped in the middle of one";

/// Where the next byte of the input is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    LineStart,
    /// In a line that was too long. The rest of it is skipped.
    InLongLine,
    /// In a line whose start was captured without it. The rest goes to quarantine.
    InBrokenLine,
    /// Perhaps in a line, so the first one is `uncertain`.
    Unknown,
}

/// Takes the messages: a `Capture`, or a preview.
pub trait Output {
    fn push(&mut self, message: Message<'_>);

    fn is_full(&self) -> bool {
        false
    }
}

impl Output for Capture {
    #[inline]
    fn push(&mut self, message: Message<'_>) {
        Capture::push(self, message);
    }

    #[inline]
    fn is_full(&self) -> bool {
        Capture::is_full(self)
    }
}

impl Output for &mut dyn FnMut(Message<'_>) {
    fn push(&mut self, message: Message<'_>) {
        self(message);
    }
}

/// What a line is.
#[derive(Clone)]
enum Layout {
    Message,
    /// Of a CSV whose header has not been found yet.
    Undecided,
    Row(Box<Table>),
    /// Of a CSV that cannot be read, for this reason.
    Unreadable(String),
}

#[derive(Clone)]
pub struct Lines {
    topic: String,
    attributes: AttributeWriter,
    max_bytes: usize,
    monitor: Monitor,
    /// What the config says, and what holds for this input.
    configured: Text,
    pub text: Text,
    decoded: String,
    csv: Option<CsvConfig>,
    layout: Layout,
    pub place: Place,
    uncommitted: u64,
    /// Counted at the commit, since a file's uncommitted lines are read again.
    cut_short: u64,
}

impl Lines {
    pub fn new(
        topic: String,
        max_bytes: usize,
        text: Text,
        csv: Option<CsvConfig>,
        monitor: Monitor,
    ) -> Self {
        Self {
            topic,
            attributes: AttributeWriter::default(),
            max_bytes,
            monitor,
            configured: text,
            text,
            decoded: String::new(),
            csv,
            layout: if csv.is_some() { Layout::Undecided } else { Layout::Message },
            place: Place::LineStart,
            uncommitted: 0,
            cut_short: 0,
        }
    }

    /// A copy whose messages have this file name.
    pub fn named(&self, file_name: &str) -> Self {
        let mut attributes = AttributeWriter::default();
        attributes.push(Attribute::File(file_name));
        Self { attributes, ..self.clone() }
    }

    /// Each file, and each writer to a pipe, has a header of its own.
    pub fn start_input(&mut self) {
        if self.csv.is_some() {
            self.layout = Layout::Undecided;
        }
    }

    pub fn needs_header(&self) -> bool {
        matches!(self.layout, Layout::Undecided)
    }

    /// Looks at the first bytes of the whole input. After an error, every line goes to quarantine.
    pub fn find_header(&mut self, head: &[u8], ended: bool) -> Result<(), String> {
        let (Some(config), Layout::Undecided) = (&self.csv, &self.layout) else { return Ok(()) };
        let is_full = head.len() >= SAMPLE_BYTES;
        let bytes = &head[..head.len().min(SAMPLE_BYTES)];
        let sample = Sample { bytes, text: self.text, ended: ended && !is_full, is_full };
        let found = Table::find(&sample, config)
            .inspect_err(|doubt| self.layout = Layout::Unreadable(doubt.clone()))?;
        self.layout = found.map_or(Layout::Undecided, |table| Layout::Row(Box::new(table)));
        Ok(())
    }

    pub fn resume_table(&mut self, header: Header) {
        if let Some(config) = &self.csv {
            self.layout = Layout::Row(Box::new(Table::new(header, config)));
        }
    }

    pub fn table(&self) -> Option<&Table> {
        match &self.layout {
            Layout::Row(table) => Some(table),
            _ => None,
        }
    }

    /// The place that follows these bytes, all of which were captured.
    pub fn place_after(&self, captured: &[u8]) -> Place {
        let line = &captured[self.text.through_last(captured, |unit| is_end(unit) || unit == 0)..];
        if self.text.is_blank(self.text.without_bom(line)) {
            Place::LineStart
        } else {
            Place::InBrokenLine
        }
    }

    /// With more bytes than this and no end in them, a line is too long.
    pub fn most_to_hold(&self) -> usize {
        self.max_bytes + BOM.len()
    }

    /// How many lines were captured since the last commit.
    pub fn uncommitted(&self) -> u64 {
        self.uncommitted
    }

    /// Looks for a BOM in the first bytes of the whole input.
    pub fn check_encoding(&mut self, head: &[u8]) {
        self.text = Text::of_bom(head).unwrap_or(self.configured);
    }

    /// Captures lines from the start of `input`, which is at `offset`, until `capture` is full, and
    /// returns how many bytes it is done with. Half a line is left, unless the input has `ended`.
    pub fn capture(
        &mut self,
        input: &[u8],
        offset: u64,
        ended: bool,
        capture: &mut impl Output,
    ) -> usize {
        let text = self.text;
        // Half a unit of UTF-16 is never passed, since the units after it would be misread.
        let whole_units = input.len() - input.len() % text.width;
        let input = if ended { input } else { &input[..whole_units] };
        let mut rest = input;
        match &self.layout {
            Layout::Undecided => {
                return if ended && text.is_blank(text.without_bom(input)) {
                    whole_units
                } else {
                    0
                };
            }
            Layout::Row(table) if offset < table.start => {
                rest = input.get((table.start - offset) as usize..).unwrap_or_default();
                self.place = Place::LineStart;
            }
            _ => {}
        }
        while !rest.is_empty() && !capture.is_full() {
            let found = text.find_end_or(0, rest);
            let has_nul = found.is_some_and(|at| text.starts_with(0, &rest[at..]));
            let mut end = if has_nul { text.find_end(rest) } else { found };
            let may_wait = self.place != Place::InLongLine && rest.len() <= self.most_to_hold();
            if end.is_none() && !ended && may_wait {
                break;
            }
            if let (Layout::Row(table), Some(first), Place::LineStart) =
                (&mut self.layout, end, self.place)
            {
                match table.cells.row_length(text, rest, first, ended) {
                    Some(length) => end = Some(length).filter(|&length| length < rest.len()),
                    None if may_wait => break,
                    None => {}
                }
            }
            let line = &rest[..end.unwrap_or(rest.len())];
            if has_nul && let skipped @ 1.. = self.skip_nuls(line, capture) {
                rest = &rest[skipped..];
                continue;
            }
            self.capture_line(line, has_nul, capture);
            self.place = match end {
                Some(_) => Place::LineStart,
                None if ended => self.place_after(line),
                None => Place::InLongLine,
            };
            rest = end.map_or(&[], |end| &rest[end + text.width..]);
        }
        whole_units.min(input.len() - rest.len())
    }

    /// Captures, for quarantine, the start of a line whose end will not be read.
    pub fn capture_half(&mut self, half: &[u8], capture: &mut impl Output) {
        let half = &half[self.count_leading_nuls(half)..];
        let half = &half[..self.text.through_last(half, |unit| unit != 0)];
        if self.place == Place::InLongLine || self.text.is_blank(self.text.without_bom(half)) {
            return;
        }
        let kept = if half.len() > self.max_bytes { self.start_of(half) } else { half };
        self.cut_short += 1;
        self.push(kept, END_MISSING, capture);
        self.place = Place::InBrokenLine;
    }

    pub async fn commit(&mut self, capture: &mut Capture) {
        capture.commit().await;
        self.committed();
    }

    pub async fn commit_beyond_budget(&mut self, capture: &mut Capture) {
        capture.commit_beyond_budget().await;
        self.committed();
    }

    pub fn committed(&mut self) {
        self.uncommitted = 0;
        if self.cut_short > 0 {
            self.monitor.count_loss("cut_short", std::mem::take(&mut self.cut_short));
        }
    }

    /// Returns how many bytes come before the line itself: leading NULs, or all up to its last hole.
    #[cold]
    fn skip_nuls(&mut self, line: &[u8], capture: &mut impl Output) -> usize {
        let width = self.text.width;
        let Some(hole) = line.windows(HOLE.len()).step_by(width).rposition(|bytes| bytes == HOLE)
        else {
            return self.count_leading_nuls(line);
        };
        let hole = hole * width;
        self.capture_half(&line[..hole], capture);
        if self.place != Place::Unknown {
            self.place = Place::LineStart;
        }
        hole + HOLE.len()
    }

    #[inline]
    fn capture_line(&mut self, line: &[u8], has_nul: bool, capture: &mut impl Output) {
        let line = self.text.without_bom(line);
        if self.place == Place::InLongLine {
            return;
        }
        if line.len() > self.max_bytes {
            self.cut_short += 1;
            let most = self.max_bytes;
            let fault = format!(
                "the line is longer than `max_line_bytes` ({most}), so only its start was kept"
            );
            self.push(self.start_of(line), &fault, capture);
        } else if self.text.is_blank(line) {
            // A blank line is no message.
        } else if has_nul {
            self.push(line, HAS_NULS, capture);
        } else if self.place == Place::InBrokenLine {
            self.push(line, START_MISSING, capture);
        } else {
            self.capture_text(line, capture);
        }
    }

    #[inline]
    fn capture_text(&mut self, line: &[u8], capture: &mut impl Output) {
        let decoded = self.text.decode(line, &mut self.decoded);
        let kept = decoded.as_ref().map_or(line, |text| text.as_bytes());
        let payload = decoded.and_then(|text| match &mut self.layout {
            Layout::Row(table) => table.json(text),
            Layout::Unreadable(reason) => Err(reason.clone()),
            Layout::Message | Layout::Undecided => Ok(Some(kept)),
        });
        let message = match &payload {
            Ok(None) => return,
            Ok(Some(payload)) => Message::new(&self.topic, payload),
            Err(fault) => Message::new(&self.topic, kept).with_fault(fault),
        };
        send(message, &self.attributes, self.place, capture);
        self.uncommitted += 1;
    }

    fn push(&mut self, payload: &[u8], fault: &str, capture: &mut impl Output) {
        let message = Message::new(&self.topic, payload).with_fault(fault);
        send(message, &self.attributes, self.place, capture);
        self.uncommitted += 1;
    }

    fn start_of<'a>(&self, long_line: &'a [u8]) -> &'a [u8] {
        &long_line[..KEPT_BYTES.min(self.max_bytes)]
    }

    fn count_leading_nuls(&self, bytes: &[u8]) -> usize {
        self.text.units(bytes).take_while(|&unit| unit == 0).count() * self.text.width
    }
}

#[inline]
fn send(message: Message<'_>, attributes: &AttributeWriter, place: Place, to: &mut impl Output) {
    let mut message = message.with_attributes(attributes.attributes());
    message.uncertain = place == Place::Unknown;
    to.push(message);
}

//! Cuts input into lines, and captures each as a message.
//!
//! A line ends at LF or CR; the empty line within a CRLF is skipped like any other. What is known to
//! be only a part of a line is captured with a fault, so it goes to quarantine.

use std::borrow::Cow;

use memchr::{memchr2, memchr3, memmem, memrchr3};
use serde::{Deserialize, Serialize};
use thadam_plugin::attribute::{Attribute, AttributeWriter};
use thadam_plugin::dataset::BOM;
use thadam_plugin::message::Message;
use thadam_plugin::{Capture, Monitor};

/// How much of a line that is too long is kept in quarantine.
const KEPT_BYTES: usize = 1024;

/// So many NULs are a hole in the file, left by a power cut or a truncation. UTF-16 has fewer.
const HOLE: [u8; 4] = [0; 4];

const UTF16_BOMS: [&[u8]; 2] = [b"\xff\xfe", b"\xfe\xff"];

const UTF16: &str =
    "the input looks like UTF-16, and is read as UTF-8: convert it, as with `iconv -f UTF-16`";
const HAS_NULS: &str = "the line has NUL bytes in it; if the input is UTF-16, convert it to UTF-8";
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

impl Place {
    /// The place that follows these bytes, all of which were captured.
    pub fn after(captured: &[u8]) -> Self {
        let line = &captured[memrchr3(b'\n', b'\r', 0, captured).map_or(0, |end| end + 1)..];
        if is_blank(without_bom(line)) { Self::LineStart } else { Self::InBrokenLine }
    }
}

#[derive(Clone)]
pub struct Lines {
    topic: String,
    attributes: AttributeWriter,
    max_bytes: usize,
    monitor: Monitor,
    pub place: Place,
    is_utf16: bool,
    uncommitted: u64,
    /// Counted at the commit, since a file's uncommitted lines are read again.
    cut_short: u64,
}

impl Lines {
    pub fn new(topic: String, file_name: Option<&str>, max_bytes: usize, monitor: Monitor) -> Self {
        let mut attributes = AttributeWriter::default();
        if let Some(name) = file_name {
            attributes.push(Attribute::File(name));
        }
        Self {
            topic,
            attributes,
            max_bytes,
            monitor,
            place: Place::LineStart,
            is_utf16: false,
            uncommitted: 0,
            cut_short: 0,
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

    /// Looks at the first bytes of the whole input. A piece of UTF-16 can pass for UTF-8.
    pub fn check_encoding(&mut self, head: &[u8]) {
        self.is_utf16 = UTF16_BOMS.iter().any(|bom| head.starts_with(bom));
    }

    /// Captures lines from the start of `input` until `capture` is full, and returns how many bytes
    /// it is done with. Half a line is left, unless the input has `ended`.
    pub fn capture(&mut self, input: &[u8], ended: bool, capture: &mut Capture) -> usize {
        let mut rest = input;
        while !rest.is_empty() && !capture.is_full() {
            let found = memchr3(b'\n', b'\r', 0, rest);
            let has_nul = found.is_some_and(|at| rest[at] == 0);
            let end = if has_nul { find_end(rest) } else { found };
            let is_open = end.is_none() && !ended;
            if is_open && self.place != Place::InLongLine && rest.len() <= self.most_to_hold() {
                break;
            }
            let line = &rest[..end.unwrap_or(rest.len())];
            if has_nul && let skipped @ 1.. = self.skip_nuls(line, capture) {
                rest = &rest[skipped..];
                continue;
            }
            self.capture_line(line, has_nul, capture);
            self.place = match end {
                Some(_) => Place::LineStart,
                None if ended => Place::after(line),
                None => Place::InLongLine,
            };
            rest = end.map_or(&[], |end| &rest[end + 1..]);
        }
        input.len() - rest.len()
    }

    /// Captures, for quarantine, the start of a line whose end will not be read.
    pub fn capture_half(&mut self, half: &[u8], capture: &mut Capture) {
        let half = &half[count_leading_nuls(half)..];
        let half = &half[..half.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
        if self.place == Place::InLongLine || is_blank(without_bom(half)) {
            return;
        }
        let kept = if half.len() > self.max_bytes { self.start_of(half) } else { half };
        self.cut_short += 1;
        self.push(kept, Some(END_MISSING), capture);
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

    fn committed(&mut self) {
        self.uncommitted = 0;
        if self.cut_short > 0 {
            self.monitor.count_loss("cut_short", std::mem::take(&mut self.cut_short));
        }
    }

    /// Returns how many bytes come before the line itself: leading NULs, or all up to its last hole.
    #[cold]
    fn skip_nuls(&mut self, line: &[u8], capture: &mut Capture) -> usize {
        let Some(hole) = memmem::rfind(line, &HOLE) else { return count_leading_nuls(line) };
        self.capture_half(&line[..hole], capture);
        if self.place != Place::Unknown {
            self.place = Place::LineStart;
        }
        hole + HOLE.len()
    }

    #[inline]
    fn capture_line(&mut self, line: &[u8], has_nul: bool, capture: &mut Capture) {
        // Files that were joined with `cat` have a BOM in the middle.
        let mut line = without_bom(line);
        let fault: Option<Cow<'_, str>> = if self.place == Place::InLongLine {
            return;
        } else if line.len() > self.max_bytes {
            line = self.start_of(line);
            self.cut_short += 1;
            let most = self.max_bytes;
            let fault = format!(
                "the line is longer than `max_line_bytes` ({most}), so only its start was kept"
            );
            Some(fault.into())
        } else if is_blank(line) {
            return;
        } else if self.is_utf16 {
            Some(UTF16.into())
        } else if has_nul {
            Some(HAS_NULS.into())
        } else if self.place == Place::InBrokenLine {
            Some(START_MISSING.into())
        } else {
            None
        };
        self.push(line, fault.as_deref(), capture);
    }

    #[inline]
    fn push(&mut self, payload: &[u8], fault: Option<&str>, capture: &mut Capture) {
        let mut message =
            Message::new(&self.topic, payload).with_attributes(self.attributes.attributes());
        message.fault = fault;
        message.uncertain = self.place == Place::Unknown;
        capture.push(message);
        self.uncommitted += 1;
    }

    fn start_of<'a>(&self, long_line: &'a [u8]) -> &'a [u8] {
        &long_line[..KEPT_BYTES.min(self.max_bytes)]
    }
}

/// Where the first line ends.
pub fn find_end(input: &[u8]) -> Option<usize> {
    memchr2(b'\n', b'\r', input)
}

pub fn is_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

pub fn is_blank(line: &[u8]) -> bool {
    line.trim_ascii_start().is_empty()
}

fn without_bom(line: &[u8]) -> &[u8] {
    line.strip_prefix(BOM).unwrap_or(line)
}

fn count_leading_nuls(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|&&byte| byte == 0).count()
}

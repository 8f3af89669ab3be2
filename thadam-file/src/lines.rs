//! Cuts input into lines, and captures each as a message.

use thadam_plugin::Capture;
use thadam_plugin::dataset::BOM;
use thadam_plugin::message::Message;

/// How much of a line that is too long is kept in quarantine.
const KEPT_BYTES: usize = 1024;

pub struct Lines {
    pub topic: String,
    pub max_bytes: usize,
}

impl Lines {
    /// With more bytes than this and no end in them, a line is too long.
    pub fn most_to_hold(&self) -> usize {
        self.max_bytes + BOM.len() + "\r".len()
    }

    /// Captures lines from the start of `input` until `capture` is full, and returns how many bytes
    /// it is done with. Half a line is left, unless the input has `ended`. `skipping` says that the
    /// input starts within a line that was too long.
    pub fn capture(
        &self,
        input: &[u8],
        ended: bool,
        skipping: &mut bool,
        capture: &mut Capture,
    ) -> usize {
        let mut rest = input;
        while !rest.is_empty() && !capture.is_full() {
            let end = memchr::memchr(b'\n', rest);
            if end.is_none() && !ended && !*skipping && rest.len() <= self.most_to_hold() {
                break;
            }
            if !*skipping {
                self.push(&rest[..end.unwrap_or(rest.len())], capture);
            }
            *skipping = end.is_none() && !ended;
            rest = end.map_or(&[], |end| &rest[end + 1..]);
        }
        input.len() - rest.len()
    }

    fn push(&self, line: &[u8], capture: &mut Capture) {
        // Files that were joined with `cat` have a BOM in the middle.
        let line = line.strip_prefix(BOM).unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if line.len() > self.max_bytes {
            let fault = format!(
                "the line is longer than `max_line_bytes` ({}), so only its start was kept",
                self.max_bytes
            );
            let start = Message::new(&self.topic, &line[..KEPT_BYTES.min(self.max_bytes)]);
            capture.push(start.with_fault(&fault));
        } else if !line.trim_ascii_start().is_empty() {
            capture.push(Message::new(&self.topic, line));
        }
    }
}

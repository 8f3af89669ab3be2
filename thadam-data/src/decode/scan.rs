//! Scans a message or an element for one dataset.

use super::filter::{self, NoEvent};
use crate::dataset::{Dataset, Filter};
use crate::expr::Scope;
use crate::json::embedded::{self, NotJson};
use crate::json::paths::{MESSAGE, Node};
use crate::json::scanner::{BOM, Scanner, is_space};
use crate::json::syntax::{Expected, SyntaxError};
use crate::json::value::Value;
use crate::level::LevelValues;
use crate::message::Message;

/// One message on its way through one dataset.
pub(super) struct Scan<'a> {
    pub dataset: &'a Dataset,
    pub scanner: &'a mut Scanner,
    /// The payload, as JSON.
    pub json: &'a [u8],
    /// Empty, or a copy of `json` with more text after it.
    pub extended: &'a mut Vec<u8>,
    /// Gets what passes through of the value at the dataset's root.
    pub record: &'a mut Vec<u8>,
}

impl Scan<'_> {
    /// What the scanner's values are placed in.
    #[inline]
    pub fn text(&self) -> &[u8] {
        embedded::text(self.json, self.extended)
    }

    /// Scans the whole, which must be one JSON value, and applies `match.where`. That comes before
    /// any fault of the payload that it does not depend on, such as why it is `unfit` for its format.
    #[inline]
    pub fn message(&mut self, message: &Message<'_>, unfit: Option<String>) -> Result<(), NoEvent> {
        self.extended.clear();
        let scanned = match unfit {
            Some(reason) => Err(NotJson { node: MESSAGE, reason }),
            None if self.dataset.has_records() => self.whole(),
            None => Ok(()),
        };
        let Some(expression) = &self.dataset.message_filter else {
            return scanned.map_err(|fault| fault.reason.into());
        };
        let unreadable =
            scanned.as_ref().err().map(|it| &self.dataset.paths[it.node].descendants[..]);
        let mut scope = Scope {
            message,
            json: embedded::text(self.json, self.extended),
            levels: &LevelValues::default(),
            record: b"",
            unreadable: unreadable.unwrap_or_default(),
            scanner: self.scanner,
        };
        match (filter::apply(Filter::Message, expression, &mut scope), scanned) {
            (Ok(()) | Err(NoEvent::Failed(_)), Err(fault)) => Err(fault.reason.into()),
            (applied, _) => applied,
        }
    }

    #[inline]
    fn whole(&mut self) -> Result<(), NotJson> {
        let (json, fault) = (self.json, |reason| NotJson { node: MESSAGE, reason });
        if json.is_empty() {
            let reason =
                "the payload is empty; to leave it out, set `match.where` to `_payload != ''`";
            return Err(fault(reason.to_owned()));
        }
        self.scanner.start(json.len());
        let start = if json.starts_with(BOM) { BOM.len() } else { 0 };
        let end = self.value(MESSAGE, start).map_err(fault)?.end;
        if let Some(junk) = json[end..].iter().position(|&byte| byte != 0 && !is_space(byte)) {
            return Err(fault(
                SyntaxError { at: end + junk, expected: Expected::End }.reason(json),
            ));
        }
        self.open_strings(MESSAGE)
    }

    /// Scans the value at `start` as that of `node`.
    #[inline]
    pub fn value(&mut self, node: Node, start: usize) -> Result<Value, String> {
        let (json, paths) = (embedded::text(self.json, self.extended), &self.dataset.paths);
        self.record.clear();
        let scanned = if node == self.dataset.root && self.dataset.record.is_none() {
            self.scanner.copy(paths, node, json, start, self.record)
        } else {
            self.scanner.scan(paths, node, json, start)
        };
        scanned.map_err(|error| error.reason(json))
    }

    /// Follows the pointers that lead into strings, in the value that was just scanned at `node`.
    #[inline]
    pub fn open_strings(&mut self, node: Node) -> Result<(), NotJson> {
        if !embedded::is_any(self.scanner, &self.dataset.paths, node) {
            return Ok(());
        }
        embedded::open(self.scanner, &self.dataset.paths, node, self.json, self.extended)
    }
}

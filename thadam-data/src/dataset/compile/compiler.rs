//! What the parts of a compilation share: the pointers so far, and the mistakes.

use jiff::tz::TimeZone;

use crate::dataset::compiled::Mistake;
use crate::dataset::config::{Decode, Unit};
use crate::dataset::time::TimeFormat;
use crate::json::paths::{MESSAGE, Node, Paths, Pointer};
use crate::json::scanner::Scanner;

/// Goes on after a mistake, with a stand-in, so that all are found at once.
pub(super) struct Compiler {
    pub paths: Paths,
    /// What an event is made of: the message, or an element of it.
    pub root: Node,
    /// What `^` reads.
    pub repeated: Vec<Node>,
    pub decode: Decode,
    pub mistakes: Vec<Mistake>,
    /// For reading defaults.
    pub scanner: Scanner,
}

impl Compiler {
    pub fn new(decode: Decode, explodes: bool) -> Self {
        let mut paths = Paths::new();
        let root = if explodes { paths.add_root() } else { MESSAGE };
        let scanner = Scanner::new(&paths);
        Self { paths, root, repeated: Vec::new(), decode, mistakes: Vec::new(), scanner }
    }

    pub fn mistake(&mut self, key: impl Into<String>, message: impl Into<String>) {
        self.mistakes.push(Mistake { key: key.into(), message: message.into() });
    }

    pub fn has_no_records(&self) -> bool {
        matches!(self.decode, Decode::Raw | Decode::ObjectRef)
    }

    pub fn pointer(&mut self, key: &str, start: Node, text: &str) -> Pointer {
        self.try_pointer(start, text).unwrap_or_else(|message| {
            self.mistake(key, message);
            Pointer::default()
        })
    }

    pub fn try_pointer(&mut self, start: Node, text: &str) -> Result<Pointer, String> {
        let node = match text.strip_prefix('^') {
            None => self.paths.add_pointer(start, text)?,
            Some(_) if self.root == MESSAGE || !self.paths.is_within(start, self.root) => {
                return Err("`^` leads from an exploded element to its message, so it needs \
                            `explode`, and cannot stand in its `path` or within a list"
                    .to_owned());
            }
            Some(pointer) => self
                .paths
                .add_pointer(MESSAGE, pointer)
                .inspect(|&node| self.repeated.push(node))?,
        };
        Ok(Pointer { node, text: text.to_owned() })
    }

    pub fn time_format(&mut self, key: &str, unit: Unit, zone: Option<&str>) -> TimeFormat {
        let key = format!("{key}.timezone");
        if zone.is_some() && unit != Unit::Rfc3339 {
            self.mistake(&key, "`timezone` is for `unit: rfc3339`: numbers count from 1970 in UTC");
        }
        let zone = zone.and_then(|name| {
            let message = format!(
                "unknown time zone `{name}`; use an IANA name such as Europe/Berlin, and check \
                 that the tzdata package is installed"
            );
            TimeZone::get(name).inspect_err(|_| self.mistake(&key, message)).ok()
        });
        TimeFormat { unit, zone }
    }
}

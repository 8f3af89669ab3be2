//! What `decode: envelope` keeps of the event that another Thadam sent.

use crate::dataset::compiled::BUILT_IN;
use crate::id::EventId;
use crate::json::paths::Node;
use crate::json::scanner::Scanner;
use crate::json::value::Kind;
use crate::quality::Quality;
use crate::time::Time;

#[derive(Clone, Copy)]
pub(super) struct Kept {
    pub id: EventId,
    pub ingest_time: Time,
    pub time: Option<Time>,
    pub quality: Quality,
}

impl Kept {
    /// `nodes` are those of the built-in members, in their order.
    #[inline(never)]
    pub fn read(nodes: &[Node; 4], json: &[u8], scanner: &mut Scanner) -> Result<Self, String> {
        let has_time = scanner.found[nodes[2]].kind != Kind::Null;
        let mut members = Members { nodes, json, scanner };
        let id = |text: &str| const_hex::decode_to_array(text).ok().map(u128::from_be_bytes);
        Ok(Self {
            id: EventId(members.read(0, "is not 32 hex digits", id)?),
            ingest_time: members.read(1, "is not a time", Time::parse)?,
            time: has_time.then(|| members.read(2, "is not a time", Time::parse)).transpose()?,
            quality: members.read(3, "is not good, uncertain or bad", Quality::from_name)?,
        })
    }
}

struct Members<'a> {
    nodes: &'a [Node; 4],
    json: &'a [u8],
    scanner: &'a mut Scanner,
}

impl Members<'_> {
    fn read<T>(
        &mut self,
        index: usize,
        problem: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, String> {
        let (name, value) = (BUILT_IN[index], self.scanner.found[self.nodes[index]]);
        if value.kind == Kind::Missing {
            return Err(format!(
                "it has no `{name}`, so it is not an envelope; have its sender use `payload: \
                 json`, or set `decode` to json or json_lines"
            ));
        }
        parse(value.text(self.json, &mut self.scanner.buffer))
            .ok_or_else(|| format!("`{name}` {}", value.describe(self.json, problem)))
    }
}

//! Writes as JSON a binary format of scalars, arrays and maps.
//!
//! A declared length is only ever counted down, so a false one costs nothing: the payload ends.

use crate::dataset::size::SizeLimit;
use crate::json::paths::MAX_DEPTH;

pub(super) const CUT_SHORT: &str = "it is cut short";

/// What a format finds next.
pub(super) enum Item {
    /// It has been written.
    Scalar,
    /// With its length, unless an `End` follows its last item.
    Array(Option<u64>),
    Map(Option<u64>),
    End,
}

pub(super) trait Items {
    const NAME: &str;

    /// Reads one item, and appends it to `json` if it is a scalar.
    fn next(&mut self, json: &mut Vec<u8>) -> Result<Item, &'static str>;

    /// How many bytes have yet to be read.
    fn unread(&self) -> usize;
}

/// Appends the one value that `items` holds.
pub(super) fn write_json<I: Items>(mut items: I, json: &mut Vec<u8>) -> Result<(), String> {
    let bytes = items.unread();
    let mut writer = Writer { items: &mut items, json, limit: SizeLimit::for_payload(bytes) };
    let problem = match writer.value(0) {
        Ok(()) if items.unread() == 0 => return Ok(()),
        Ok(()) => "more follows its value".to_owned(),
        Err(problem) => problem,
    };
    let at = bytes - items.unread();
    Err(format!("the payload cannot be read as {}: {problem}, at byte {at}", I::NAME))
}

struct Writer<'a, I> {
    items: &'a mut I,
    json: &'a mut Vec<u8>,
    limit: SizeLimit,
}

impl<I: Items> Writer<'_, I> {
    #[inline]
    fn value(&mut self, depth: usize) -> Result<(), String> {
        let item = self.items.next(self.json)?;
        self.rest_of(item, depth)
    }

    #[inline]
    fn rest_of(&mut self, item: Item, depth: usize) -> Result<(), String> {
        match item {
            Item::Scalar => Ok(()),
            Item::End => Err("an end stands where a value should".to_owned()),
            _ if depth == MAX_DEPTH => {
                Err(format!("it nests deeper than the limit of {MAX_DEPTH} levels"))
            }
            Item::Array(length) => self.container(length, *b"[]", depth + 1),
            Item::Map(length) => self.container(length, *b"{}", depth + 1),
        }
    }

    fn container(
        &mut self,
        length: Option<u64>,
        [open, close]: [u8; 2],
        depth: usize,
    ) -> Result<(), String> {
        self.json.push(open);
        for _ in 0..length.unwrap_or(u64::MAX) {
            let start = self.json.len();
            match self.items.next(self.json)? {
                Item::End if length.is_none() => break,
                item if open == b'[' => self.rest_of(item, depth)?,
                Item::Scalar => {
                    if self.json[start] != b'"' {
                        self.json.insert(start, b'"');
                        self.json.push(b'"');
                    }
                    self.json.push(b':');
                    self.value(depth)?;
                }
                _ => return Err("a map's key is not text or a number".to_owned()),
            }
            self.json.push(b',');
            self.limit.check(self.json.len()).map_err(|problem| format!("its JSON {problem}"))?;
        }
        self.json.pop_if(|last| *last == b',');
        self.json.push(close);
        Ok(())
    }
}

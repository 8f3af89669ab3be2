//! A segment's name, and the header that its file starts with.

use std::fmt;

use crate::format::{ENVELOPE_BYTES, Fields};
use crate::{Dir, Error, Magic, Result};

/// The subdirectory of the data directory that holds the segments.
pub const DIRECTORY: &str = "wal";

const MAGIC: Magic = Magic::new(*b"THDWAL", 1);

pub const HEADER_BYTES: u64 = ENVELOPE_BYTES as u64 + 16;

/// Numbers stay below this, so that adding a count or a size to one cannot overflow.
pub const MAX_NUMBER: u64 = 1 << 62;

/// All that is needed to read a segment's frames, so that they outlive damage to its header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    /// The number of its first message.
    pub first: u64,
    /// Random for a log's first segment, then one more for each. It salts the frames' checksums.
    pub id: u64,
}

impl Name {
    pub fn parse(text: &str) -> Option<Name> {
        let (first, id) = text.strip_suffix(".seg")?.split_once('-')?;
        let name = Name { first: first.parse().ok()?, id: u64::from_str_radix(id, 16).ok()? };
        (name.first.max(name.id) < MAX_NUMBER && name.to_string() == text).then_some(name)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:020}-{:016x}.seg", self.first, self.id)
    }
}

#[derive(Clone, Copy)]
pub struct Segment {
    pub name: Name,
    /// How much of the file is synced.
    pub bytes: u64,
    /// The latest time among its frames, if that is known without reading them.
    pub latest: Option<u64>,
    pub header_damaged: bool,
}

/// A header records the latest time in the segment before it, which is complete by then.
pub fn header(previous: Option<&Segment>) -> Vec<u8> {
    let known = previous.and_then(|segment| Some([segment.name.id, segment.latest?]));
    MAGIC.wrap(known.unwrap_or([u64::MAX; 2]).map(u64::to_le_bytes).as_flattened())
}

/// Returns the id of an earlier segment, and its latest time. An empty file has no header yet.
fn read_header(dir: &Dir, name: Name) -> Result<Option<(u64, u64)>> {
    let name = name.to_string();
    let bytes = dir.read(&name, HEADER_BYTES as usize)?.unwrap_or_default();
    if bytes.is_empty() {
        return Ok(None);
    }
    let mut fields = Fields(MAGIC.open(&bytes, &dir.path().join(name))?);
    Ok(fields.u64().zip(fields.u64()))
}

/// The segments in `dir`, oldest first. Refuses them all if one is of an unknown version.
pub fn list(dir: &Dir) -> Result<Vec<Segment>> {
    let mut segments: Vec<Segment> = Vec::new();
    for (name, bytes) in dir.list()? {
        let Some(name) = Name::parse(&name) else { continue };
        let header = read_header(dir, name);
        let header_damaged = header.is_err();
        match (header, segments.last_mut()) {
            (Err(error @ Error::UnknownVersion { .. }), _) => return Err(error),
            (Ok(Some((id, latest))), Some(previous)) if id == previous.name.id => {
                previous.latest = Some(latest);
            }
            _ => {}
        }
        segments.push(Segment { name, bytes, latest: None, header_damaged });
    }
    Ok(segments)
}

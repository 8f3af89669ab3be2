//! A segment's name, and the header that its file starts with.

use std::fmt;

use crate::dir::Dir;
use crate::error::{Error, Result};
use crate::format::{ENVELOPE_BYTES, Fields, Magic};

/// The subdirectory of the data directory that holds the segments.
pub const DIRECTORY: &str = "wal";

const MAGIC: Magic = Magic::new(*b"THDWAL", 2);

pub const HEADER_BYTES: u64 = ENVELOPE_BYTES as u64 + 16;

/// Numbers stay below this, so that adding a count or a size to one cannot overflow.
pub const MAX_NUMBER: u64 = 1 << 62;

/// The numbers that are set aside for a last segment that could not be read at a start, since
/// nothing said where it ended. No segment can hold as many, and those that it did not use are no loss.
pub const SET_ASIDE: u64 = 1 << 32;

/// How often the log is looked at, if its files keep changing.
const LOOKS: usize = 8;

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
    /// The disk would not tell its size, so `bytes` says nothing.
    pub size_unknown: bool,
    /// What [`count_small`](crate::frame::count_small) makes of its frames, if this run saw them.
    pub small_bytes: u64,
    /// It is not tried again in this run.
    pub merge_failed: bool,
}

impl Segment {
    pub fn new(name: Name, bytes: u64) -> Segment {
        Segment {
            name,
            bytes,
            latest: None,
            header_damaged: false,
            size_unknown: false,
            small_bytes: 0,
            merge_failed: false,
        }
    }

    /// The same, with its size asked for again if that was not known.
    pub fn measured(self, dir: &Dir) -> Result<Segment> {
        if !self.size_unknown {
            return Ok(self);
        }
        Ok(Segment { bytes: dir.size(&self.name.to_string())?.unwrap_or(0), ..self })
    }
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

/// Calls `look` with the names in `dir`, and again if they have changed by the time it returns. A
/// segment that a running pipeline replaces meanwhile would look like a hole in the log.
pub fn with_names<T>(dir: &Dir, mut look: impl FnMut(&[String]) -> Result<T>) -> Result<T> {
    let mut names = dir.names()?;
    for _ in 1..LOOKS {
        let seen = look(&names)?;
        if std::mem::replace(&mut names, dir.names()?) == names {
            return Ok(seen);
        }
    }
    look(&names)
}

/// The segments among the sorted `names` in `dir`. Refuses them all if one is of an unknown version.
pub fn list(dir: &Dir, names: &[String]) -> Result<Vec<Segment>> {
    let mut segments: Vec<Segment> = Vec::new();
    for file in names {
        let Some(name) = Name::parse(file) else { continue };
        let segment = match dir.size(file) {
            Ok(Some(bytes)) => Segment::new(name, bytes),
            Ok(None) => continue,
            Err(error) if error.is_media_error() => {
                Segment { size_unknown: true, ..Segment::new(name, 0) }
            }
            Err(error) => return Err(error),
        };
        let header = read_header(dir, name);
        let header_damaged = matches!(header, Err(Error::Damaged { .. }));
        match (header, segments.last_mut()) {
            (Err(error @ Error::UnknownVersion { .. }), _) => return Err(error),
            (Ok(Some((id, latest))), Some(previous)) if id == previous.name.id => {
                previous.latest = Some(latest);
            }
            _ => {}
        }
        segments.push(Segment { header_damaged, ..segment });
    }
    Ok(segments)
}

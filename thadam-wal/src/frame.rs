//! The header of a frame.

use std::ops::Range;

use crate::format::{Fields, checksum};
use crate::segment::{MAX_NUMBER, Name};

pub const HEADER_BYTES: u64 = 36;

/// Frames up to this size gain much from being merged.
pub const SMALL_BYTES: u64 = 1 << 10;

/// Updates a count of the bytes in small frames for one more frame. A large one counts against
/// them, since a merge copies it for no gain.
pub fn count_small(small_bytes: u64, frame_bytes: u64) -> u64 {
    match frame_bytes {
        ..=SMALL_BYTES => small_bytes + frame_bytes,
        _ => small_bytes.saturating_sub(frame_bytes),
    }
}

/// Where a frame lies. It salts both checksums, so a frame is valid nowhere else: not as a stale
/// block of a removed file, and not inside a payload.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FrameLocation {
    pub segment: Name,
    pub offset: u64,
}

impl FrameLocation {
    pub fn checksum(self, bytes: &[u8]) -> u32 {
        checksum([self.segment.id, self.offset].map(u64::to_le_bytes).as_flattened(), bytes)
    }
}

#[derive(Clone, Copy)]
pub struct Header {
    pub body_checksum: u32,
    /// The size of the compressed body.
    pub body_bytes: u32,
    pub count: u32,
    /// How much of the file had been synced when the frame was written.
    pub synced: u32,
    pub first: u64,
    pub time: u64,
}

impl Header {
    pub fn messages(&self) -> Range<u64> {
        self.first..self.first + u64::from(self.count)
    }

    pub fn frame_bytes(&self) -> u64 {
        HEADER_BYTES + u64::from(self.body_bytes)
    }

    /// True of every frame that a merge or a compaction wrote, and of a segment's first commit.
    pub fn may_be_copy(&self) -> bool {
        self.synced == 0
    }

    /// Appends a frame of the compressed body `packed`, to lie at `location`.
    pub fn put_frame(
        location: FrameLocation,
        packed: &[u8],
        messages: Range<u64>,
        time: u64,
        synced: u64,
        into: &mut Vec<u8>,
    ) {
        let header = Header {
            body_checksum: location.checksum(packed),
            body_bytes: packed.len() as u32,
            count: (messages.end - messages.start) as u32,
            synced: synced as u32,
            first: messages.start,
            time,
        };
        header.encode(location, into);
        into.extend_from_slice(packed);
    }

    fn encode(&self, location: FrameLocation, into: &mut Vec<u8>) {
        let start = into.len();
        let short = [self.body_checksum, self.body_bytes, self.count, self.synced];
        into.extend_from_slice(short.map(u32::to_le_bytes).as_flattened());
        into.extend_from_slice([self.first, self.time].map(u64::to_le_bytes).as_flattened());
        let sum = location.checksum(&into[start..]);
        into.extend_from_slice(&sum.to_le_bytes());
    }

    /// Reads the header that `bytes` start with, if it was written at `location`.
    pub fn decode(bytes: &[u8], location: FrameLocation) -> Option<Header> {
        let mut fields = Fields(bytes);
        let header = Header {
            body_checksum: fields.u32()?,
            body_bytes: fields.u32()?,
            count: fields.u32().filter(|&count| count > 0)?,
            // Cheap tests come before the checksum, since a search tries every offset.
            synced: fields.u32().filter(|&synced| u64::from(synced) <= location.offset)?,
            first: fields.u64().filter(|&first| first < MAX_NUMBER)?,
            time: fields.u64()?,
        };
        let covered = &bytes[..bytes.len() - fields.0.len()];
        (fields.u32()? == location.checksum(covered)).then_some(header)
    }
}

//! What every kind of file shares: its first bytes, its checksums, its compression and its times.

use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use zstd::zstd_safe::{self, CCtx, DCtx};

use crate::error::{Error, Result};

/// The most that one frame, or one stored file, holds before compression.
pub const MAX_BODY_BYTES: usize = 512 << 20;

/// What the first bytes of a file say it is. Each kind of file has its own version.
#[derive(Clone, Copy)]
pub struct Magic {
    name: [u8; 6],
    version: u16,
}

/// The magic number, the version and the checksum.
pub const ENVELOPE_BYTES: usize = 12;

impl Magic {
    /// Files are written in `version`, and read in it or any before it.
    pub const fn new(name: [u8; 6], version: u16) -> Magic {
        Magic { name, version }
    }

    /// Puts the magic number, the version and a checksum before `content`.
    pub(crate) fn wrap(self, content: &[u8]) -> Vec<u8> {
        let sum = checksum(&self.name, content);
        [&self.name[..], &self.version.to_le_bytes(), &sum.to_le_bytes(), content].concat()
    }

    /// Checks what `wrap` made, and returns its content.
    pub(crate) fn open<'a>(self, bytes: &'a [u8], path: &Path) -> Result<&'a [u8]> {
        let damaged = || Error::Damaged { path: path.into() };
        let mut fields = Fields(bytes.strip_prefix(&self.name).ok_or_else(damaged)?);
        let version = fields.array().map(u16::from_le_bytes).ok_or_else(damaged)?;
        if !(1..=self.version).contains(&version) {
            return Err(Error::UnknownVersion { path: path.into(), version });
        }
        match fields.u32() {
            Some(sum) if sum == checksum(&self.name, fields.0) => Ok(fields.0),
            _ => Err(damaged()),
        }
    }
}

/// The CRC-32 of `salt` followed by `bytes`.
pub fn checksum(salt: &[u8], bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(salt);
    hasher.update(bytes);
    hasher.finalize()
}

/// Takes little-endian numbers off the front of a slice.
pub struct Fields<'a>(pub &'a [u8]);

impl Fields<'_> {
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*array)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }
}

#[derive(Default)]
pub struct Packer(CCtx<'static>);

impl Packer {
    /// Replaces `packed` with `body`, compressed.
    pub fn pack(&mut self, body: &[u8], packed: &mut Vec<u8>) -> Result<()> {
        let too_large = Error::TooLarge { bytes: body.len(), limit: MAX_BODY_BYTES };
        if body.len() > MAX_BODY_BYTES {
            return Err(too_large);
        }
        packed.clear();
        packed.reserve(zstd_safe::compress_bound(body.len()));
        // With room for the worst case, zstd fails only for lack of memory.
        self.0.compress(packed, body, 1).map(drop).or(Err(too_large))
    }
}

/// Makes its context at the first use, which a reader that keeps up never reaches.
#[derive(Default)]
pub struct Unpacker(Option<DCtx<'static>>);

impl Unpacker {
    /// Appends what `packed` holds to `into`, or returns false if `Packer` did not make it.
    pub fn unpack(&mut self, packed: &[u8], into: &mut Vec<u8>) -> bool {
        let Some(size) = unpacked_size(packed) else { return false };
        into.reserve(size);
        let start = into.len() as u64;
        let mut end = io::Cursor::new(into);
        end.set_position(start);
        self.0.get_or_insert_default().decompress(&mut end, packed).is_ok()
    }
}

/// The size of what `packed` holds, unless [`Packer`] cannot have made it.
pub fn unpacked_size(packed: &[u8]) -> Option<usize> {
    let size = zstd_safe::get_frame_content_size(packed).ok()??;
    (size <= MAX_BODY_BYTES as u64).then_some(size as usize)
}

/// Nanoseconds since 1970, as near as 64 bits come.
pub fn nanoseconds(time: SystemTime) -> u64 {
    let elapsed = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    u64::try_from(elapsed.as_nanos()).unwrap_or(u64::MAX)
}

pub fn system_time(nanoseconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(nanoseconds)
}

/// Empties a reused buffer, and gives back what a rare huge message made it take.
pub fn recycle(buffer: &mut Vec<u8>) {
    buffer.clear();
    if buffer.capacity() > 2 << 20 {
        *buffer = Vec::new();
    }
}

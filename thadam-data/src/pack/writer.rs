//! Fills one pack after another, compressing as it goes.
//!
//! Items gather for as long as they would fit even if they did not compress at all. Then they are
//! compressed, which shows how much room is really left. An item that may not fit is tried alone,
//! so at most one for each pack is compressed twice.

use std::io;

use super::config::{PackConfig, PackFormat};
use crate::buffer::free_if_large;
use crate::compression::{Compressor, MAX_INFLATED_BYTES};

/// How much is held uncompressed. It is one block of zstd.
const PIECE_BYTES: usize = 128 << 10;

/// Lays out and compresses items, each of which is JSON on one line.
pub struct PackWriter {
    format: PackFormat,
    max_bytes: usize,
    compressor: Compressor,
    /// What has yet to be compressed.
    piece: Vec<u8>,
    pack: Vec<u8>,
    /// The size of the whole pack without compression.
    plain_bytes: usize,
}

impl PackWriter {
    /// The largest item that a pack can hold.
    pub const MAX_ITEM_BYTES: usize = MAX_INFLATED_BYTES - "[]".len();

    /// Fails only for want of memory, as do its other methods.
    pub fn new(config: &PackConfig) -> io::Result<Self> {
        Ok(Self {
            format: config.format,
            max_bytes: usize::try_from(config.max_bytes.0).unwrap_or(usize::MAX),
            compressor: Compressor::new(config.compression)?,
            piece: Vec::new(),
            pack: Vec::new(),
            plain_bytes: 0,
        })
    }

    /// Adds `item`, as it always does to an empty pack. After `false`, the pack must be finished.
    #[inline]
    pub fn push(&mut self, item: &[u8]) -> io::Result<bool> {
        let bytes = item.len() + 1;
        if self.plain_bytes == 0 || (self.piece.len() + bytes <= PIECE_BYTES && self.fits(bytes)) {
            self.add(item);
            return Ok(true);
        }
        self.compress(usize::MAX)?;
        if self.fits(bytes) {
            self.add(item);
            return Ok(true);
        }
        // Items that are tried alone compress less well, so the last sixteenth is not worth it.
        let is_full = self.pack.len() >= self.max_bytes - self.max_bytes / 16;
        if is_full || !self.may_inflate_by(bytes) {
            return Ok(false);
        }
        self.add(item);
        self.compress(self.max_bytes.saturating_sub(self.closing_bytes()))
    }

    /// Gives the pack, which must have an item, and starts the next.
    pub fn finish(&mut self) -> io::Result<Vec<u8>> {
        self.compress(usize::MAX)?;
        self.compressor.finish(self.closing(), &mut self.pack)?;
        self.plain_bytes = 0;
        free_if_large(&mut self.piece);
        // A sink may hold many packs until they are acknowledged.
        self.pack.shrink_to_fit();
        Ok(std::mem::take(&mut self.pack))
    }

    #[inline]
    fn add(&mut self, item: &[u8]) {
        if self.format == PackFormat::Array {
            self.piece.push(if self.plain_bytes == 0 { b'[' } else { b',' });
        }
        self.piece.extend_from_slice(item);
        if self.format == PackFormat::Lines {
            self.piece.push(b'\n');
        }
        self.plain_bytes += item.len() + 1;
    }

    /// Whether so many more bytes fit, however badly they compress.
    #[inline]
    fn fits(&self, bytes: usize) -> bool {
        let most = self.compressor.most_for(self.piece.len() + bytes) + self.closing_bytes();
        self.pack.len() + most <= self.max_bytes && self.may_inflate_by(bytes)
    }

    #[inline]
    fn may_inflate_by(&self, bytes: usize) -> bool {
        self.plain_bytes + bytes + self.closing_bytes() <= MAX_INFLATED_BYTES
    }

    #[inline]
    fn closing(&self) -> Option<u8> {
        (self.format == PackFormat::Array).then_some(b']')
    }

    #[inline]
    fn closing_bytes(&self) -> usize {
        self.closing().as_slice().len()
    }

    /// Whether the piece was within `limit`. If not, it is dropped.
    fn compress(&mut self, limit: usize) -> io::Result<bool> {
        let fits =
            self.piece.is_empty() || self.compressor.append(&self.piece, &mut self.pack, limit)?;
        self.piece.clear();
        Ok(fits)
    }
}

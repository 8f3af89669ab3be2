//! gzip and zstd, in both directions, each within a limit.

use std::io::{self, Read};

use flate2::bufread::MultiGzDecoder;
use flate2::{Compress, Crc, FlushCompress};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zstd::stream::raw::{CParameter, Encoder, InBuffer, Operation, OutBuffer};
use zstd::zstd_safe::{DCtx, ResetDirective};

/// The most that a pack holds before compression, and that a payload may inflate to.
pub const MAX_INFLATED_BYTES: usize = 16 << 20;

/// Deflate, with no name and no time, from an unknown system (RFC 1952, section 2.3).
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// What ends a stream, besides the bytes in its last block: the block's header, and gzip's trailer.
const GZIP_END_BYTES: usize = 5 + 8;
const ZSTD_END_BYTES: usize = 3;

/// How bytes are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    #[default]
    None,
    /// gzip, which the most programs read.
    Gzip,
    /// Zstandard, which is smaller and faster.
    Zstd,
}

impl Compression {
    /// As a config writes it. `gzip` and `zstd` are also HTTP's names.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        }
    }
}

/// What to tell of a payload that cannot be read, if it starts as a compressed one does.
pub(crate) fn advice_to_decompress(payload: &[u8]) -> Option<String> {
    let name = match payload {
        [0x1f, 0x8b, 8, ..] => Compression::Gzip.name(),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Compression::Zstd.name(),
        _ => return None,
    };
    Some(format!("the payload is compressed; set `decompress: {name}`"))
}

/// Writes one stream after another. Each piece is flushed to a block's end, so the size is always
/// known, and a stream can end before a piece that turned out too large.
pub(crate) enum Compressor {
    None,
    Gzip(Compress, Crc),
    Zstd(Encoder<'static>),
}

impl Compressor {
    pub fn new(compression: Compression) -> io::Result<Self> {
        Ok(match compression {
            Compression::None => Self::None,
            Compression::Gzip => Self::Gzip(Compress::new(Default::default(), false), Crc::new()),
            Compression::Zstd => {
                // On envelopes, level 1 is smaller than the default, as well as faster.
                let mut encoder = Encoder::new(1)?;
                encoder.set_parameter(CParameter::WindowLog(17))?;
                Self::Zstd(encoder)
            }
        })
    }

    /// The most that a piece of `bytes` can add to a stream, with the stream's start and end.
    #[inline]
    pub fn most_for(&self, bytes: usize) -> usize {
        match self {
            Self::None => bytes,
            // Deflate's fixed codes take up to nine bits for a byte.
            Self::Gzip(..) | Self::Zstd(_) => bytes + bytes / 7 + 48,
        }
    }

    /// Adds `piece` to the stream in `out`, unless that would then be over `limit` bytes once it is
    /// finished. After `false`, the stream can only be finished.
    pub fn append(&mut self, piece: &[u8], out: &mut Vec<u8>, limit: usize) -> io::Result<bool> {
        let before = out.len();
        out.reserve(self.most_for(piece.len()));
        let end_bytes = match self {
            Self::None => {
                out.extend_from_slice(piece);
                0
            }
            Self::Gzip(deflate, _) => {
                if out.is_empty() {
                    out.extend_from_slice(&GZIP_HEADER);
                }
                deflate_piece(deflate, piece, out)?;
                GZIP_END_BYTES
            }
            Self::Zstd(encoder) => {
                zstd_piece(encoder, piece, out)?;
                ZSTD_END_BYTES
            }
        };
        let fits = out.len() + end_bytes <= limit;
        if !fits {
            out.truncate(before);
        } else if let Self::Gzip(_, crc) = self {
            crc.update(piece);
        }
        Ok(fits)
    }

    /// Ends the stream in `out`, which has a piece, and is then ready for another stream.
    ///
    /// The library may have seen a piece that was left out, so the last block is written here. It
    /// holds `last` as it is (RFC 1951, section 3.2.4; RFC 8878, section 3.1.1.2).
    pub fn finish(&mut self, last: Option<u8>, out: &mut Vec<u8>) -> io::Result<()> {
        let length = u8::from(last.is_some());
        match self {
            Self::None => out.extend(last),
            Self::Gzip(deflate, crc) => {
                out.extend([1, length, 0, !length, 0xff].into_iter().chain(last));
                crc.update(last.as_slice());
                out.extend_from_slice(&crc.sum().to_le_bytes());
                out.extend_from_slice(&crc.amount().to_le_bytes());
                deflate.reset();
                crc.reset();
            }
            Self::Zstd(encoder) => {
                out.extend([length << 3 | 1, 0, 0].into_iter().chain(last));
                encoder.reinit()?;
            }
        }
        Ok(())
    }
}

/// A flush is complete once it leaves room in `out`.
fn deflate_piece(deflate: &mut Compress, piece: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let start = deflate.total_in();
    let taken = |deflate: &Compress| (deflate.total_in() - start) as usize;
    loop {
        deflate.compress_vec(&piece[taken(deflate)..], out, FlushCompress::Sync)?;
        if taken(deflate) == piece.len() && out.len() < out.capacity() {
            return Ok(());
        }
        out.reserve(4096);
    }
}

fn zstd_piece(encoder: &mut Encoder<'_>, piece: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let mut input = InBuffer::around(piece);
    loop {
        let written = out.len();
        let mut output = OutBuffer::around_pos(out, written);
        encoder.run(&mut input, &mut output)?;
        if input.pos() == piece.len() && encoder.flush(&mut output)? == 0 {
            return Ok(());
        }
        out.reserve(4096);
    }
}

/// Inflates payloads, within a limit.
#[derive(Default)]
pub struct Inflater {
    zstd: Option<DCtx<'static>>,
}

impl Inflater {
    /// Beyond this, a payload is measured before it is kept, so that one which is too large or cut
    /// short takes no more.
    const UNMEASURED_BYTES: usize = 2 << 20;

    /// Replaces what `out` holds, with [`MAX_INFLATED_BYTES`] at most. An error
    /// says what is wrong with the payload.
    pub fn inflate(
        &mut self,
        compression: Compression,
        payload: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        if self.inflate_within(MAX_INFLATED_BYTES, compression, payload, out)? {
            return Ok(());
        }
        Err(format!(
            "the payload inflates to over {} MiB; have its sender send less at a time",
            MAX_INFLATED_BYTES >> 20
        ))
    }

    /// As [`inflate`](Self::inflate), with another limit. `false` if the payload is over it.
    pub fn inflate_within(
        &mut self,
        limit: usize,
        compression: Compression,
        payload: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<bool, String> {
        out.clear();
        let inflated = self.read(limit, compression, payload, out);
        // Its sender chose the size of the window.
        self.zstd.take_if(|context| context.sizeof() > 1 << 20);
        let name = compression.name();
        match inflated {
            Ok(fits) => Ok(fits),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(format!("the payload is cut short: its {name} stream has no end"))
            }
            Err(error) => Err(format!("the payload is not valid {name}: {error}")),
        }
    }

    /// Whether it is within the limit.
    fn read(
        &mut self,
        limit: usize,
        how: Compression,
        payload: &[u8],
        out: &mut Vec<u8>,
    ) -> io::Result<bool> {
        let total = self.with_reader(how, payload, |reader| {
            let mut reader = reader.take((limit as u64).saturating_add(1));
            let kept = reader.by_ref().take(Self::UNMEASURED_BYTES as u64).read_to_end(out)?;
            if kept < Self::UNMEASURED_BYTES {
                return Ok(kept);
            }
            Ok(kept + io::copy(&mut reader, &mut io::sink())? as usize)
        })?;
        if total > limit {
            return Ok(false);
        }
        if total > out.len() {
            *out = Vec::new();
            out.resize(total, 0);
            self.with_reader(how, payload, |reader| reader.read_exact(out))?;
        }
        Ok(true)
    }

    fn with_reader<T>(
        &mut self,
        compression: Compression,
        mut payload: &[u8],
        read: impl FnOnce(&mut dyn Read) -> io::Result<T>,
    ) -> io::Result<T> {
        match compression {
            Compression::None => read(&mut payload),
            Compression::Gzip => read(&mut MultiGzDecoder::new(payload)),
            Compression::Zstd => {
                let context = self.zstd.get_or_insert_with(DCtx::create);
                let reset = context.reset(ResetDirective::SessionOnly);
                reset.map_err(|code| io::Error::other(zstd::zstd_safe::get_error_name(code)))?;
                read(&mut zstd::stream::read::Decoder::with_context(payload, context))
            }
        }
    }
}

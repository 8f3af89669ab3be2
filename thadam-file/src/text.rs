//! How the bytes of an input stand for text.
//!
//! Input is cut into lines before it is decoded, so a position is always a count of its own bytes.

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use memchr::memchr3;

pub const HAS_NULS: &str =
    "the line has NUL bytes in it; if the input is UTF-16 with no BOM, set `encoding` to utf-16le";

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Text {
    encoding: &'static Encoding,
    /// How many bytes a line end has.
    pub width: usize,
}

impl Text {
    pub const UTF8: Self = Self { encoding: UTF_8, width: 1 };

    fn new(encoding: &'static Encoding) -> Self {
        Self { encoding, width: if [UTF_16LE, UTF_16BE].contains(&encoding) { 2 } else { 1 } }
    }

    /// Refuses an encoding in which a line cannot be decoded without those before it.
    pub fn named(label: &str) -> Result<Self, String> {
        let text = Encoding::for_label(label.as_bytes()).map(Self::new);
        text.filter(|text| text.width == 2 || text.encoding.is_ascii_compatible()).ok_or_else(|| {
            format!(
                "`{label}` is not an encoding that can be read; give one such as utf-8, utf-16le, \
                 windows-1252 or shift_jis"
            )
        })
    }

    /// What the BOM at the start of the whole input says, if it has one.
    pub fn of_bom(head: &[u8]) -> Option<Self> {
        Encoding::for_bom(head).map(|(encoding, _)| Self::new(encoding))
    }

    /// An ASCII character is one unit, with its own number.
    pub fn units(self, bytes: &[u8]) -> impl DoubleEndedIterator<Item = u16> + ExactSizeIterator {
        bytes.chunks_exact(self.width).map(move |unit| match *unit {
            [high, low] if self.encoding == UTF_16BE => u16::from_be_bytes([high, low]),
            [low, high] => u16::from_le_bytes([low, high]),
            _ => unit[0].into(),
        })
    }

    /// Where the first LF, CR or `other` is.
    #[inline]
    pub fn find_end_or(self, other: u8, bytes: &[u8]) -> Option<usize> {
        if self.width == 1 {
            return memchr3(b'\n', b'\r', other, bytes);
        }
        self.units(bytes).position(|unit| is_end(unit) || unit == u16::from(other)).map(|at| at * 2)
    }

    pub fn find_end(self, bytes: &[u8]) -> Option<usize> {
        self.find_end_or(b'\n', bytes)
    }

    #[inline]
    pub fn starts_with(self, character: u8, bytes: &[u8]) -> bool {
        if self.width == 1 {
            return bytes.first() == Some(&character);
        }
        self.units(bytes).next() == Some(character.into())
    }

    /// How many bytes come up to and with the last unit that is `wanted`.
    pub fn through_last(self, bytes: &[u8], wanted: impl Fn(u16) -> bool) -> usize {
        self.units(bytes).rposition(wanted).map_or(0, |last| (last + 1) * self.width)
    }

    #[inline]
    pub fn is_blank(self, line: &[u8]) -> bool {
        if self.width == 1 {
            return line.trim_ascii_start().is_empty();
        }
        self.units(line).all(|unit| u8::try_from(unit).is_ok_and(|it| it.is_ascii_whitespace()))
    }

    /// Files that were joined with `cat` have a BOM in the middle.
    #[inline]
    pub fn without_bom(self, line: &[u8]) -> &[u8] {
        match Encoding::for_bom(line) {
            Some((encoding, length)) if encoding == self.encoding => &line[length..],
            _ => line,
        }
    }

    /// The line as text, which may be in `buffer`, or why it is none.
    #[inline]
    pub fn decode<'a>(self, line: &'a [u8], buffer: &'a mut String) -> Result<&'a str, String> {
        let text = if self.encoding == UTF_8 {
            str::from_utf8(line).ok()
        } else {
            let mut decoder = self.encoding.new_decoder_without_bom_handling();
            let most = decoder.max_utf8_buffer_length_without_replacement(line.len()).unwrap_or(0);
            buffer.clear();
            buffer.shrink_to(most.max(4096));
            buffer.reserve(most);
            let (result, _) = decoder.decode_to_string_without_replacement(line, buffer, true);
            (result == DecoderResult::InputEmpty).then_some(buffer.as_str())
        };
        text.ok_or_else(|| {
            let name = self.encoding.name();
            format!(
                "the line is not valid {name}; set `encoding` to the input's, such as windows-1252"
            )
        })
    }
}

pub fn is_end(unit: u16) -> bool {
    matches!(unit, 0x0a | 0x0d)
}

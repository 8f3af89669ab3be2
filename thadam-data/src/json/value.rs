//! A JSON value that the scanner has checked, known by its place in the payload.

use jiter::{Jiter, JiterError};

/// How much of a value a reason quotes, in bytes.
const QUOTED: usize = 80;

const BLOCK: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Missing,
    Null,
    Bool,
    /// Digits alone.
    Natural,
    /// An integer below zero.
    Negative,
    /// Any other number with no exponent.
    Decimal,
    /// A number with an exponent.
    Scientific,
    /// A bare `nan`, `inf` or `infinity`.
    NotFinite,
    String,
    Array,
    Object,
}

impl Kind {
    pub const COUNT: usize = Self::Object as usize + 1;
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Value {
    pub kind: Kind,
    pub start: usize,
    pub end: usize,
}

impl Value {
    pub fn is_absent(self) -> bool {
        matches!(self.kind, Kind::Missing | Kind::Null)
    }

    #[inline]
    pub fn bytes(self, json: &[u8]) -> &[u8] {
        &json[self.start..self.end]
    }

    /// What a string says, or how any other value is written. `buffer` is for undoing escapes.
    pub fn text<'a>(self, json: &'a [u8], buffer: &'a mut Vec<u8>) -> &'a str {
        std::str::from_utf8(self.text_bytes(json, buffer)).unwrap_or_default()
    }

    #[inline]
    pub fn text_bytes<'a>(self, json: &'a [u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
        match self.bytes(json) {
            [b'"', plain @ .., b'"'] if !plain.contains(&b'\\') => plain,
            escaped @ [b'"', ..] => {
                let mut jiter = Jiter::with_tape(escaped, std::mem::take(buffer));
                let length = jiter.known_str().map_or(0, str::len);
                *buffer = jiter.into_tape();
                buffer.get(..length).unwrap_or_default()
            }
            other => other,
        }
    }

    /// Its kind, or that of the JSON within it if it is a string that starts with a bracket.
    #[inline]
    pub fn kind_within(self, json: &[u8]) -> Kind {
        match self.kind {
            Kind::String if json[self.start + 1] == b'{' => Kind::Object,
            Kind::String if json[self.start + 1] == b'[' => Kind::Array,
            kind => kind,
        }
    }

    /// Says that this value is not what was wanted, in words that follow its name.
    #[cold]
    pub fn describe(self, json: &[u8], problem: &str) -> String {
        format!("is {}, which {problem}", excerpt(self.bytes(json)))
    }
}

/// Reads the string that `json` starts with, and gives its text to `read`. Also returns how many
/// bytes the string takes.
#[inline]
pub(crate) fn read_string<T>(
    json: &[u8],
    buffer: &mut Vec<u8>,
    read: impl FnOnce(&str) -> T,
) -> Result<(T, usize), JiterError> {
    let mut jiter = Jiter::with_tape(json, std::mem::take(buffer));
    let result = jiter.known_str().map(read)?;
    let length = jiter.current_index();
    *buffer = jiter.into_tape();
    Ok((result, length))
}

/// Appends `text` as a JSON string.
#[inline]
pub(crate) fn write_string(text: &str, out: &mut Vec<u8>) {
    // Writing to a vector cannot fail.
    let _ = serde_json::to_writer(out, text);
}

/// Appends the first `length` bytes of `source`. Most are short, and then moving a fixed block and
/// giving back the excess is much quicker than a call to `memcpy`.
#[inline(always)]
pub(crate) fn append(source: &[u8], length: usize, out: &mut Vec<u8>) {
    match source.first_chunk::<BLOCK>() {
        Some(block) if length <= BLOCK => {
            let end = out.len() + length;
            out.extend_from_slice(block);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&source[..length]),
    }
}

/// Makes an object of the members from `start` on, each of which was written after a comma.
#[inline]
pub(crate) fn enclose_members(start: usize, out: &mut Vec<u8>) {
    match out.get_mut(start) {
        Some(first_comma) => *first_comma = b'{',
        None => out.push(b'{'),
    }
    out.push(b'}');
}

/// `,"name":`, padded for [`append`].
#[derive(Debug)]
pub(crate) struct Prefix {
    padded: Vec<u8>,
    length: usize,
}

impl Prefix {
    pub fn new(name: &str) -> Self {
        let mut padded = vec![b','];
        write_string(name, &mut padded);
        padded.push(b':');
        let length = padded.len();
        padded.resize(length.max(BLOCK), 0);
        Self { padded, length }
    }

    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>) {
        append(&self.padded, self.length, out);
    }
}

/// The start of some bytes, as one line that is safe to print.
pub(crate) fn excerpt(bytes: &[u8]) -> String {
    let mut line = String::new();
    for character in String::from_utf8_lossy(&bytes[..bytes.len().min(QUOTED)]).chars() {
        if character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    if bytes.len() > QUOTED {
        line.push_str("...");
    }
    line
}

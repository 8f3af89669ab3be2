//! Another Thadam's envelopes: one alone, or a pack of lines or of one array.

use jiter::Jiter;

use super::contract::{Record, Records};
use super::json_lines::{JsonLines, skip_blanks};

#[derive(Clone, Copy, Default)]
pub(super) enum Envelopes {
    #[default]
    Lines,
    /// One envelope that was spread over lines, as by `jq`.
    Indented,
    /// Before an array's first element.
    ArrayStart,
    /// After one of its elements.
    Array,
    Ended,
}

impl Records for Envelopes {
    fn start(&mut self, payload: &[u8]) -> Result<usize, String> {
        let start = skip_blanks(payload, JsonLines.start(payload)?).unwrap_or(payload.len());
        *self = match payload[start..] {
            [b'[', ..] => Self::ArrayStart,
            [b'{', b'\r' | b'\n', ..] => Self::Indented,
            _ => Self::Lines,
        };
        Ok(start)
    }

    fn next(&mut self, payload: &[u8], at: usize, json: &mut Vec<u8>) -> Option<Record> {
        let bytes = match *self {
            Self::Lines => return JsonLines.next(payload, at, json),
            Self::Indented => skip_blanks(payload, at)?..payload.len(),
            Self::ArrayStart | Self::Array => match self.element(payload, at) {
                Ok(element) => element?,
                Err(reason) => {
                    *self = Self::Ended;
                    let written = Err(reason.to_owned());
                    return Some(Record { bytes: at..payload.len(), written });
                }
            },
            Self::Ended => return None,
        };
        json.extend_from_slice(&payload[bytes.clone()]);
        Some(Record { bytes, written: Ok(()) })
    }
}

impl Envelopes {
    /// The element after the `[` or `,` that comes next, or `None` at the array's end.
    fn element(
        &mut self,
        payload: &[u8],
        at: usize,
    ) -> Result<Option<std::ops::Range<usize>>, &'static str> {
        const BROKEN: &str = "the pack is cut short, or is not JSON, from here on";
        let mark = skip_blanks(payload, at).ok_or(BROKEN)?;
        match (*self, payload[mark], skip_blanks(payload, mark + 1)) {
            (_, b']', None) => Ok(None),
            (Self::ArrayStart, _, Some(end)) if payload[end] == b']' => {
                *self = Self::Array;
                self.element(payload, end)
            }
            (Self::ArrayStart, _, Some(start)) | (_, b',', Some(start)) => {
                *self = Self::Array;
                let mut jiter = Jiter::new(&payload[start..]);
                jiter.next_skip().map_err(|_| BROKEN)?;
                Ok(Some(start..start + jiter.current_index()))
            }
            _ => Err(BROKEN),
        }
    }
}

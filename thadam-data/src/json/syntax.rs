//! Why a payload is not JSON.

use super::paths::MAX_DEPTH;
use super::value::excerpt;
use crate::compression::advice_to_decompress;

/// What a walk expected, where it had to stop.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SyntaxError {
    pub at: usize,
    pub expected: Expected,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Expected {
    Value,
    Key,
    Colon,
    NextMember,
    NextElement,
    String,
    LessNesting,
    End,
}

impl SyntaxError {
    pub fn reason(self, json: &[u8]) -> String {
        if let [0xff, 0xfe, ..]
        | [0xfe, 0xff, ..]
        | [0, 1..=0x7f, 0, ..]
        | [1..=0x7f, 0, 1..=0x7f, 0, ..] = json
        {
            return "the payload looks like UTF-16, and JSON is UTF-8: convert it".to_owned();
        }
        if let Some(advice) = advice_to_decompress(json) {
            return advice;
        }
        let expected = match self.expected {
            Expected::Value => "a value",
            Expected::Key => "a key in double quotes",
            Expected::Colon => "`:`",
            Expected::NextMember => "`,` or `}`",
            Expected::NextElement => "`,` or `]`",
            Expected::String => "a closed UTF-8 string with valid escapes and no control character",
            Expected::End => "the end",
            Expected::LessNesting => {
                return format!("the payload nests deeper than the limit of {MAX_DEPTH} levels");
            }
        };
        let found = match json.get(self.at..) {
            Some([]) | None => "the end".to_owned(),
            Some(rest) => format!("`{}`", excerpt(rest)),
        };
        let advice = match (self.expected, json.trim_ascii()) {
            (_, b"{" | b"[") => "; a file needs one whole value on each line, as `jq -c` writes",
            (Expected::End, _) if json[..self.at].ends_with(b"\r") => {
                "; lines must end in LF or CRLF, not in CR alone"
            }
            (Expected::End, _) if json[..self.at].ends_with(b"\n") => {
                "; for a value on each line, set `decode: json_lines`"
            }
            (Expected::Value, [first, ..]) if self.at == 0 && first.is_ascii_alphabetic() => {
                "; for bare text, set `decode: text`"
            }
            _ => "",
        };
        let at = self.at;
        format!("the payload is not JSON: expected {expected} at byte {at}, found {found}{advice}")
    }
}

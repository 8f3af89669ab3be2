//! Walks a JSON value once: checks it, notes where the values are that a dataset's pointers lead to,
//! and, if asked, makes a copy that is fit for an envelope.
//!
//! It takes what RFC 8259 does, and bare `nan`, `inf` and `infinity`. Of a repeated key, the last
//! value counts.

use super::members::{Member, Members};
use super::paths::{NOWHERE, Node, Paths};
use super::value::{Kind, Value, excerpt, read_string, write_string};

/// How deep arrays and objects may nest in a payload.
pub const MAX_DEPTH: usize = 64;

/// How many keys of an object are remembered, and how long each may be with its quotes and colon.
const REMEMBERED_KEYS: usize = 256;
const REMEMBERED_BYTES: usize = 32;

/// What a walk expected, where it had to stop.
#[derive(Clone, Copy, Debug)]
pub(super) struct Malformed {
    at: usize,
    expected: Expected,
}

#[derive(Clone, Copy, Debug)]
enum Expected {
    Value,
    Digit,
    Key,
    Colon,
    NextMember,
    NextElement,
    String,
    LessNesting,
    End,
}

impl Malformed {
    pub fn trailing(at: usize) -> Self {
        Self { at, expected: Expected::End }
    }

    pub fn reason(self, json: &[u8]) -> String {
        if let [0xff, 0xfe, ..]
        | [0xfe, 0xff, ..]
        | [0, 1..=0x7f, 0, ..]
        | [1..=0x7f, 0, 1..=0x7f, 0, ..] = json
        {
            return "the payload looks like UTF-16, and JSON is UTF-8: convert it".to_owned();
        }
        let expected = match self.expected {
            Expected::Value => "a value",
            Expected::Digit => "a digit",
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
        format!("the payload is not JSON: expected {expected} at byte {}, found {found}", self.at)
    }
}

/// What the walks for one dataset have found.
pub(super) struct Scanner {
    /// The value at each node.
    pub found: Vec<Value>,
    /// For undoing the escapes of a string.
    pub buffer: Vec<u8>,
    orders: Vec<Order>,
    members: Members,
}

/// The keys that the object at a node had last time. A device sends the same ones in the same order,
/// so most keys are known by one comparison.
#[derive(Clone, Default)]
struct Order {
    keys: Vec<Key>,
    /// This many of the first keys are known to be distinct, and none of them reserved.
    distinct: usize,
}

#[derive(Clone, Copy, Default)]
struct Key {
    /// `"name":`, or nothing for a key that cannot be remembered.
    text: [u8; REMEMBERED_BYTES],
    length: usize,
    child: Node,
}

impl Scanner {
    pub fn new(paths: &Paths) -> Self {
        Self {
            found: vec![Value::default(); paths.len()],
            buffer: Vec::new(),
            orders: vec![Order::default(); paths.len()],
            members: Members::new(),
        }
    }

    /// Walks the value that starts at `at`, as the value at `node`.
    pub fn scan(
        &mut self,
        paths: &Paths,
        node: Node,
        json: &[u8],
        at: usize,
    ) -> Result<Value, Malformed> {
        Walk::<false> { scanner: self, paths, json, at, copied: at, out: &mut Vec::new() }.run(node)
    }

    /// As `scan`, and appends the value to `out`: with no white space, with each key once, without
    /// reserved members, and with `null` for what is not finite. All else is copied as it is.
    pub fn copy(
        &mut self,
        paths: &Paths,
        node: Node,
        json: &[u8],
        at: usize,
        out: &mut Vec<u8>,
    ) -> Result<Value, Malformed> {
        self.members.open.clear();
        Walk::<true> { scanner: self, paths, json, at, copied: at, out }.run(node)
    }

    /// Frees what a large payload made it allocate.
    pub fn shrink(&mut self) {
        (self.buffer, self.members) = (Vec::new(), Members::new());
    }
}

/// Where the next element of a checked array starts. `at` is just after its `[`, or an element.
pub(super) fn next_element(json: &[u8], at: usize) -> Option<usize> {
    let start = at + json[at..].iter().position(|&byte| byte != b',' && !is_space(byte))?;
    (json[start] != b']').then_some(start)
}

pub(super) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r')
}

struct Walk<'a, const COPY: bool> {
    scanner: &'a mut Scanner,
    paths: &'a Paths,
    json: &'a [u8],
    at: usize,
    /// The bytes from here to `at` are still to be copied, so a run of them is copied whole.
    copied: usize,
    out: &'a mut Vec<u8>,
}

impl<const COPY: bool> Walk<'_, COPY> {
    fn run(mut self, node: Node) -> Result<Value, Malformed> {
        self.value(node, 0)?;
        self.flush();
        Ok(self.scanner.found[node])
    }

    #[inline(always)]
    fn value(&mut self, node: Node, depth: usize) -> Result<(), Malformed> {
        let first = self.peek();
        let start = self.at;
        // What an earlier message, or an earlier member of this name, left below the node.
        for &below in &self.paths[node].descendants {
            self.scanner.found[below].kind = Kind::Missing;
        }
        let kind = match first {
            b'0'..=b'9' | b'-' => self.number()?,
            b'"' => self.string().map(|()| Kind::String)?,
            b'{' | b'[' if depth == MAX_DEPTH => return self.expected(Expected::LessNesting),
            b'{' => self.object(node, depth + 1).map(|()| Kind::Object)?,
            b'[' => self.array(node, depth + 1).map(|()| Kind::Array)?,
            _ if self.take(b"true") || self.take(b"false") => Kind::Bool,
            _ if self.take(b"null") => Kind::Null,
            _ => self.not_finite(start)?,
        };
        self.scanner.found[node] = Value { kind, start, end: self.at };
        Ok(())
    }

    fn object(&mut self, node: Node, depth: usize) -> Result<(), Malformed> {
        self.at += 1;
        let first = self.scanner.members.open.len();
        let mut count = 0;
        let mut more = self.peek() != b'}';
        while more {
            self.peek();
            let start = self.written();
            let child = match self.scanner.orders[node].keys.get(count) {
                Some(key) if key.starts(&self.json[self.at..]) => {
                    self.at += key.length;
                    key.child
                }
                _ => self.unexpected_key(node, count)?,
            };
            if COPY {
                let dropped = self.paths[child].reserved;
                let member = Member { start, key_end: self.written(), dropped };
                self.scanner.members.open.push(member);
            }
            self.value(child, depth)?;
            count += 1;
            more = self.separator(b'}', Expected::NextMember)?;
        }
        if COPY {
            if count > self.scanner.orders[node].distinct {
                self.flush();
                let all_kept = self.scanner.members.prune(first, self.out);
                let order = &mut self.scanner.orders[node];
                order.distinct = if all_kept { count.min(order.keys.len()) } else { 0 };
            }
            self.scanner.members.open.truncate(first);
        }
        self.at += 1;
        Ok(())
    }

    /// Reads a key and its colon, and expects them at `index` from now on.
    fn unexpected_key(&mut self, node: Node, index: usize) -> Result<Node, Malformed> {
        if self.byte() != b'"' {
            return self.expected(Expected::Key);
        }
        let (start, paths) = (self.at, self.paths);
        let read = |key: &str| (paths.child(node, key), key.len());
        let Ok(((child, plain_length), length)) =
            read_string(&self.json[start..], &mut self.scanner.buffer, read)
        else {
            return self.expected(Expected::String);
        };
        self.at += length;
        if COPY && length != plain_length + 2 {
            self.cut(start);
            let key = Value { kind: Kind::String, start, end: self.at };
            write_string(key.text(self.json, &mut self.scanner.buffer), self.out);
        }
        if self.peek() != b':' {
            return self.expected(Expected::Colon);
        }
        self.at += 1;
        if node != NOWHERE {
            let text = &self.json[start..self.at];
            let plain = text.len() == plain_length + 3;
            self.scanner.orders[node].remember(index, if plain { text } else { b"" }, child);
        }
        Ok(child)
    }

    fn array(&mut self, node: Node, depth: usize) -> Result<(), Malformed> {
        self.at += 1;
        let wanted = self.paths[node].elements;
        let mut index = 0;
        let mut more = self.peek() != b']';
        while more {
            let mut child = NOWHERE;
            if index < wanted {
                child = self.paths.child(node, itoa::Buffer::new().format(index));
            }
            self.value(child, depth)?;
            index += 1;
            more = self.separator(b']', Expected::NextElement)?;
        }
        self.at += 1;
        Ok(())
    }

    /// Takes a comma and returns true, or stops before `close`.
    #[inline(always)]
    fn separator(&mut self, close: u8, expected: Expected) -> Result<bool, Malformed> {
        match self.peek() {
            b',' => {
                self.at += 1;
                Ok(true)
            }
            byte if byte == close => Ok(false),
            _ => self.expected(expected),
        }
    }

    fn string(&mut self) -> Result<(), Malformed> {
        let Ok(((), length)) = read_string(&self.json[self.at..], &mut self.scanner.buffer, |_| ())
        else {
            return self.expected(Expected::String);
        };
        self.at += length;
        Ok(())
    }

    #[inline(always)]
    fn number(&mut self) -> Result<Kind, Malformed> {
        let start = self.at;
        self.take(b"-");
        match self.byte() {
            b'0' => self.at += 1,
            b'1'..=b'9' => self.digits()?,
            _ => return self.not_finite(start),
        }
        let mut kind = Kind::Integer;
        if self.take(b".") {
            self.digits()?;
            kind = Kind::Decimal;
        }
        if matches!(self.byte(), b'e' | b'E') {
            self.at += 1;
            self.at += usize::from(matches!(self.byte(), b'+' | b'-'));
            self.digits()?;
            kind = Kind::Scientific;
        }
        Ok(kind)
    }

    #[inline(always)]
    fn digits(&mut self) -> Result<(), Malformed> {
        let count = self.json[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count == 0 { self.expected(Expected::Digit) } else { Ok(()) }
    }

    #[cold]
    fn not_finite(&mut self, start: usize) -> Result<Kind, Malformed> {
        self.at = start;
        let sign = usize::from(matches!(self.byte(), b'+' | b'-'));
        let rest = &self.json[start + sign..];
        let starts =
            |word: &&[u8]| rest.get(..word.len()).is_some_and(|r| r.eq_ignore_ascii_case(word));
        let Some(word) = [&b"nan"[..], b"infinity", b"inf"].into_iter().find(starts) else {
            return self.expected(Expected::Value);
        };
        self.at += sign + word.len();
        if COPY {
            self.cut(start);
            self.out.extend_from_slice(b"null");
        }
        Ok(Kind::NotFinite)
    }

    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> u8 {
        match self.byte() {
            0..=b' ' => self.skip_space(),
            byte => byte,
        }
    }

    #[inline(never)]
    fn skip_space(&mut self) -> u8 {
        let start = self.at;
        self.at += self.json[start..].iter().take_while(|&&byte| is_space(byte)).count();
        self.cut(start);
        self.byte()
    }

    /// NUL at the end, since that is valid nowhere.
    #[inline(always)]
    fn byte(&self) -> u8 {
        self.json.get(self.at).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn take<const N: usize>(&mut self, word: &[u8; N]) -> bool {
        let found = self.json.get(self.at..self.at + N) == Some(word);
        self.at += if found { N } else { 0 };
        found
    }

    /// Leaves the bytes from `start` to here out of the copy.
    fn cut(&mut self, start: usize) {
        if COPY {
            self.out.extend_from_slice(&self.json[self.copied..start]);
            self.copied = self.at;
        }
    }

    fn flush(&mut self) {
        self.cut(self.at);
    }

    /// Where the next byte will be in the copy.
    fn written(&self) -> usize {
        self.out.len() + (self.at - self.copied)
    }

    fn expected<T>(&self, expected: Expected) -> Result<T, Malformed> {
        Err(Malformed { at: self.at, expected })
    }
}

impl Order {
    fn remember(&mut self, index: usize, text: &[u8], child: Node) {
        let mut key = Key { child, ..Key::default() };
        if let Some(room) = key.text.get_mut(..text.len()) {
            room.copy_from_slice(text);
            key.length = text.len();
        }
        self.distinct = self.distinct.min(index);
        if let Some(slot) = self.keys.get_mut(index) {
            *slot = key;
        } else if index < REMEMBERED_KEYS {
            self.keys.push(key);
        }
    }
}

impl Key {
    #[inline(always)]
    fn starts(&self, json: &[u8]) -> bool {
        self.length != 0 && json.starts_with(&self.text[..self.length])
    }
}

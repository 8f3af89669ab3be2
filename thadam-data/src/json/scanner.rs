//! Walks a JSON value once: checks it, notes where the values are that a dataset's pointers lead to,
//! and, if asked, makes a copy that is fit for an envelope.
//!
//! It takes what RFC 8259 does, and bare `nan`, `inf` and `infinity`. Of a repeated key, the last
//! value counts.

use super::members::{Member, Members};
use super::order::{FEW_KEYS, KeyOrder, KnownKey, MANY_KEYS};
use super::paths::{MAX_DEPTH, NOWHERE, Node, Paths};
use super::scalar;
use super::syntax::{Expected, SyntaxError};
use super::value::{Kind, Value, read_string, write_string};
use crate::buffer::free_if_large;

/// The byte order mark that some editors and devices put before UTF-8.
pub const BOM: &[u8] = b"\xef\xbb\xbf";

/// A message of more bytes than this may well have more than a few keys.
const LARGE_BYTES: usize = 8 * FEW_KEYS;
/// After a message of more bytes than this, only a few keys are kept, whatever comes next.
const HUGE_BYTES: usize = 1 << 20;

/// What the walks for one dataset have found.
pub(crate) struct Scanner {
    /// The value at each node.
    pub found: Vec<Value>,
    /// For undoing the escapes of a string.
    pub buffer: Vec<u8>,
    /// For when two strings are needed at once.
    pub second_buffer: Vec<u8>,
    /// For JSON that is made on the way to a record. Each is taken while in use, since uses nest.
    pub spare_buffers: Vec<Vec<u8>>,
    orders: Vec<KeyOrder>,
    most_keys: usize,
    last_was_large: bool,
    members: Members,
}

impl Scanner {
    pub fn new(paths: &Paths) -> Self {
        Self {
            found: vec![Value::default(); paths.len()],
            buffer: Vec::new(),
            second_buffer: Vec::new(),
            spare_buffers: Vec::new(),
            orders: vec![KeyOrder::default(); paths.len()],
            most_keys: FEW_KEYS,
            last_was_large: false,
            members: Members::new(),
        }
    }

    /// Begins a message. Many keys are worth their memory only while large messages keep coming.
    #[inline]
    pub fn start(&mut self, bytes: usize) {
        let is_large = bytes > LARGE_BYTES;
        if self.last_was_large {
            self.most_keys = if is_large { MANY_KEYS } else { FEW_KEYS };
            if !is_large {
                self.orders.iter_mut().for_each(KeyOrder::shrink);
            }
        }
        self.last_was_large = is_large;
    }

    /// Walks the value that starts at `at`, as the value at `node`.
    pub fn scan(
        &mut self,
        paths: &Paths,
        node: Node,
        json: &[u8],
        at: usize,
    ) -> Result<Value, SyntaxError> {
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
    ) -> Result<Value, SyntaxError> {
        self.members.open.clear();
        Walk::<true> { scanner: self, paths, json, at, copied: at, out }.run(node)
    }

    /// Ends a message, and frees what a large one made it allocate.
    #[inline]
    pub fn finish(&mut self, bytes: usize) {
        free_if_large(&mut self.buffer);
        free_if_large(&mut self.second_buffer);
        self.members.free_if_large();
        if bytes > HUGE_BYTES {
            self.orders.iter_mut().for_each(KeyOrder::shrink);
        }
    }

    /// Makes room for the nodes that `paths` has gained.
    pub fn grow(&mut self, paths: &Paths) {
        // A key that leads nowhere now may lead to a node later, so none can be remembered.
        self.most_keys = 0;
        self.found.resize(paths.len(), Value::default());
        self.orders.resize(paths.len(), KeyOrder::default());
    }
}

/// Where the next element of a checked array starts. `at` is just after its `[`, or an element.
pub(crate) fn next_element(json: &[u8], at: usize) -> Option<usize> {
    let start = at + json[at..].iter().position(|&byte| byte != b',' && !is_space(byte))?;
    (json[start] != b']').then_some(start)
}

pub(crate) fn is_space(byte: u8) -> bool {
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
    fn run(mut self, node: Node) -> Result<Value, SyntaxError> {
        self.value(node, 0)?;
        self.flush();
        Ok(self.scanner.found[node])
    }

    #[inline(always)]
    fn value(&mut self, node: Node, depth: usize) -> Result<(), SyntaxError> {
        let first = self.peek();
        let start = self.at;
        // What an earlier message, or an earlier member of this name, left below the node.
        for &below in &self.paths[node].descendants {
            self.scanner.found[below].kind = Kind::Missing;
        }
        let kind = match (scalar::scan(self.json, start), first) {
            (Some((kind, end)), _) => {
                self.at = end;
                kind
            }
            (None, b'"') => self.string().map(|()| Kind::String)?,
            (None, b'{' | b'[') if depth == MAX_DEPTH => {
                return self.expected(Expected::LessNesting);
            }
            (None, b'{') => self.object(node, depth + 1).map(|()| Kind::Object)?,
            (None, b'[') => self.array(node, depth + 1).map(|()| Kind::Array)?,
            (None, _) => self.not_finite()?,
        };
        self.scanner.found[node] = Value { kind, start, end: self.at };
        Ok(())
    }

    fn object(&mut self, node: Node, depth: usize) -> Result<(), SyntaxError> {
        self.at += 1;
        let first = self.scanner.members.open.len();
        let mut count = 0;
        let mut more = self.peek() != b'}';
        while more {
            if self.expected_members(node, &mut count) {
                break;
            }
            self.member(node, count, depth)?;
            count += 1;
            more = self.separator(b'}', Expected::NextMember)?;
        }
        if COPY {
            if !self.scanner.orders[node].is_known_distinct(count) {
                self.flush();
                if self.scanner.members.prune(first, self.out) {
                    self.scanner.orders[node].mark_distinct(count);
                }
            }
            self.scanner.members.open.truncate(first);
        }
        self.at += 1;
        Ok(())
    }

    /// Takes members for as long as they have the keys of last time, plain scalars and no white space.
    /// Returns whether that reached the closing brace. Most objects need nothing but this loop.
    #[inline(always)]
    fn expected_members(&mut self, node: Node, count: &mut usize) -> bool {
        let Scanner { found, orders, members, .. } = &mut *self.scanner;
        let (json, mut at) = (self.json, self.at);
        let shift = self.out.len().wrapping_sub(self.copied);
        let mut closed = false;
        for key in orders[node].starting_at(*count) {
            if !key.is_leaf || !key.is_at(json, at) {
                break;
            }
            let start = at + key.length;
            let Some((kind, end)) = scalar::scan(json, start) else { break };
            let Some(&after @ (b',' | b'}')) = json.get(end) else { break };
            found[key.child] = Value { kind, start, end };
            if COPY {
                let (start, key_end) = (at.wrapping_add(shift), start.wrapping_add(shift));
                members.open.push(Member::new(start, key_end, false));
            }
            *count += 1;
            if after == b'}' {
                (at, closed) = (end, true);
                break;
            }
            at = end + 1;
        }
        self.at = at;
        closed
    }

    #[inline(never)]
    fn member(&mut self, node: Node, index: usize, depth: usize) -> Result<(), SyntaxError> {
        self.peek();
        let start = self.written();
        let child = match self.scanner.orders[node].starting_at(index).first() {
            Some(key) if key.is_at(self.json, self.at) => {
                self.at += key.length;
                key.child
            }
            _ => self.unexpected_key(node, index)?,
        };
        if COPY {
            let dropped = self.paths[child].reserved;
            let member = Member::new(start, self.written(), dropped);
            self.scanner.members.open.push(member);
        }
        self.value(child, depth)
    }

    /// Reads a key and its colon, and expects them at `index` from now on.
    #[inline(never)]
    fn unexpected_key(&mut self, node: Node, index: usize) -> Result<Node, SyntaxError> {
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
            let key = KnownKey::new(if plain { text } else { b"" }, child, &paths[child]);
            self.scanner.orders[node].remember(index, key, self.scanner.most_keys);
        }
        Ok(child)
    }

    #[inline(never)]
    fn array(&mut self, node: Node, depth: usize) -> Result<(), SyntaxError> {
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
    fn separator(&mut self, close: u8, expected: Expected) -> Result<bool, SyntaxError> {
        match self.peek() {
            b',' => {
                self.at += 1;
                Ok(true)
            }
            byte if byte == close => Ok(false),
            _ => self.expected(expected),
        }
    }

    fn string(&mut self) -> Result<(), SyntaxError> {
        let Ok(((), length)) = read_string(&self.json[self.at..], &mut self.scanner.buffer, |_| ())
        else {
            return self.expected(Expected::String);
        };
        self.at += length;
        Ok(())
    }

    #[cold]
    fn not_finite(&mut self) -> Result<Kind, SyntaxError> {
        let start = self.at;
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

    fn expected<T>(&self, expected: Expected) -> Result<T, SyntaxError> {
        Err(SyntaxError { at: self.at, expected })
    }
}

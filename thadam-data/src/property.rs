//! A list of MQTT 5 properties, as a packet has it and as a message's attributes keep it.

pub(crate) const USER_PROPERTY: u8 = 0x26;

/// Reads a list of properties, up to the first that is unknown or cut short.
#[derive(Clone, Debug)]
pub struct Properties<'a>(&'a [u8]);

/// One of a list of [`Properties`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Property<'a> {
    /// Its identifier in the protocol.
    pub id: u8,
    /// As it is written, with any length.
    pub value: &'a [u8],
}

impl<'a> Properties<'a> {
    /// `bytes` is the list without its total size.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// The bytes after the last property that was read.
    #[inline]
    pub fn unread(&self) -> &'a [u8] {
        self.0
    }

    /// The value of the first user property of that name.
    pub(crate) fn user(self, name: &str) -> Option<&'a str> {
        let mut pairs = self.filter(|one| one.id == USER_PROPERTY).map(|one| one.value);
        let mut value =
            pairs.find_map(|mut pair| (sized(&mut pair)? == name.as_bytes()).then_some(pair))?;
        str::from_utf8(sized(&mut value)?).ok()
    }
}

impl<'a> Iterator for Properties<'a> {
    type Item = Property<'a>;

    #[inline]
    fn next(&mut self) -> Option<Property<'a>> {
        let (&id, start) = self.0.split_first()?;
        let mut rest = start;
        match id {
            0x01 | 0x17 | 0x19 | 0x24 | 0x25 | 0x28..=0x2a => rest.split_off(..1)?,
            0x13 | 0x21..=0x23 => rest.split_off(..2)?,
            0x02 | 0x11 | 0x18 | 0x27 => rest.split_off(..4)?,
            0x03 | 0x08 | 0x09 | 0x12 | 0x15 | 0x16 | 0x1a | 0x1c | 0x1f => sized(&mut rest)?,
            USER_PROPERTY => sized(&mut rest).and_then(|_name| sized(&mut rest))?,
            // A subscription id has up to four bytes, and only the last lacks its top bit.
            0x0b => rest.split_off(..=start.iter().take(4).position(|&byte| byte < 0x80)?)?,
            _ => return None,
        };
        self.0 = rest;
        Some(Property { id, value: &start[..start.len() - rest.len()] })
    }
}

#[inline]
fn sized<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let size = u16::from_be_bytes(*rest.split_off(..2)?.first_chunk()?);
    rest.split_off(..size.into())
}

//! Reads the fields of one protobuf message, and borrows what they hold.

/// What is wrong with some bytes, in words that can follow a colon.
pub(super) type Broken = &'static str;

pub(super) const CUT_SHORT: Broken = "it is cut short";
pub(super) const WRONG_WIRE_TYPE: Broken = "a field has the wrong wire type";

#[derive(Clone, Copy)]
pub(super) enum Wire<'a> {
    Varint(u64),
    Fixed32(u32),
    Fixed64(u64),
    Bytes(&'a [u8]),
}

impl<'a> Wire<'a> {
    #[inline]
    pub fn varint(self) -> Result<u64, Broken> {
        if let Self::Varint(number) = self { Ok(number) } else { Err(WRONG_WIRE_TYPE) }
    }

    #[inline]
    pub fn bytes(self) -> Result<&'a [u8], Broken> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { Err(WRONG_WIRE_TYPE) }
    }
}

/// Each field's number and value. It ends after an error.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    /// The messages or strings of one repeated field.
    pub fn repeated(self, number: u64) -> impl Iterator<Item = Result<&'a [u8], Broken>> + Clone {
        self.filter_map(move |field| match field {
            Ok((found, wire)) => (found == number).then(|| wire.bytes()),
            Err(broken) => Some(Err(broken)),
        })
    }

    /// The numbers of one repeated field, packed or not.
    pub fn numbers(self, number: u64) -> Result<Vec<u64>, Broken> {
        let mut numbers = Vec::new();
        for field in self {
            match field? {
                (found, _) if found != number => {}
                (_, Wire::Bytes(packed)) => {
                    let mut packed = Fields(packed);
                    while !packed.0.is_empty() {
                        numbers.push(packed.varint()?);
                    }
                }
                (_, wire) => numbers.push(wire.varint()?),
            }
        }
        Ok(numbers)
    }

    #[inline]
    fn field(&mut self) -> Result<(u64, Wire<'a>), Broken> {
        let tag = self.varint()?;
        let wire = match tag & 7 {
            _ if tag >> 3 == 0 => return Err("a field has the number 0"),
            0 => Wire::Varint(self.varint()?),
            1 => Wire::Fixed64(u64::from_le_bytes(self.fixed()?)),
            2 => {
                let length = usize::try_from(self.varint()?).map_err(|_| CUT_SHORT)?;
                Wire::Bytes(self.0.split_off(..length).ok_or(CUT_SHORT)?)
            }
            5 => Wire::Fixed32(u32::from_le_bytes(self.fixed()?)),
            _ => return Err("a field has a wire type that Sparkplug never uses"),
        };
        Ok((tag >> 3, wire))
    }

    #[inline]
    fn varint(&mut self) -> Result<u64, Broken> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = *self.0.split_off_first().ok_or(CUT_SHORT)?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err("a number takes over ten bytes")
    }

    #[inline]
    fn fixed<const N: usize>(&mut self) -> Result<[u8; N], Broken> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(CUT_SHORT)?;
        self.0 = rest;
        Ok(*bytes)
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Result<(u64, Wire<'a>), Broken>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        (!self.0.is_empty()).then(|| self.field().inspect_err(|_| self.0 = &[]))
    }
}

//! Writes Sparkplug B payloads. It shares no code with Thadam's reader.

/// The time of every payload, in milliseconds.
pub const TIME: u64 = 1_700_000_000_000;

pub const INT16: u64 = 2;
pub const INT64: u64 = 4;
pub const DOUBLE: u64 = 10;

/// A protobuf message, which is written field by field.
#[derive(Clone, Default)]
pub struct Fields(pub Vec<u8>);

impl Fields {
    pub fn number(self, field: u64, number: u64) -> Self {
        self.varint(field << 3).varint(number)
    }

    pub fn double(self, field: u64, number: f64) -> Self {
        self.varint(field << 3 | 1).raw(&number.to_le_bytes())
    }

    pub fn bytes(self, field: u64, bytes: impl AsRef<[u8]>) -> Self {
        self.varint(field << 3 | 2).varint(bytes.as_ref().len() as u64).raw(bytes.as_ref())
    }

    fn varint(mut self, mut number: u64) -> Self {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.raw(&[number as u8])
    }

    fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }
}

impl AsRef<[u8]> for Fields {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// A metric that has only a name so far.
pub fn named(name: &str) -> Fields {
    Fields::default().bytes(1, name)
}

/// A metric that has only an alias so far.
pub fn aliased(alias: u64) -> Fields {
    Fields::default().number(2, alias)
}

pub fn payload(seq: u64, metrics: impl IntoIterator<Item = Fields>) -> Vec<u8> {
    let start = Fields::default().number(1, TIME);
    metrics.into_iter().fold(start, |payload, metric| payload.bytes(2, metric)).number(3, seq).0
}

/// Declares an Int16 of the value 0 for each name, with the aliases from 0 on.
pub fn birth(seq: u64, names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<u8> {
    let declare = |(name, alias): (_, u64)| {
        named(AsRef::as_ref(&name)).number(2, alias).number(4, INT16).number(10, 0)
    };
    payload(seq, names.into_iter().zip(0..).map(declare))
}

/// Each reading is an alias and its value.
pub fn data(seq: u64, readings: &[(u64, i16)]) -> Vec<u8> {
    let metric = |&(alias, value): &(u64, i16)| aliased(alias).number(10, (value as u16).into());
    payload(seq, readings.iter().map(metric))
}

/// A node's death; and, after the bytes of a birth, what ties that birth to it.
pub fn bd_seq(number: u64) -> Vec<u8> {
    Fields::default().bytes(2, named("bdSeq").number(4, INT64).number(11, number)).0
}

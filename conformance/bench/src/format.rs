//! How a reading is written in a payload. None of this shares code with Thadam's decoders.

use serde_json::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    JsonLines,
    Csv,
    Cbor,
    Msgpack,
}

/// The first byte of each kind of item. A short text adds its length to it.
struct Markers {
    /// That of a map whose length follows in two bytes.
    map: u8,
    text: u8,
    u64: u8,
    f64: u8,
    /// That of `false`; that of `true` is the next.
    bool: u8,
}

const CBOR: Markers = Markers { map: 0xb9, text: 0x60, u64: 0x1b, f64: 0xfb, bool: 0xf4 };
const MSGPACK: Markers = Markers { map: 0xde, text: 0xa0, u64: 0xcf, f64: 0xcb, bool: 0xc2 };

impl Format {
    /// As a dataset's `decode` names it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::JsonLines => "json_lines",
            Self::Csv => "csv",
            Self::Cbor => "cbor",
            Self::Msgpack => "msgpack",
        }
    }

    /// Writes the start of a reading: its number and its stamp.
    pub fn write_head(self, members: u16, number: u64, stamp: Option<u64>, out: &mut Vec<u8>) {
        if let Some(markers) = self.markers() {
            out.push(markers.map);
            out.extend_from_slice(&members.to_be_bytes());
            for (name, value) in [("n", number), ("at", stamp.unwrap_or_default())] {
                markers.write_text(name, out);
                markers.write(&value.into(), out);
            }
            return;
        }
        let [before, between] =
            if self == Self::Csv { ["", ","] } else { [r#"{"n":"#, r#","at":"#] };
        out.extend_from_slice(before.as_bytes());
        out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        if let Some(stamp) = stamp {
            out.extend_from_slice(between.as_bytes());
            out.extend_from_slice(itoa::Buffer::new().format(stamp).as_bytes());
        }
    }

    /// The rest of a reading, from its other members as JSON without braces.
    pub fn tail(self, members: &str) -> serde_json::Result<Vec<u8>> {
        let parsed = || serde_json::from_str::<serde_json::Map<_, _>>(&format!("{{{members}}}"));
        let mut out = Vec::new();
        if let Some(markers) = self.markers() {
            for (name, value) in &parsed()? {
                markers.write_text(name, &mut out);
                markers.write(value, &mut out);
            }
        } else if self == Self::Csv {
            out.extend(format!(",{}", Self::row(&parsed()?)).bytes());
        } else {
            out.extend(format!(",{members}}}").bytes());
        }
        if matches!(self, Self::JsonLines | Self::Csv) {
            out.push(b'\n');
        }
        Ok(out)
    }

    /// The values of an object, as a row of CSV.
    pub fn row(object: &serde_json::Map<String, Value>) -> String {
        Vec::from_iter(object.values().map(Value::to_string)).join(",").replace('"', "")
    }

    fn markers(self) -> Option<Markers> {
        match self {
            Self::Cbor => Some(CBOR),
            Self::Msgpack => Some(MSGPACK),
            Self::Json | Self::JsonLines | Self::Csv => None,
        }
    }
}

impl Markers {
    /// Takes what readings hold: short texts, booleans and positive numbers.
    fn write(&self, value: &Value, out: &mut Vec<u8>) {
        let (marker, bits) = match (value, value.as_u64()) {
            (Value::String(text), _) => return self.write_text(text, out),
            (Value::Bool(flag), _) => return out.push(self.bool + u8::from(*flag)),
            (_, Some(integer)) => (self.u64, integer),
            _ => (self.f64, value.as_f64().unwrap_or(f64::NAN).to_bits()),
        };
        out.push(marker);
        out.extend_from_slice(&bits.to_be_bytes());
    }

    fn write_text(&self, text: &str, out: &mut Vec<u8>) {
        out.push(self.text + text.len() as u8);
        out.extend_from_slice(text.as_bytes());
    }
}

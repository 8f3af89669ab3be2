//! The numbered pump readings that every scenario sends.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

/// The size of a reading with its ten usual fields and no more.
pub const USUAL_BYTES: usize = 140;

/// More than one frame or compression window holds, so that repeats flatter no figure.
const POOL_BYTES: usize = 1 << 20;

/// Readings are stamped from here, in microseconds.
const EPOCH_MS: u64 = 1_800_000_000_000;
static START: LazyLock<Instant> = LazyLock::new(Instant::now);

pub struct Readings {
    /// What follows the number and the stamp.
    tails: Vec<Vec<u8>>,
    stamped: bool,
}

pub fn now() -> u64 {
    EPOCH_MS * 1000 + START.elapsed().as_micros() as u64
}

/// The members of a reading, but for its number and stamp, and without braces.
pub fn measurements(random: &mut fastrand::Rng, bytes: usize) -> String {
    let mut decimal =
        |whole| format!("{}.{}{}", random.u32(0..whole), random.u32(0..10), random.u32(1..10));
    let [bar, flow, amps, volts, degc] = [12, 300, 40, 9, 90].map(&mut decimal);
    let mut members =
        format!(r#""bar":{bar},"flow":{flow},"amps":{amps},"volts":23{volts},"degc":{degc}"#);
    for probe in (0..).take_while(|probe| USUAL_BYTES + 16 * (probe + 1) <= bytes) {
        members += &format!(r#","p{probe:05}":{}"#, decimal(1000));
    }
    let (rpm, state) = (random.u32(1400..1500), ["run", "run", "run", "idle"][random.usize(..4)]);
    members + &format!(r#","rpm":{rpm},"state":"{state}","alarm":false"#)
}

/// The `fields` that declare [`measurements`] of the usual size.
pub fn measurement_fields() -> Vec<Value> {
    let decimals = ["bar", "flow", "amps", "volts", "degc"].map(|name| (name, "f64"));
    fields(decimals.into_iter().chain([("rpm", "u16"), ("state", "str"), ("alarm", "bool")]))
}

/// The `fields` that declare a reading of the usual size.
pub fn reading_fields() -> Vec<Value> {
    [fields([("n", "u64"), ("at", "i64")]), measurement_fields()].concat()
}

fn fields<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<Value> {
    pairs.into_iter().map(|(name, kind)| json!({ "name": name, "type": kind })).collect()
}

impl Readings {
    /// Readings of about `bytes`. Those under the usual size have a number and one value.
    pub fn new(bytes: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        let stamped = bytes >= USUAL_BYTES;
        let tail = |_| match stamped {
            true => format!(",{}}}", measurements(&mut random, bytes)).into_bytes(),
            false => format!(r#","v":{}}}"#, random.u32(..100)).into_bytes(),
        };
        Self { tails: (0..(POOL_BYTES / bytes).max(4)).map(tail).collect(), stamped }
    }

    pub fn write(&self, number: u64, stamp: u64, out: &mut Vec<u8>) {
        out.extend_from_slice(br#"{"n":"#);
        out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        if self.stamped {
            out.extend_from_slice(br#","at":"#);
            out.extend_from_slice(itoa::Buffer::new().format(stamp).as_bytes());
        }
        out.extend_from_slice(self.tail(number));
    }

    /// The number and the age of a reading, bare or in an envelope, if the rest of it is intact.
    pub fn check(&self, delivered: &[u8], now: u64) -> Option<(u64, Duration)> {
        static NUMBER: LazyLock<memchr::memmem::Finder> =
            LazyLock::new(|| memchr::memmem::Finder::new(r#""n":"#));
        let (number, rest) = digits(&delivered[NUMBER.find(delivered)? + 4..]);
        let (stamp, rest) = rest.strip_prefix(br#","at":"#).map_or((now, rest), digits);
        (rest == self.tail(number))
            .then(|| (number, Duration::from_micros(now.saturating_sub(stamp))))
    }

    fn tail(&self, number: u64) -> &[u8] {
        &self.tails[number as usize % self.tails.len()]
    }
}

fn digits(bytes: &[u8]) -> (u64, &[u8]) {
    let (digits, rest) =
        bytes.split_at(bytes.iter().take_while(|byte| byte.is_ascii_digit()).count());
    (digits.iter().fold(0, |number, digit| number * 10 + u64::from(digit - b'0')), rest)
}

//! The numbered pump readings that every scenario sends.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crate::fields::USUAL_BYTES;
use crate::format::Format;
use crate::load::{Load, Subject};

/// More than one frame or compression window holds, so that repeats flatter no figure.
const POOL_BYTES: usize = 1 << 20;

/// Readings are stamped from here, in microseconds.
const EPOCH_MS: u64 = 1_800_000_000_000;
static START: LazyLock<Instant> = LazyLock::new(Instant::now);

pub struct Readings {
    format: Format,
    /// How many members each has.
    members: u16,
    /// What follows the number and the stamp, as it is sent, and as it must be delivered.
    sent_tails: Vec<Vec<u8>>,
    tails: Vec<Vec<u8>>,
    /// Where the readings must arrive, in turn.
    topics: Vec<String>,
    /// How each delivery must start.
    start: &'static [u8],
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

/// The readings of 100 pumps, each a line of JSON that names its pump.
pub fn of_pumps(count: usize, bytes: usize) -> impl Iterator<Item = String> {
    let mut random = fastrand::Rng::with_seed(5);
    let start = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
    (0..count).map(move |n| {
        let (pump, at, members) = (n % 100, start + n as u128, measurements(&mut random, bytes));
        format!(r#"{{"pump":"pump-{pump}","n":{n},"at":{at},{members}}}"#)
    })
}

fn client_event(random: &mut fastrand::Rng) -> String {
    let (pump, time) = (random.u32(..100_000), EPOCH_MS + random.u64(..1000));
    format!(
        r#""event":"connected","clientid":"pump-{pump}","username":"plant","resumed":false,"time":{time}"#
    )
}

impl Readings {
    /// Readings of about the load's size. Those under the usual size have a number and one value.
    pub fn new(load: &Load) -> serde_json::Result<Self> {
        let mut random = fastrand::Rng::with_seed(1);
        let stamped = load.bytes >= USUAL_BYTES;
        let members = |_| match stamped {
            true if load.client_events => client_event(&mut random),
            true => measurements(&mut random, load.bytes),
            false => format!(r#""v":{}"#, random.u32(..100)),
        };
        let pool: Vec<_> = (0..(POOL_BYTES / load.bytes).max(4)).map(members).collect();
        let tails = |format: Format| -> serde_json::Result<_> {
            pool.iter().map(|members| format.tail(members)).collect()
        };
        Ok(Self {
            format: load.format,
            members: 2 + pool[0].matches(':').count() as u16,
            sent_tails: tails(load.format)?,
            tails: tails(Format::Json)?,
            topics: (0..load.topics).map(|pump| load.delivered_topic(pump)).collect(),
            start: if load.subject == Subject::Bridge { br#"{"n":"# } else { br#"{"_event_id":"# },
            stamped,
        })
    }

    pub fn write(&self, number: u64, stamp: u64, out: &mut Vec<u8>) {
        self.format.write_head(self.members, number, self.stamped.then_some(stamp), out);
        out.extend_from_slice(&self.sent_tails[number as usize % self.sent_tails.len()]);
    }

    /// The number and the age of a delivered reading, if it is intact and on its topic.
    pub fn check(&self, topic: &[u8], delivered: &[u8], now: u64) -> Option<(u64, Duration)> {
        static NUMBER: LazyLock<memchr::memmem::Finder> =
            LazyLock::new(|| memchr::memmem::Finder::new(r#""n":"#));
        let (number, rest) = digits(&delivered[NUMBER.find(delivered)? + 4..]);
        let (stamp, rest) =
            if self.stamped { digits(rest.strip_prefix(br#","at":"#)?) } else { (now, rest) };
        let age = now.checked_sub(stamp).filter(|_| stamp >= EPOCH_MS * 1000)?;
        let is_intact = delivered.starts_with(self.start) && rest == self.tail(number);
        (is_intact && topic == self.topics[number as usize % self.topics.len()].as_bytes())
            .then_some((number, Duration::from_micros(age)))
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

//! How a test describes its sink to the suite.

use anyhow::{Result, anyhow};
use thadam_core::plugin::{Class, Registry};

/// The samples that a destination should hold for an envelope.
pub type Samples = fn(&serde_json::Value) -> Vec<Vec<u8>>;

/// A sink, and a destination that is empty at first.
pub trait Target {
    /// Knows the sink's kind.
    fn registry(&self) -> Registry;

    /// The sink's `kind` and `config` on one line: `kind: file, config: { path: /tmp/out }`.
    /// Its events are of the dataset `imu`, which has the level `robot`.
    fn sink(&self) -> String;

    /// The class that the sink's documentation promises for that config.
    fn class(&self) -> Class {
        Class::AtLeastOnce
    }

    /// Every envelope that the destination has taken so far, in order, read without the sink's
    /// code. It may lag: the suite asks again until it has what it expects.
    fn read_back(&mut self) -> Vec<Vec<u8>>;

    /// `true` if the sink sends the captured bytes. [`read_back`](Self::read_back) then gives each
    /// event's id, as its 32 hex digits, and then those bytes.
    fn sends_raw(&self) -> bool {
        false
    }

    /// `false` if the destination keeps a time to the microsecond. The last three digits of the
    /// `_ingest_time` that is read back must then be zeros.
    fn keeps_nanoseconds(&self) -> bool {
        true
    }

    /// What makes an event one that the sink must reject.
    fn flaw(&self) -> Flaw;

    /// For a destination that keeps neither ids nor the order of arrival, such as a time series
    /// database. [`read_back`](Self::read_back) then gives all its samples, in any order and in
    /// the form that this function gives them.
    fn samples(&self) -> Option<Samples> {
        None
    }

    /// Begins an outage, or returns [`Outage::unsupported`].
    fn cause(&mut self, outage: Outage) -> Result<()>;

    /// Ends the outage. What the destination had taken can still be read back.
    fn restore(&mut self) -> Result<()>;

    /// `false` if order holds only among the events of one robot, as in a partitioned log.
    fn has_one_order(&self) -> bool {
        true
    }

    /// How many small events make the large batch. Lower it if the destination holds fewer.
    fn large_batch(&self) -> usize {
        10_000
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outage {
    /// The destination takes nothing, and connections to it are lost.
    Down,
    /// The destination may take events, but no acknowledgement comes back.
    Silent,
    /// A write breaks off after about this many bytes have reached the destination.
    CutAfter(usize),
    /// Something that only a person can mend, such as a wrong password. It is caused before the
    /// sink is built. If mending it changes [`Target::sink`], the sink is built anew; so mend a
    /// file instead where you can, since a running pipeline reopens the same sink.
    Fatal,
}

impl Outage {
    pub fn unsupported(self) -> Result<()> {
        Err(anyhow!("the target cannot cause the outage {self:?}; skip this case by name"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// This value for the level `robot`.
    Robot(&'static str),
    /// An envelope of more than this many bytes.
    LargerThan(usize),
    /// No envelope. The pipeline then has a second dataset, `blobs`, with `decode: raw`.
    Raw,
}

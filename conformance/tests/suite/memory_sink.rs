//! A sink whose destination is in memory, with one defect or none.

use std::cell::RefCell;
use std::time::Duration;

use conformance::suite::{Flaw, Outage, Samples, Target};
use thadam_core::batch::{Batch, BatchId};
use thadam_core::plugin::{
    Class, Failure, Registry, Rejection, Setup, Sink, SinkConfig, async_trait,
};

const LARGEST: usize = 100_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Defect {
    AcknowledgesEarly,
    DropsOne,
    TakesAThousand,
    Reorders,
    Repeats,
    Rounds,
    SendsAnEmptyRecord,
    HidesRejections,
    SendsRejected,
    SkipsKnownIds,
    Wipes,
    AlwaysFatal,
    NeverFatal,
    WrongClass,
    HangsInClose,
    BlocksInClose,
    StaysFatal,
    /// It sends at most once, and never notices that its connection is gone.
    StaysDisconnected,
}

#[derive(Default)]
struct Destination {
    defect: Option<Defect>,
    outage: Option<Outage>,
    restorations: u32,
    records: Vec<Vec<u8>>,
}

thread_local! {
    /// The suite runs a target and its sink on the test's own thread.
    static DESTINATION: RefCell<Destination> = RefCell::default();
}

impl Destination {
    fn take(&mut self, records: Vec<Vec<u8>>) -> Result<(), Failure> {
        let mut room = match self.outage {
            None | Some(Outage::Silent) => usize::MAX,
            Some(Outage::CutAfter(bytes)) => bytes,
            Some(Outage::Down | Outage::Fatal) => 0,
        };
        let fits = |record: &Vec<u8>| room.checked_sub(record.len()).map(|left| room = left);
        let taken = records.iter().map_while(fits).count();
        self.records.extend(records.into_iter().take(taken));
        match (self.outage, self.defect) {
            (None, _) | (_, Some(Defect::AcknowledgesEarly)) => Ok(()),
            (_, Some(Defect::NeverFatal)) => Err(Failure::transient("it may pass")),
            (Some(Outage::Fatal), _) | (_, Some(Defect::AlwaysFatal)) => Err(Failure::fatal("no")),
            _ => Err(Failure::transient("an outage")),
        }
    }
}

fn has(defect: Defect) -> bool {
    DESTINATION.with_borrow(|destination| destination.defect == Some(defect))
}

fn restorations() -> u32 {
    DESTINATION.with_borrow(|destination| destination.restorations)
}

fn promised_class() -> Class {
    if has(Defect::StaysDisconnected) { Class::AtMostOnce } else { Class::AtLeastOnce }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct MemoryConfig {}

impl SinkConfig for MemoryConfig {
    const KIND: &'static str = "memory";

    fn build(self, _: &mut Setup<'_>) -> Option<Box<dyn Sink>> {
        if has(Defect::Wipes) {
            DESTINATION.with_borrow_mut(|destination| destination.records.clear());
        }
        Some(Box::new(MemorySink { last_batch: None, restorations: restorations() }))
    }
}

struct MemorySink {
    last_batch: Option<BatchId>,
    /// How many there had been when it was built.
    restorations: u32,
}

#[async_trait]
impl Sink for MemorySink {
    fn class(&self) -> Class {
        if has(Defect::WrongClass) { Class::AtMostOnce } else { promised_class() }
    }

    async fn open(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    async fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        if self.last_batch.replace(batch.id()) == Some(batch.id()) && has(Defect::SkipsKnownIds) {
            return Ok(Vec::new());
        }
        let has_met_outage = self.restorations < restorations();
        if has_met_outage && has(Defect::StaysDisconnected) {
            return Ok(Vec::new());
        }
        if has_met_outage && has(Defect::StaysFatal) {
            return Err(Failure::fatal("still no"));
        }
        let (mut records, mut rejections) = (Vec::new(), Vec::new());
        let mut events = batch.events();
        while let Some(event) = events.read() {
            let envelope = event.json().map_err(Failure::fatal)?;
            if envelope.len() > LARGEST && !has(Defect::HidesRejections) {
                rejections.push(Rejection::new(event.key, "it is too large"));
            }
            if envelope.len() <= LARGEST || has(Defect::SendsRejected) {
                records.push(envelope.to_vec());
            }
        }
        DESTINATION.with_borrow_mut(|destination| {
            match destination.defect {
                Some(Defect::DropsOne) => drop(records.pop()),
                Some(Defect::TakesAThousand) => records.truncate(1000),
                Some(Defect::Reorders) if records.len() > 2 => records.swap(1, 2),
                Some(Defect::Repeats) => records.extend(records.last().cloned()),
                Some(Defect::Rounds) => records.iter_mut().for_each(round),
                Some(Defect::SendsAnEmptyRecord) if records.is_empty() => records.push(Vec::new()),
                _ => {}
            }
            destination.take(records)
        })?;
        Ok(rejections)
    }

    async fn close(&mut self) {
        if has(Defect::HangsInClose) {
            std::future::pending::<()>().await;
        }
        if has(Defect::BlocksInClose) {
            std::thread::sleep(Duration::from_millis(5100));
        }
    }
}

/// As a destination that keeps every number in a double would.
fn round(record: &mut Vec<u8>) {
    *record =
        String::from_utf8_lossy(record).replace("9007199254740993", "9007199254740992").into();
}

pub struct Memory {
    can_be_silent: bool,
    has_samples: bool,
}

impl Memory {
    pub fn new(defect: Option<Defect>) -> Self {
        DESTINATION.set(Destination { defect, ..Destination::default() });
        Self { can_be_silent: true, has_samples: false }
    }

    pub fn without_silence(self) -> Self {
        Self { can_be_silent: false, ..self }
    }

    /// It is read back as a time series database is, with no ids.
    pub fn with_samples(self) -> Self {
        Self { has_samples: true, ..self }
    }
}

fn samples(envelope: &serde_json::Value) -> Vec<Vec<u8>> {
    let fields =
        envelope.as_object().into_iter().flatten().filter(|(name, _)| *name != "_event_id");
    fields.map(|(name, value)| format!("{name} {value}").into()).collect()
}

impl Target for Memory {
    fn registry(&self) -> Registry {
        Registry::default().sink::<MemoryConfig>()
    }

    fn sink(&self) -> String {
        "kind: memory, config: {}".to_owned()
    }

    fn class(&self) -> Class {
        promised_class()
    }

    fn read_back(&mut self) -> Vec<Vec<u8>> {
        let records = DESTINATION.with_borrow(|destination| destination.records.clone());
        if !self.has_samples {
            return records;
        }
        records.iter().flat_map(|it| samples(&serde_json::from_slice(it).unwrap())).collect()
    }

    fn samples(&self) -> Option<Samples> {
        self.has_samples.then_some(samples)
    }

    fn flaw(&self) -> Flaw {
        Flaw::LargerThan(LARGEST)
    }

    fn cause(&mut self, outage: Outage) -> anyhow::Result<()> {
        if outage == Outage::Silent && !self.can_be_silent {
            return outage.unsupported();
        }
        DESTINATION.with_borrow_mut(|destination| destination.outage = Some(outage));
        Ok(())
    }

    fn restore(&mut self) -> anyhow::Result<()> {
        DESTINATION.with_borrow_mut(|destination| {
            destination.outage = None;
            destination.restorations += 1;
        });
        Ok(())
    }
}

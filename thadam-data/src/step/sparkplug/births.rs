//! The births that are in force, and their checkpoints.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::catalog::Catalog;
use crate::message::Captured;
use crate::step::checkpoint::Checkpoint;

/// What a birth takes beyond its names and its catalog, roughly.
const OVERHEAD: usize = 256;

/// Where a message is in the log.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct LogPosition {
    sequence: u64,
    time_ns: i64,
}

impl LogPosition {
    pub fn of(captured: &Captured<'_>) -> Self {
        Self { sequence: captured.sequence, time_ns: captured.time_ns }
    }

    /// Numbers start again if the WAL is deleted, and a clock can be set back, so both must agree.
    fn is_before(self, other: Self) -> bool {
        self.sequence < other.sequence && self.time_ns <= other.time_ns
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Birth {
    pub position: LogPosition,
    pub bd_seq: Option<u64>,
    pub catalog: Catalog,
    /// Whether a later birth may have been lost.
    pub is_in_doubt: bool,
}

/// A node's own birth is under the empty name, and so comes first.
type Devices = BTreeMap<Box<str>, Box<Birth>>;

/// A node, a device, and its birth or the lack of one.
type Change<N, B> = (N, N, Option<B>);

/// With `before`, a method sees only the births that were captured before that place.
#[derive(Default)]
pub(super) struct Births {
    by_node: HashMap<Box<str>, Devices>,
    bytes: usize,
    /// The nodes and devices whose birth has come or gone since the last checkpoint.
    unsaved: BTreeSet<(Box<str>, Box<str>)>,
}

impl Births {
    /// About the memory that they take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn get(&self, node: &str, device: &str, before: Option<LogPosition>) -> Option<&Birth> {
        let birth = self.by_node.get(node)?.get(device)?;
        before.is_none_or(|position| birth.position.is_before(position)).then_some(birth)
    }

    pub fn insert(&mut self, node: &str, device: &str, birth: Birth) {
        self.set(node, device, Some(birth));
        self.unsaved.insert((node.into(), device.into()));
    }

    /// Puts the births of a node and its devices in doubt. Returns whether any was not yet.
    pub fn doubt(&mut self, node: &str) -> bool {
        let mut is_new = false;
        for (device, birth) in self.by_node.get_mut(node).into_iter().flatten() {
            if !birth.is_in_doubt {
                birth.is_in_doubt = true;
                self.unsaved.insert((node.into(), device.clone()));
                is_new = true;
            }
        }
        is_new
    }

    /// Takes a device's birth out of force, or with no device those of a node and all its devices.
    pub fn remove(
        &mut self,
        node: &str,
        device: &str,
        before: Option<LogPosition>,
    ) -> Vec<(Box<str>, Box<Birth>)> {
        let devices: Vec<Box<str>> = match self.by_node.get(node) {
            Some(devices) if device.is_empty() => devices.keys().cloned().collect(),
            _ => vec![device.into()],
        };
        let remove = |device: Box<str>| {
            self.get(node, &device, before)?;
            self.unsaved.insert((node.into(), device.clone()));
            self.set(node, &device, None).map(|birth| (device, birth))
        };
        devices.into_iter().filter_map(remove).collect()
    }

    /// Appends what has changed since the last time, or `all` births.
    pub fn save(&mut self, all: bool, out: &mut Checkpoint<'_>) -> postcard::Result<()> {
        let unsaved = std::mem::take(&mut self.unsaved);
        let mut changes: Vec<Change<&str, &Birth>> = Vec::new();
        if all {
            for (node, devices) in &self.by_node {
                changes
                    .extend(devices.iter().map(|(device, it)| (&**node, &**device, Some(&**it))));
            }
        } else {
            for (node, device) in &unsaved {
                changes.push((node, device, self.get(node, device, None)));
            }
        }
        out.write(&changes)?;
        Ok(())
    }

    /// Returns the bytes that follow its own.
    pub fn restore<'a>(&mut self, bytes: &'a [u8]) -> postcard::Result<&'a [u8]> {
        let (changes, rest): (Vec<Change<&str, Birth>>, _) = postcard::take_from_bytes(bytes)?;
        for (node, device, birth) in changes {
            self.set(node, device, birth);
        }
        Ok(rest)
    }

    /// Returns the birth before.
    fn set(&mut self, node: &str, device: &str, birth: Option<Birth>) -> Option<Box<Birth>> {
        let bytes = |birth: &Birth| OVERHEAD + node.len() + device.len() + birth.catalog.bytes();
        self.bytes += birth.as_ref().map_or(0, bytes);
        let devices = self.by_node.entry(node.into()).or_default();
        let old = match birth {
            Some(birth) => devices.insert(device.into(), birth.into()),
            None => devices.remove(device),
        };
        if devices.is_empty() {
            self.by_node.remove(node);
        }
        self.bytes -= old.as_deref().map_or(0, bytes);
        old
    }
}

//! Keeps the plugins' own counts of lost data, such as `sessions_lost`, through restarts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use thadam_wal::{Dir, Error, Magic, Result};

const FILE: &str = "losses";
const MAGIC: Magic = Magic::new(*b"THDLOS", 1);

pub type Counts = BTreeMap<String, u64>;

/// By the plugin's id.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PluginLosses {
    pub sources: BTreeMap<String, Counts>,
    pub sinks: BTreeMap<String, Counts>,
}

impl PluginLosses {
    /// Counts that are damaged start again from 0. A read that failed is an error.
    pub fn load(dir: &Dir) -> Result<Self> {
        match dir.load(FILE, MAGIC) {
            Err(error @ Error::Damaged { .. }) => {
                tracing::warn!("{error}; the plugins' counts of lost data start again");
                Ok(Self::default())
            }
            loaded => {
                Ok(loaded?.and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default())
            }
        }
    }

    pub fn store(&self, dir: &Dir) -> Result<()> {
        dir.store(FILE, MAGIC, &serde_json::to_vec(self).unwrap_or_default()).map(drop)
    }
}

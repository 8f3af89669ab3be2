//! A stand-in for the WAL, whose commits can be held.

use std::time::SystemTime;

use thadam_core::plugin::host::{Log, WhenFull};
use thadam_core::plugin::{Failure, async_trait};
use thadam_data::body::BodyWriter;
use tokio::sync::watch;

/// Which commits go through.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Disk {
    #[default]
    Working,
    /// Only those beyond the budget.
    Full,
    /// None, as while a sync hangs.
    Stalled,
}

/// All that survives a crash, and what the suite observes.
#[derive(Default)]
pub struct Contents {
    pub disk: Disk,
    /// The payloads that are synced.
    pub payloads: Vec<Vec<u8>>,
    pub first_fault: Option<String>,
    pub largest_commit_bytes: usize,
    /// How many commits have had to wait.
    pub held_commits: usize,
    remembered: Option<Vec<u8>>,
}

#[derive(Clone, Default)]
pub struct MemoryLog(watch::Sender<Contents>);

impl MemoryLog {
    pub fn set(&self, disk: Disk) {
        self.0.send_modify(|contents| contents.disk = disk);
    }

    pub fn read<T>(&self, read: impl FnOnce(&Contents) -> T) -> T {
        read(&self.0.borrow())
    }
}

#[async_trait]
impl Log for MemoryLog {
    async fn append(&mut self, body: &BodyWriter, _: SystemTime, when_full: WhenFull) {
        // A source that never has to wait must still give the driver a turn to stop it.
        tokio::task::yield_now().await;
        if body.count() == 0 {
            return;
        }
        let passes = |contents: &Contents| match contents.disk {
            Disk::Working => true,
            Disk::Full => when_full == WhenFull::Overdraw,
            Disk::Stalled => false,
        };
        self.0.send_modify(|contents| {
            contents.largest_commit_bytes = contents.largest_commit_bytes.max(body.bytes().len());
            contents.held_commits += usize::from(!passes(contents));
        });
        drop(self.0.subscribe().wait_for(passes).await);
        self.0.send_modify(|contents| {
            for message in body.messages().map(|captured| captured.message) {
                contents.payloads.push(message.payload.to_vec());
                if let Some(fault) = message.fault {
                    contents.first_fault.get_or_insert_with(|| fault.to_owned());
                }
            }
        });
    }

    fn load_state(&self) -> Result<Option<Vec<u8>>, Failure> {
        Ok(self.read(|contents| contents.remembered.clone()))
    }

    fn store_state(&self, state: &[u8]) -> Result<(), Failure> {
        self.0.send_modify(|contents| contents.remembered = Some(state.to_vec()));
        Ok(())
    }
}

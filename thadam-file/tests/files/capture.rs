//! What the source hands to the WAL, and takes from it, with no pipeline running.

use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use conformance::Scratch;
use serde_json::json;
use thadam_core::config::{BuiltSource, Pipeline, Strictness};
use thadam_data::body::BodyWriter;
use thadam_plugin::attribute::Attribute;
use thadam_plugin::host::{Log, WhenFull};
use thadam_plugin::{Capture, Failure, async_trait};
use tokio::time::timeout;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{append, config, hold_pipe, registry, rename, with_input};

#[derive(Clone, Default)]
struct Wal {
    state: Option<Vec<u8>>,
    has_failed: bool,
    stored: Arc<Mutex<Vec<u8>>>,
    /// Each as `file: payload`.
    messages: Arc<Mutex<Vec<String>>>,
}

#[async_trait]
impl Log for Wal {
    async fn append(&mut self, body: &BodyWriter, _: SystemTime, _: WhenFull) {
        if self.has_failed {
            std::future::pending::<()>().await;
        }
        for mut message in body.messages().map(|captured| captured.message) {
            let Some(Attribute::File(file)) = message.attributes.next() else { panic!("no file") };
            let payload = String::from_utf8_lossy(message.payload);
            self.messages.lock().unwrap().push(format!("{file}: {payload}"));
        }
    }

    fn load_state(&self) -> Result<Option<Vec<u8>>, Failure> {
        Ok(self.state.clone())
    }

    fn store_state(&self, state: &[u8]) -> Result<(), Failure> {
        *self.stored.lock().unwrap() = state.to_vec();
        Ok(())
    }
}

async fn open(folder: &Scratch, yaml: &str, wal: &Wal) -> (BuiltSource, Capture) {
    let parsed = Pipeline::parse(yaml, &folder.path("p.yaml"), &registry(), Strictness::Run);
    let mut built = parsed.unwrap().sources.remove(0);
    let (log, monitor) = (Box::new(wal.clone()), built.monitor.clone());
    let mut capture = Capture::new(log, "lines", monitor, Duration::ZERO, 0);
    built.source.open(&mut capture).await.unwrap();
    (built, capture)
}

async fn read_all(folder: &Scratch, state: Option<Vec<u8>>) -> Vec<String> {
    let wal = Wal { state, ..Wal::default() };
    let (mut built, mut capture) = open(folder, &config(""), &wal).await;
    built.source.run(&mut capture).await.unwrap();
    wal.messages.lock().unwrap().clone()
}

/// What the source stores once it has read all of its input.
pub fn state_after(folder: &Scratch, yaml: &str) -> serde_json::Value {
    let wal = Wal::default();
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let (mut built, mut capture) = open(folder, yaml, &wal).await;
        built.source.run(&mut capture).await.unwrap();
        built.source.close(&mut capture).await;
    });
    serde_json::from_slice(&wal.stored.lock().unwrap()).unwrap()
}

/// What version 0.1.0 stored once it had read all of `in`.
fn first_release_position(folder: &Scratch, skipping: bool) -> Option<Vec<u8>> {
    let read = fs::read(folder.path("in")).unwrap();
    let proof = read.len().min(4096);
    let position = json!({
        "name": xxh3_64(b"in"),
        "inode": fs::metadata(folder.path("in")).unwrap().ino(),
        "offset": read.len(),
        "fingerprint": xxh3_64_with_seed(&read[read.len() - proof..], xxh3_64(&read[..proof])),
        "skipping": skipping,
    });
    Some(position.to_string().into())
}

#[tokio::test]
async fn each_message_names_its_file() {
    assert_eq!(read_all(&with_input("a\nb\n"), None).await, ["in: a", "in: b"]);
}

#[tokio::test]
async fn a_position_of_the_first_release_is_resumed() {
    let many: String = (0..3000).map(|n| format!("{n}\r\n")).collect();
    for (read, rest) in [("", ""), ("old\n", ""), (&many, ""), ("too lo", "ng\n")] {
        let folder = with_input(read);
        let position = first_release_position(&folder, !rest.is_empty());
        append(&folder, "in", &format!("{rest}a\n"));
        assert_eq!(read_all(&folder, position.clone()).await, ["in: a"]);

        rename(&folder, "in", "in.2");
        folder.write("in.1", "b\n");
        folder.write("in", "c\n");
        assert_eq!(read_all(&folder, position).await, ["in: a", "in: b", "in: c"]);
    }
}

#[tokio::test]
async fn a_pipes_lines_that_a_failed_disk_does_not_take_are_counted() {
    let folder = Scratch::default();
    let mut pipe = hold_pipe(&folder);
    pipe.write_all("a\r\n".repeat(5000).as_bytes()).unwrap();
    let (mut built, mut capture) =
        open(&folder, &config(""), &Wal { has_failed: true, ..Wal::default() }).await;
    timeout(Duration::from_millis(500), built.source.close(&mut capture)).await.unwrap_err();
    assert_eq!(built.monitor.report().losses["lines_not_stored"], 5000);
}

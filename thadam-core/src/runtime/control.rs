//! How a running pipeline answers commands. A connection carries one JSON request and one JSON
//! reply.
//!
//! A change runs on a thread of its own. Nothing else here waits for the disk, so `status` is
//! answered while the disk hangs.

use std::io::{self, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use thadam_wal::Lock;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::change::{Change, Changed};
use super::error::Error;
use super::shared::Shared;
use super::socket::Listener;

const REQUEST_BYTES: u64 = 4096;
const MOST_CONNECTIONS: usize = 32;
const MOST_CHANGES: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(10);
const LISTEN_AGAIN_AFTER: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub enum Request {
    Status,
    /// What has become of the entries that the retry with this number marked.
    RetryCounts(u64),
    Change(Change),
}

pub fn ask<T: DeserializeOwned>(mut stream: UnixStream, request: &Request) -> Result<T, Error> {
    let mut exchange = || -> io::Result<Result<T, Error>> {
        // A change to a full quarantine on a slow disk may take as long as it needs.
        stream.set_read_timeout((!matches!(request, Request::Change(_))).then_some(TIMEOUT))?;
        stream.write_all(&serde_json::to_vec(request)?)?;
        stream.shutdown(Shutdown::Write)?;
        Ok(serde_json::from_reader(BufReader::new(&stream))?)
    };
    exchange().map_err(|error| {
        Error::Failed(format!(
            "the running pipeline did not answer ({error}); see its log, and try again"
        ))
    })?
}

struct Server {
    shared: Arc<Shared>,
    /// A long change can outlast the stop, and no other process may start under it.
    _lock: Arc<Lock>,
    changes: Semaphore,
}

/// Answers commands until the pipeline stops.
pub async fn serve(shared: Arc<Shared>, lock: Arc<Lock>) {
    let changes = Semaphore::new(MOST_CHANGES);
    let server = Arc::new(Server { shared: Arc::clone(&shared), _lock: lock, changes });
    let listening = async {
        loop {
            if let Err(error) = listen(&server).await {
                tracing::warn!("commands cannot reach this pipeline: {error}");
            }
            tokio::time::sleep(LISTEN_AGAIN_AFTER).await;
        }
    };
    shared.stop.run_until_cancelled(listening).await;
}

async fn listen(server: &Arc<Server>) -> io::Result<()> {
    let listener = Listener::bind(&server.shared.storage.data_dir)?;
    let connections = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(permit) = Arc::clone(&connections).acquire_owned().await {
        let (stream, server) = (listener.accept().await?, Arc::clone(server));
        tokio::spawn(async move {
            // A command that hung up has nobody left to tell.
            answer(server, stream).await.ok();
            drop(permit);
        });
    }
    Ok(())
}

async fn answer(server: Arc<Server>, mut stream: tokio::net::UnixStream) -> io::Result<()> {
    let mut request = Vec::new();
    timeout(TIMEOUT, (&mut stream).take(REQUEST_BYTES).read_to_end(&mut request)).await??;
    let shared = &server.shared;
    let reply = match serde_json::from_slice(&request) {
        Ok(Request::Status) => encode(Ok(shared.status())),
        Ok(Request::RetryCounts(number)) => encode(Ok(shared.quarantine.requests.counts(number))),
        Ok(Request::Change(change)) => encode(apply(&server, change).await),
        Err(_) => encode::<()>(Err(Error::Failed(
            "the running pipeline does not know this request; restart it, if it is of another release"
                .to_owned(),
        ))),
    };
    timeout(TIMEOUT, stream.write_all(&reply?)).await?
}

fn encode<T: Serialize>(reply: Result<T, Error>) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&reply)
}

async fn apply(server: &Arc<Server>, change: Change) -> Result<Changed, Error> {
    let Ok(_permit) = server.changes.try_acquire() else {
        return Err(Error::Failed(format!(
            "the pipeline is still busy with {MOST_CHANGES} other changes; wait for those, and check its disk"
        )));
    };
    let server = Arc::clone(server);
    let work = tokio::task::spawn_blocking(move || {
        let shared = &server.shared;
        let changed = change.apply(&shared.storage, &shared.quarantine, || Ok(shared.wal.log()));
        shared.wake_sinks();
        changed.inspect(|changed| change.log(changed.count))
    });
    work.await.map_err(|error| Error::Failed(format!("the change was cut short: {error}")))?
}

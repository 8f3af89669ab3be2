//! How a running pipeline answers commands. A connection carries one JSON request and one JSON
//! reply.
//!
//! A change or a reload runs on a thread of its own. Nothing else here waits for the disk, so `status` is
//! answered while the disk hangs.

use std::io::{self, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::change::Change;
use super::error::Error;
use super::socket::Listener;
use super::supervisor::Supervisor;
use crate::config::FileIdentity;

const REQUEST_BYTES: u64 = 16 << 10;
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
    Reload {
        file: FileIdentity,
        to_skip: Vec<String>,
    },
}

pub fn ask<T: DeserializeOwned>(mut stream: UnixStream, request: &Request) -> Result<T, Error> {
    let mut exchange = || -> io::Result<Result<T, Error>> {
        // A change to a full quarantine on a slow disk may take as long as it needs.
        let may_be_slow = matches!(request, Request::Change(_) | Request::Reload { .. });
        stream.set_read_timeout((!may_be_slow).then_some(TIMEOUT))?;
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
    /// A long change can outlast the stop, and with this no other process starts under it.
    supervisor: Arc<Supervisor>,
    changes: Semaphore,
}

/// Answers commands until the pipeline stops.
pub async fn serve(supervisor: Arc<Supervisor>) {
    let shared = Arc::clone(&supervisor.shared);
    let server = Arc::new(Server { supervisor, changes: Semaphore::new(MOST_CHANGES) });
    let listening = async {
        loop {
            if let Err(error) = listen(&server).await {
                tracing::warn!("commands cannot reach this pipeline: {error}");
            }
            tokio::time::sleep(LISTEN_AGAIN_AFTER).await;
        }
    };
    let reloading = async {
        loop {
            // Requests that come during a reload make one more.
            shared.reload_request.notified().await;
            let supervisor = Arc::clone(&server.supervisor);
            // It logs its own outcome.
            tokio::task::spawn_blocking(move || supervisor.reload_file(None, &[])).await.ok();
        }
    };
    shared.stop.run_until_cancelled(async { tokio::join!(listening, reloading) }).await;
}

async fn listen(server: &Arc<Server>) -> io::Result<()> {
    let listener = Listener::bind(&server.supervisor.shared.layout().storage.data_dir)?;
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
    let shared = &server.supervisor.shared;
    let reply = match serde_json::from_slice(&request) {
        Ok(Request::Status) => encode(Ok(shared.status())),
        Ok(Request::RetryCounts(number)) => encode(Ok(shared.quarantine.requests.counts(number))),
        Ok(Request::Change(change)) => encode(change_with(&server, move |it| it.change(&change)).await),
        Ok(Request::Reload { file, to_skip }) => encode(change_with(&server, move |it| it.reload_file(Some(&file), &to_skip)).await),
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

async fn change_with<T: Send + 'static>(
    server: &Server,
    work: impl FnOnce(&Supervisor) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let Ok(_permit) = server.changes.try_acquire() else {
        return Err(Error::Failed(format!(
            "the pipeline is still busy with {MOST_CHANGES} other changes; wait for those, and check its disk"
        )));
    };
    let supervisor = Arc::clone(&server.supervisor);
    let work = tokio::task::spawn_blocking(move || work(&supervisor));
    work.await.map_err(|error| Error::Failed(format!("the change was cut short: {error}")))?
}

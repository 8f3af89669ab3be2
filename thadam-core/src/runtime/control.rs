//! The socket in the data directory by which commands reach a running pipeline.
//!
//! A connection carries one JSON request and one JSON reply. The directory's permissions guard it.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use thadam_wal::Lock;
use tokio::net::UnixListener;
use tokio::sync::Semaphore;

use super::Error;
use super::change::Change;
use super::shared::Shared;

const SOCKET: &str = "control.sock";
const REQUEST_BYTES: u64 = 4096;
const AT_ONCE: usize = 4;
const PATIENCE: Duration = Duration::from_secs(10);

/// How often the forecast is fed, and old segments expire.
const CHORES_EVERY: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub enum Request {
    Status,
    Change(Change),
}

/// A socket's path has 107 bytes at most, so it is named through the open directory.
fn with_socket_path<T>(
    data_dir: &Path,
    work: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let dir = File::open(data_dir)?;
    work(&PathBuf::from(format!("/proc/self/fd/{}/{SOCKET}", dir.as_raw_fd())))
}

pub fn connect(data_dir: &Path) -> io::Result<UnixStream> {
    with_socket_path(data_dir, |path| UnixStream::connect(path))
}

pub fn ask<T: DeserializeOwned>(mut stream: UnixStream, request: &Request) -> Result<T, Error> {
    let mut exchange = || -> io::Result<Result<T, Error>> {
        // A change to a full quarantine on a slow disk may take as long as it needs.
        stream.set_read_timeout(matches!(request, Request::Status).then_some(PATIENCE))?;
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

/// Answers commands and does the pipeline's chores, until it stops.
pub async fn serve(shared: Arc<Shared>, lock: Arc<Lock>) {
    let chores = async {
        loop {
            shared.sample();
            if let Err(error) = shared.wal.expire(SystemTime::now()) {
                tracing::warn!("{error}");
            }
            tokio::time::sleep(CHORES_EVERY).await;
        }
    };
    let commands = async {
        loop {
            if let Err(error) = listen(&shared, &lock).await {
                let socket = shared.storage.data_dir.join(SOCKET);
                tracing::warn!(
                    "commands cannot reach this pipeline at {}: {error}",
                    socket.display()
                );
            }
            tokio::time::sleep(CHORES_EVERY).await;
        }
    };
    shared.stop.run_until_cancelled(async { tokio::join!(commands, chores) }).await;
}

async fn listen(shared: &Arc<Shared>, lock: &Arc<Lock>) -> io::Result<()> {
    let listener = with_socket_path(&shared.storage.data_dir, |path| {
        // We hold the lock, so a socket that is there was left by an earlier run.
        std::fs::remove_file(path).ok();
        UnixListener::bind(path)
    })?;
    let turns = Arc::new(Semaphore::new(AT_ONCE));
    while let Ok(turn) = Arc::clone(&turns).acquire_owned().await {
        let stream = listener.accept().await?.0.into_std()?;
        // A long change can outlast the stop, and no other process may start under it.
        let (shared, lock) = (Arc::clone(shared), Arc::clone(lock));
        tokio::task::spawn_blocking(move || {
            // A command that hung up has nobody left to tell.
            answer(&shared, stream).ok();
            drop((turn, lock));
        });
    }
    Ok(())
}

fn answer(shared: &Shared, mut stream: UnixStream) -> io::Result<()> {
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    let reply = match serde_json::from_reader(BufReader::new((&stream).take(REQUEST_BYTES)))? {
        Request::Status => serde_json::to_vec(&Ok::<_, Error>(shared.status()))?,
        Request::Change(change) => {
            let rewind = |sink: &str, since| shared.wal.rewind(sink, since);
            let result = change.apply(&shared.storage, &shared.quarantine, rewind);
            if let Ok(count) = result {
                change.log(count);
            }
            shared.wake_sinks();
            serde_json::to_vec(&result)?
        }
    };
    stream.write_all(&reply)
}

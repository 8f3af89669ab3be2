//! Reads standard input, a named pipe or a device.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use tokio::sync::mpsc::{Receiver, Sender, channel};

use crate::lines::Lines;
use crate::{CHUNK_BYTES, unbuffered};
use thadam_plugin::Capture;
use thadam_plugin::Monitor;

type Chunk = io::Result<Vec<u8>>;

pub struct Stream {
    chunks: Receiver<Chunk>,
    /// Read, and not yet captured.
    held: Vec<u8>,
    skipping: bool,
}

impl Stream {
    /// Reads on a thread that nothing waits for, since a blocked read must not hold up a stop.
    /// Without a `path`, it reads standard input.
    pub fn start(path: Option<PathBuf>, follow: bool, monitor: Monitor) -> io::Result<Self> {
        let (sender, chunks) = channel(1);
        std::thread::Builder::new().name("input".to_owned()).spawn(move || {
            while !sender.is_closed() {
                if let Err(error) = read_to_end(path.as_deref(), &sender, &monitor) {
                    sender.blocking_send(Err(error)).ok();
                    break;
                }
                // A named pipe ends whenever its last writer leaves, and is opened for the next.
                if !(follow && path.as_deref().is_some_and(is_pipe)) {
                    break;
                }
                // The next writer's first line is no part of this one's last.
                sender.blocking_send(Ok(b"\n".to_vec())).ok();
            }
        })?;
        Ok(Self { chunks, held: Vec::new(), skipping: false })
    }

    pub async fn run(&mut self, lines: &Lines, capture: &mut Capture) -> io::Result<()> {
        loop {
            tokio::select! {
                biased;
                chunk = self.chunks.recv() => match chunk {
                    Some(chunk) => self.add(&chunk?, lines, capture).await,
                    None => break,
                },
                () = capture.due() => capture.commit().await,
            }
        }
        self.capture_held(true, lines, capture).await;
        Ok(())
    }

    /// Captures the whole lines that were read, since a stream cannot give them again.
    pub async fn close(mut self, lines: &Lines, capture: &mut Capture) {
        self.chunks.close();
        while let Ok(Ok(chunk)) = self.chunks.try_recv() {
            self.held.extend_from_slice(&chunk);
        }
        self.capture_held(false, lines, capture).await;
        capture.commit().await;
    }

    async fn add(&mut self, chunk: &[u8], lines: &Lines, capture: &mut Capture) {
        self.held.extend_from_slice(chunk);
        // A long line that comes in pieces is searched once, not once for each piece.
        if chunk.contains(&b'\n') || self.held.len() > lines.most_to_hold() {
            self.capture_held(false, lines, capture).await;
            self.held.shrink_to(4 * CHUNK_BYTES);
        }
    }

    async fn capture_held(&mut self, ended: bool, lines: &Lines, capture: &mut Capture) {
        loop {
            let done = lines.capture(&self.held, ended, &mut self.skipping, capture);
            self.held.drain(..done);
            if !capture.is_full() {
                return;
            }
            capture.commit().await;
        }
    }
}

fn read_to_end(path: Option<&Path>, sender: &Sender<Chunk>, monitor: &Monitor) -> io::Result<()> {
    let mut input = path.map_or_else(|| unbuffered(io::stdin()), File::open)?;
    let (metadata, mut done) = (input.metadata()?, 0);
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        let length = match input.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            length => length?,
        };
        if length == 0 || sender.blocking_send(Ok(buffer[..length].to_vec())).is_err() {
            return Ok(());
        }
        done += length as u64;
        if metadata.is_file() {
            monitor.progress(done, metadata.len().max(done));
        }
    }
}

fn is_pipe(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo())
}

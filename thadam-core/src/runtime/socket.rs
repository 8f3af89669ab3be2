//! Where commands find a running pipeline.
//!
//! Its socket is in the data directory, whose permissions guard it. A filesystem that is read-only
//! or full, or that has no sockets, cannot hold one. The pipeline then listens on an abstract
//! socket that is named for the directory, and each end checks the other's user.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};

const FILE: &str = "control.sock";

/// A pipeline's end.
pub struct Listener {
    listener: tokio::net::UnixListener,
    /// The directory's owner, if the socket is abstract.
    owner: Option<u32>,
}

impl Listener {
    /// The caller holds the directory's lock.
    pub fn bind(data_dir: &Path) -> io::Result<Self> {
        let dir = File::open(data_dir)?;
        // Any socket that is there was left by an earlier run.
        std::fs::remove_file(path_in(&dir)).ok();
        let (listener, owner) = match UnixListener::bind(path_in(&dir)) {
            Ok(listener) => (listener, None),
            Err(error) => {
                tracing::warn!(
                    "cannot make {}: {error}; commands reach this pipeline only from its own \
                     network namespace",
                    data_dir.join(FILE).display()
                );
                (UnixListener::bind_addr(&abstract_address(&dir)?)?, Some(dir.metadata()?.uid()))
            }
        };
        listener.set_nonblocking(true)?;
        Ok(Self { listener: tokio::net::UnixListener::from_std(listener)?, owner })
    }

    pub async fn accept(&self) -> io::Result<tokio::net::UnixStream> {
        loop {
            let (stream, _) = self.listener.accept().await?;
            if self.owner.is_none_or(|owner| is_trusted(&stream, owner)) {
                return Ok(stream);
            }
        }
    }
}

/// The error is that of the socket in the directory.
pub fn connect(data_dir: &Path) -> io::Result<UnixStream> {
    let dir = File::open(data_dir)?;
    UnixStream::connect(path_in(&dir)).or_else(|error| {
        let owner = dir.metadata()?.uid();
        let stream = UnixStream::connect_addr(&abstract_address(&dir)?).ok();
        stream.filter(|stream| is_trusted(stream, owner)).ok_or(error)
    })
}

/// A socket's path has 107 bytes at most, so it is named through the open directory.
fn path_in(dir: &File) -> PathBuf {
    format!("/proc/self/fd/{}/{FILE}", dir.as_raw_fd()).into()
}

fn abstract_address(dir: &File) -> io::Result<SocketAddr> {
    let dir = dir.metadata()?;
    SocketAddr::from_abstract_name(format!("thadam/{}/{}", dir.dev(), dir.ino()))
}

/// Whether the other end is root, this user, or the directory's `owner`.
fn is_trusted(stream: impl AsFd, owner: u32) -> bool {
    let trusted = [0, rustix::process::geteuid().as_raw(), owner];
    rustix::net::sockopt::socket_peercred(stream).is_ok_and(|it| trusted.contains(&it.uid.as_raw()))
}

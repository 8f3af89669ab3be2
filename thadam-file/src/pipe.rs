//! Reads standard input, a named pipe or a device without blocking.
//!
//! A read that is dropped has taken nothing out of the pipe, so a stop knows of every byte.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use tokio::net::unix::pipe::Receiver;

use crate::path::unbuffered;

pub struct Pipe {
    file: File,
    pub metadata: Metadata,
    /// Standard input is shared with other programs, so its mode is left as it is.
    may_block: bool,
    /// A named pipe reads as ended until its first writer comes, so it is waited for too.
    must_wait: bool,
}

impl Pipe {
    /// Without a `path`, it is standard input.
    pub fn open(path: Option<&Path>) -> io::Result<Self> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = match path {
            Some(path) => File::from(rustix::fs::open(path, flags, Mode::empty())?),
            None => unbuffered(io::stdin())?,
        };
        Ok(Self { metadata: file.metadata()?, file, may_block: path.is_none(), must_wait: true })
    }

    pub fn is_named(&self) -> bool {
        !self.may_block && self.metadata.file_type().is_fifo()
    }

    /// Whether it is a named pipe with no writer and no data. It may read a byte to find out.
    pub fn is_unused(&mut self, into: &mut Vec<u8>) -> bool {
        let mut byte = [0];
        let read = if self.is_named() { self.file.read(&mut byte).ok() } else { None };
        if read == Some(1) {
            into.extend(byte);
            self.must_wait = false;
        }
        read == Some(0)
    }

    /// How many bytes have been written and not yet read.
    pub fn queued(&self) -> usize {
        if self.metadata.is_file() {
            return 0;
        }
        rustix::io::ioctl_fionread(&self.file).map_or(0, |bytes| bytes as usize)
    }

    /// Returns 0 at the end of the input. Cancel-safe.
    pub async fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if self.must_wait {
                self.readable().await?;
            }
            match self.file.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.must_wait = true,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                read => {
                    self.must_wait = self.may_block;
                    return read;
                }
            }
        }
    }

    /// Registers anew each time: tokio's readiness lasts until a read would block, and here that
    /// read may really block.
    async fn readable(&self) -> io::Result<()> {
        match Receiver::from_file_unchecked(self.file.try_clone()?) {
            Ok(registered) => registered.readable().await,
            // Regular files, and devices such as /dev/null, are always ready and cannot be polled.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
            Err(error) => Err(error),
        }
    }
}

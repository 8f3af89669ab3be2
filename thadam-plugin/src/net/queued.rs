//! What the kernel still holds of the bytes that were written to a TCP socket.
//!
//! A write only reaches the kernel, whose buffer can hold minutes of a slow link. So a timeout that
//! measures progress has to look here.

use std::os::fd::{AsFd, AsRawFd};

/// The bytes that the other end has yet to confirm. 0 if the kernel will not say.
pub fn unconfirmed_bytes(socket: impl AsFd) -> usize {
    ask(socket, libc::TIOCOUTQ)
}

/// The bytes that have yet to be sent for the first time. 0 if the kernel will not say.
pub fn unsent_bytes(socket: impl AsFd) -> usize {
    ask(socket, libc::SIOCOUTQNSD as libc::Ioctl)
}

fn ask(socket: impl AsFd, request: libc::Ioctl) -> usize {
    let mut bytes: libc::c_int = 0;
    // SAFETY: the socket is open while it is borrowed, and either request writes one `c_int`.
    unsafe { libc::ioctl(socket.as_fd().as_raw_fd(), request, &raw mut bytes) };
    usize::try_from(bytes).unwrap_or(0)
}

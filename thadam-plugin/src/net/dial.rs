//! Makes a TCP connection to whichever of a server's addresses answers first, as in RFC 8305.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};

use super::address::Address;

/// How long an address has to itself, before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

/// How often the addresses are dialled afresh while one is silent. TCP's own retries come ever
/// further apart, and would notice a host that is back only seconds later.
const REDIAL_AFTER: Duration = Duration::from_secs(1);

/// Beyond this many, the oldest attempt is given up.
const MOST_ATTEMPTS: usize = 16;

type Attempt = Pin<Box<dyn Future<Output = io::Result<TcpStream>> + Send>>;

/// Looks `address` up, and connects as [`dial_any`] does.
pub async fn dial(address: &Address) -> io::Result<TcpStream> {
    dial_any(&address.resolve().await?).await
}

/// Connects to the first of `addresses` that answers, with Nagle's algorithm off. It fails once
/// they have all failed, and goes on for as long as one is silent.
pub async fn dial_any(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let addresses = alternating_families(addresses);
    let mut attempts = VecDeque::<Attempt>::new();
    let mut error = io::Error::new(io::ErrorKind::NotFound, "the name has no address");
    loop {
        let redial = Instant::now() + REDIAL_AFTER;
        for &address in &addresses {
            if attempts.len() == MOST_ATTEMPTS {
                attempts.pop_front();
            }
            attempts.push_back(Box::pin(connect(address)));
            match next_result(&mut attempts, Instant::now() + HEAD_START).await {
                Some(Ok(socket)) => return Ok(socket),
                Some(Err(failed)) => error = failed,
                None => {}
            }
        }
        while let Some(result) = next_result(&mut attempts, redial).await {
            match result {
                Ok(socket) => return Ok(socket),
                Err(failed) => error = failed,
            }
        }
        if attempts.is_empty() {
            return Err(error);
        }
    }
}

async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

/// Takes out the next attempt to end. `None` if there is none, or none ends by `deadline`.
async fn next_result(
    attempts: &mut VecDeque<Attempt>,
    deadline: Instant,
) -> Option<io::Result<TcpStream>> {
    let ended = poll_fn(|cx| {
        for index in 0..attempts.len() {
            if let Poll::Ready(result) = attempts[index].as_mut().poll(cx) {
                attempts.remove(index);
                return Poll::Ready(Some(result));
            }
        }
        if attempts.is_empty() { Poll::Ready(None) } else { Poll::Pending }
    });
    timeout_at(deadline, ended).await.ok()?
}

/// A network that drops one IPv6 address most likely drops them all, so IPv4 need not wait for them.
fn alternating_families(addresses: &[SocketAddr]) -> Vec<SocketAddr> {
    let mut counts = [0, 0];
    let mut ranked = Vec::new();
    for address in addresses {
        let count = &mut counts[usize::from(address.is_ipv6())];
        ranked.push((*count, *address));
        *count += 1;
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, address)| address).collect()
}

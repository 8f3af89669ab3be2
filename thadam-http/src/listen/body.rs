//! Reads a request's body, within the limits on size, time and shared memory.

use std::future::poll_fn;
use std::pin::Pin;
use std::time::Duration;

use hyper::body::{Body as _, Bytes, Incoming};
use thadam_data::compression::Compression;
use thadam_plugin::listen::{Budget, Share};
use tokio::time::{Instant, sleep};

use super::refusal::Refusal;

/// A body may take any time, so long as it never pauses for this long.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A whole body, as it was sent.
pub struct Body {
    pub bytes: Bytes,
    /// One that came in a single piece is still in its connection's buffer, and has no share.
    share: Option<Share>,
}

impl Body {
    /// `limit` is on its size once inflated.
    pub async fn read(
        mut incoming: Incoming,
        compression: Compression,
        limit: usize,
        budget: &Budget,
    ) -> Result<Self, Refusal> {
        let most = match compression {
            Compression::None => limit,
            // What does not compress grows a little.
            _ => limit + limit / 64 + 1024,
        };
        let check =
            |size| if size > most as u64 { Err(Refusal::TooLarge { limit }) } else { Ok(()) };
        check(incoming.size_hint().lower())?;
        let mut piece = next_piece(&mut incoming, None).await?;
        if incoming.is_end_stream() {
            let bytes = piece.unwrap_or_default();
            return check(bytes.len() as u64).map(|()| Self { bytes, share: None });
        }

        let (share, mut bytes) = (budget.share(Instant::now()), Vec::new());
        while let Some(more) = piece {
            let size = bytes.len() + more.len();
            check(size as u64)?;
            if !share.hold(size, Instant::now()) {
                return Err(Refusal::OutOfMemory);
            }
            bytes.extend_from_slice(&more);
            // The connection can reuse its buffer only once this is gone.
            drop(more);
            piece = next_piece(&mut incoming, Some(&share)).await?;
        }
        Ok(Self { bytes: bytes.into(), share: Some(share) })
    }

    /// Resolves if it must be given up, to make room for other bodies.
    pub async fn lost(&self) {
        lost(self.share.as_ref()).await;
    }
}

async fn lost(share: Option<&Share>) {
    match share {
        Some(share) => share.lost().await,
        None => std::future::pending().await,
    }
}

async fn next_piece(
    incoming: &mut Incoming,
    share: Option<&Share>,
) -> Result<Option<Bytes>, Refusal> {
    let frame = poll_fn(|cx| Pin::new(&mut *incoming).poll_frame(cx));
    let frame = tokio::select! {
        biased;
        frame = frame => frame,
        () = lost(share) => return Err(Refusal::OutOfMemory),
        // No timer is made for a piece that is already there.
        () = async { sleep(LONGEST_PAUSE).await } => return Err(Refusal::Stalled),
    };
    let frame = frame.transpose().map_err(|_| {
        Refusal::BadBody("the body is cut short, or its chunks are malformed".into())
    })?;
    // Trailers are ignored.
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

//! How much larger than its message an event may be.
//!
//! An element of three bytes, `{},`, can stand for a record of fifty named nulls. Without a limit,
//! one such message takes hundreds of times its size in memory.

const BASE_BYTES: usize = 1 << 20;
const FACTOR: usize = 8;
const MAX_BYTES: usize = 64 << 20;

/// How much of a message the events of its elements or records may repeat in all. Without a limit,
/// the work could grow with the square of the message's size.
pub(crate) const MAX_REPEATED_BYTES: usize = 256 << 20;

/// The most bytes that an event's record may take, and likewise its levels.
#[derive(Clone, Copy)]
pub(crate) struct SizeLimit(usize);

impl SizeLimit {
    #[inline]
    pub fn for_payload(bytes: usize) -> Self {
        Self(bytes.saturating_mul(FACTOR).saturating_add(BASE_BYTES).min(MAX_BYTES))
    }

    /// An error is in words that follow the name of what has grown.
    #[inline(always)]
    pub fn check(self, bytes: usize) -> Result<(), String> {
        if bytes <= self.0 { Ok(()) } else { Err(self.exceeded()) }
    }

    #[cold]
    fn exceeded(self) -> String {
        format!(
            "would take over {} bytes, the limit for this message ({} MiB and {FACTOR} times its \
             size, {} MiB at most); read less of it, or `explode` its array",
            self.0,
            BASE_BYTES >> 20,
            MAX_BYTES >> 20
        )
    }
}

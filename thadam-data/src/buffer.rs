//! Keeps a rare large message from holding memory after it is done.

/// What a buffer may keep from one message to the next.
pub(crate) const KEPT_BYTES: usize = 256 << 10;

/// Frees `buffer`, with what it holds, if it has grown past [`KEPT_BYTES`].
#[inline]
pub(crate) fn free_if_large<T>(buffer: &mut Vec<T>) {
    if buffer.capacity() * size_of::<T>() > KEPT_BYTES {
        *buffer = Vec::new();
    }
}

//! Keeps a rare large message from holding memory after it is done.

/// What a buffer may keep from one message to the next.
pub(crate) const KEPT_BYTES: usize = 256 << 10;

/// Frees `buffer`, with what it holds, if it has grown past [`KEPT_BYTES`].
#[inline]
pub(crate) fn free_if_large<T>(buffer: &mut Vec<T>) {
    free_if_over(buffer, KEPT_BYTES);
}

/// As [`free_if_large`], for a buffer that holds many messages and so may keep `kept_bytes`.
#[inline]
pub(crate) fn free_if_over<T>(buffer: &mut Vec<T>, kept_bytes: usize) {
    if buffer.capacity() * size_of::<T>() > kept_bytes {
        *buffer = Vec::new();
    }
}

//! Taking a mutex.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Nothing that runs under these locks panics, so a poisoned one still guards a consistent value.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

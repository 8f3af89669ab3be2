//! Locks that outlast a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A test that fails while it holds a lock should report its own panic, and no second one.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

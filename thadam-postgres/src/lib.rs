//! Thadam's `postgres` sink.

#![warn(missing_docs)]

//! Thadam's HTTP plugins: the `http_listen` source.

#![warn(missing_docs)]

mod listen;

pub use listen::HttpListenConfig;

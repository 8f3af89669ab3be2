//! Thadam's HTTP plugins: the `http_listen` source, and the `http` and `influxdb` sinks.
//!
//! | Module | Holds |
//! |---|---|
//! | `listen` | `http_listen` |
//! | `client` | The HTTP client of both sinks |
//! | `post` | `http` |
//! | `influxdb` | `influxdb` |

#![warn(missing_docs)]

mod client;
mod influxdb;
mod listen;
mod post;

pub use influxdb::InfluxDbConfig;
pub use listen::HttpListenConfig;
pub use post::HttpConfig;

//! The `postgres` sink.
//!
//! Each event is one row, because every statement is an upsert on a unique index that holds
//! `_event_id`: sending an event again is harmless. A statement is a transaction of its own, has no
//! name and leaves nothing in the session, so a pooler may give the next one to another server.
//!
//! Each module uses only those before it: `kind` (types), `layout` (a dataset's table and columns),
//! `error` (what errors mean), `server`, `connection`, `catalog` (what the server has), `upsert`,
//! `table` (making it fit), `rows`, `preview`, `sink`, `config`.

#![warn(missing_docs)]

mod catalog;
mod config;
mod connection;
mod error;
mod kind;
mod layout;
mod preview;
mod rows;
mod server;
mod sink;
mod table;
mod upsert;

pub use config::PostgresConfig;

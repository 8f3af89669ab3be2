//! The `mqtt_listen` source: a modest broker whose acknowledgement means "on disk".
//!
//! | Module | Job |
//! |---|---|
//! | `config` | The keys, and the source |
//! | `serve`, `connection`, `input` | The sockets and the clock |
//! | `broker` | The session rules. It is handed packets and the time. |
//! | `client`, `outbox` | What is kept for one client, and what waits to be sent to it |
//! | `recorder` | What is captured, and with which attributes |
//! | `subscriptions`, `retained`, `stored` | Who gets which messages |
//! | `access`, `passwords`, `acl`, `passwd` | Who may do what, and `thadam passwd` |

mod access;
mod acl;
mod broker;
mod client;
mod config;
mod connection;
mod input;
mod outbox;
mod passwd;
mod passwords;
mod recorder;
mod retained;
mod serve;
mod stored;
mod subscriptions;

pub use config::MqttListenConfig;
pub use passwd::PasswdCommand;

//! The `mqtt_publish` and `mqtt_forward` sinks: one publisher, with two configs.
//!
//! Each module uses only those above it. The first six have no socket.
//!
//! | Module | Job |
//! |---|---|
//! | `topic` | Makes an event's topic |
//! | `message` | Makes its payload, retain flag and properties |
//! | `packs` | Holds a batch's packs, and halves them |
//! | `window` | The publishes in flight, and their packet ids |
//! | `pace` | How fast to send to a broker that throttles |
//! | `blame` | When an event is to blame for a hang-up or a failure code |
//! | `status` | Says `online` and `offline` |
//! | `cap` | Counts what is sent against the caps of `delivery` |
//! | `session` | One connection, and its timeout |
//! | `connector` | Opens connections, and words their errors |
//! | `outbox` | A batch as messages, each of one event or of many |
//! | `controls` | Chooses the message that shows that the broker takes others |
//! | `stream` | Sends many messages at once |
//! | `sender` | Gets a batch through: streams it, and tests its suspects |
//! | `sink` | The `Sink` trait |
//! | `config`, `forward` | The two configs |

pub mod blame;
mod cap;
mod config;
mod connector;
mod controls;
mod forward;
mod message;
mod outbox;
pub mod pace;
mod packs;
mod sender;
mod session;
mod sink;
mod status;
mod stream;
mod topic;
pub mod window;

pub use config::MqttPublishConfig;
pub use forward::MqttForwardConfig;

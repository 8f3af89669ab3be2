//! Every decision of a Modbus client, with no socket and no clock: bytes and times are passed in.
//!
//! | File | Decides |
//! |---|---|
//! | `request` | What a reply to a request looks like |
//! | `tcp`, `rtu`, `exchanges` | Which bytes are that reply |
//! | `plan` | Which points share a request |
//! | `unit` | When a poll gives up, and when a unit is rested |
//! | `schedule` | When polls are due, and how many were left out |

mod exchanges;
mod plan;
mod request;
mod rtu;
mod schedule;
mod tcp;
mod unit;

pub use exchanges::{Exchanges, Framing};
pub use plan::{Limits, Plan};
pub use request::{NoData, Reply, Request};
pub use schedule::Schedule;
pub use unit::Unit;

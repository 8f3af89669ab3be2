//! Derived datasets: each applies one step to the events of another.
//!
//! A step has no clock and no I/O. Its time comes from the log: from the events, and from [`Tick`]s.
//! So the same log gives the same results, wherever a run was cut off and restored.
//!
//! | Module | Job |
//! |---|---|
//! | `config` | A derived dataset as it is written |
//! | `tick` | The messages that tell a step the time |
//! | `series` | Numbers a step's results, so that the next step takes each once |
//! | `output` | Writes a step's events as messages, each an envelope |
//! | `checkpoint` | Writes saved state in pieces |
//! | `contract` | What a step implements |
//! | `on_change`, `sample`, `aggregate`, `silence` | The steps |
//! | `keys` | Each key's state, and which one gives way |
//! | `sparkplug` | The step behind `decode: sparkplug` |
//! | `definition` | The list of steps, and the datasets that read their results and their ticks |
//! | `stepper` | Runs a step over all its keys, and saves and restores it |

mod aggregate;
mod checkpoint;
mod config;
mod contract;
mod definition;
mod keys;
mod on_change;
mod output;
mod sample;
mod series;
mod silence;
mod sparkplug;
mod stepper;
mod tick;

pub use config::DerivedConfig;
pub use contract::Findings;
pub use definition::{Definition, Derived};
pub use output::Output;
pub use stepper::Stepper;
pub use tick::{TICKS, Tick};

pub use crate::message::{dataset_of, source_of};

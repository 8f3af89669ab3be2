//! A batch as packs: many events of one dataset and destination in one message.
//!
//! ```
//! # use thadam_plugin::pack::{PackConfig, Packs, Payload};
//! # use thadam_plugin::{Batch, Rejection};
//! # fn send(topic: &str, bytes: &[u8]) -> std::io::Result<()> { Ok(()) }
//! # fn write(batch: &mut Batch, config: PackConfig) -> std::io::Result<Vec<Rejection>> {
//! let (mut packs, progress) = Packs::of(batch, &config, Payload::Json)?;
//! while let Some(pack) = packs.read(progress, |event, topic| {
//!     topic.push_str(event.dataset.id());
//!     Ok(())
//! })? {
//!     send(pack.destination(), pack.bytes())?;
//!     pack.accept(progress);
//! }
//! Ok(progress.finish())
//! # }
//! ```
//!
//! Where a pack can be refused for one of its events, [`Search`](crate::Search) finds that one.

mod filler;
mod reader;
mod waiting;

pub use filler::Pack;
pub use reader::Packs;
pub use thadam_data::compression::{Compression, Inflater, MAX_INFLATED_BYTES};
pub use thadam_data::pack::{PackConfig, PackFormat, Payload};

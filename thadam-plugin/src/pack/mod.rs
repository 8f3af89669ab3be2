//! A batch as packs: many events of one dataset and destination in one message.
//!
//! ```
//! # use thadam_plugin::pack::{PackConfig, Packs, Payload};
//! # use thadam_plugin::{Batch, Rejection};
//! # fn send(topic: &str, bytes: &[u8]) -> Result<(), String> { Ok(()) }
//! # fn write(batch: &mut Batch, config: PackConfig) -> std::io::Result<Vec<Rejection>> {
//! let (mut packs, progress) = Packs::of(batch, &config, Payload::Json)?;
//! while let Some(pack) = packs.read(progress, |event, topic| {
//!     topic.push_str(event.dataset.id());
//!     Ok(())
//! })? {
//!     let mut unsent = vec![pack];
//!     while let Some(pack) = unsent.pop() {
//!         match send(pack.destination(), pack.bytes()) {
//!             Ok(()) => pack.accept(progress),
//!             Err(reason) => unsent.extend(pack.refuse(progress, &reason)?.into_iter().rev()),
//!         }
//!     }
//! }
//! Ok(progress.finish())
//! # }
//! ```

mod filler;
mod reader;
mod waiting;

pub use filler::Pack;
pub use reader::Packs;
pub use thadam_data::compression::{Compression, Inflater, MAX_INFLATED_BYTES};
pub use thadam_data::pack::{PackConfig, PackFormat, Payload};

//! From a config file to a pipeline that is ready to start.
//!
//! Each step uses only those before it:
//!
//! 1. `file` and `yaml` make a tree of `node`s, which know their places. `brackets` guards the parser.
//! 2. `references` resolves each `${...}` in the tree.
//! 3. `reader` reads a block of the tree into a serde type.
//! 4. `entries`, `storage`, `admin` and `datasets` read their sections.
//! 5. `pipeline` builds the plugins of the `registry`, and checks how they fit together.
//!
//! A mistake goes to the `report` and loading goes on, so that one run finds many.

mod admin;
mod brackets;
mod datasets;
mod delivery;
mod entries;
mod feedback;
mod file;
mod fingerprint;
mod node;
mod origin;
mod pipeline;
mod problem;
mod reader;
mod references;
mod registry;
mod report;
mod schema;
mod storage;
mod unresolved;
mod yaml;

pub use admin::Admin;
pub use delivery::{DeliveryConfig, Order, Start};
pub use entries::Label;
pub(crate) use fingerprint::Fingerprint;
pub(crate) use origin::{FileIdentity, Origin};
pub use pipeline::{BuiltSink, BuiltSource, Pipeline};
pub use problem::{Position, Problem, Problems};
pub use registry::Registry;
pub use report::Strictness;
pub use schema::schema;
pub use storage::{Budget, QuarantineOnFull, StorageConfig};

//! From a stored poll to a record of points.

mod format;
pub mod stored;
mod value;

pub use format::{Point, PointFormat};
pub use value::{Order, ValueLayout, ValueType};

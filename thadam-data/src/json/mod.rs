//! Reads JSON without building a tree.
//!
//! A dataset's pointers share one trie (`paths`). The `scanner` walks a payload once, and notes
//! where the values are that they lead to.

pub(crate) mod checked;
pub(crate) mod decimal;
pub(crate) mod embedded;
mod members;
pub(crate) mod number;
mod order;
pub(crate) mod paths;
pub(crate) mod scalar;
pub(crate) mod scanner;
pub(crate) mod syntax;
pub(crate) mod value;
pub(crate) mod write;

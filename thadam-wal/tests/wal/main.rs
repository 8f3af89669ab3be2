//! The log through its public interface, on the real disk and the simulated one.

mod budget;
mod crashes;
mod cursors;
mod damage;
mod files;
mod merging;
mod model;
mod support;
mod threads;

//! `topics`, `tail` and `draft`, on the real binary.

mod draft;
mod draft_anything;
mod fixture;
mod from_nothing;
mod tail;
mod topics;

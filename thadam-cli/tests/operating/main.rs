//! What an operator sees and does, on the real binary.

mod admin;
mod causes;
mod demo;
mod fixture;
mod logs;
mod losses;
mod monitoring;
mod names;
mod page;
mod quarantine;
mod replay;
mod run;
mod status;
mod terminal;
mod topics;

//! The suite that every sink passes, and the brokers and faults to run it with.

//! Thadam's `modbus` source, and the command `modbus read`.

#![warn(missing_docs)]

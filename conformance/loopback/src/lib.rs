//! An embedded broker, a client and a faulty link, all on loopback.

//! A broker that misbehaves on demand.

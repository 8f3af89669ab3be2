//! The versions of MQTT.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V5,
    V311,
}

impl Version {
    /// As the `protocol` key spells it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::V5 => "v5",
            Self::V311 => "v311",
        }
    }
}

//! MQTT topic filters.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// More than brokers take by default. It bounds the router's recursion.
const MAX_LEVELS: usize = 256;

/// An MQTT topic filter: `+` stands for one level, and a last `#` for any number.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct TopicFilter(String);

impl TryFrom<String> for TopicFilter {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.is_empty() || text.len() > u16::MAX.into() {
            return Err("a topic filter has 1 to 65535 bytes".to_owned());
        }
        if text.split('/').count() > MAX_LEVELS {
            return Err(format!(
                "a topic filter has at most {MAX_LEVELS} levels; a last `#` stands for any more"
            ));
        }
        if text.contains(char::is_control) {
            return Err("a topic filter cannot hold a control character".to_owned());
        }
        let mut levels = text.split('/').peekable();
        while let Some(level) = levels.next() {
            if level.contains(['+', '#']) && level.len() > 1 {
                return Err("`+` and `#` must each fill a whole level, as in `a/+/#`".to_owned());
            }
            if level == "#" && levels.peek().is_some() {
                return Err("`#` must be the last level of a topic filter".to_owned());
            }
        }
        Ok(Self(text))
    }
}

impl std::str::FromStr for TopicFilter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.to_owned().try_into()
    }
}

impl TopicFilter {
    /// As it was written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether a subscription with this filter would get `topic`.
    pub fn matches(&self, topic: &str) -> bool {
        // A leading wildcard never matches a broker's own topics [MQTT-4.7.2-1].
        if topic.starts_with('$') && self.0.starts_with(['+', '#']) {
            return false;
        }
        let mut levels = topic.split('/');
        for wanted in self.0.split('/') {
            match (wanted, levels.next()) {
                ("#", _) => return true,
                (_, Some(level)) if wanted == "+" || wanted == level => {}
                _ => return false,
            }
        }
        levels.next().is_none()
    }
}

impl fmt::Display for TopicFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

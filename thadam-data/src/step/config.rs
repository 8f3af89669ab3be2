//! A derived dataset as it is written. The doc comments here are the configuration reference.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use hashlink::LinkedHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::Span;

/// A dataset that applies one step to the events of another.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DerivedConfig {
    /// The name that sinks take it by, and that its stage has in `status` and in quarantine.
    pub id: String,
    /// The id of the dataset whose events it takes. That may be derived too.
    pub from: String,
    /// The levels for which state is kept; all of them if left out.
    pub(super) by: Option<Vec<String>>,
    /// The most keys that have state. Beyond it, one gives way, and is counted in `evictions`.
    #[serde(default = "default_max_keys")]
    pub(super) max_keys: NonZeroU32,
    /// Passes an event only if it differs from the last one passed.
    pub(super) on_change: Option<OnChangeConfig>,
    /// Passes the first event of each period.
    pub(super) sample: Option<SampleConfig>,
    /// Gives one event for each window of time.
    pub(super) aggregate: Option<AggregateConfig>,
    /// Gives `{"silent": true}` when a key has sent nothing for a while, and `false` when it is back.
    pub(super) silence: Option<SilenceConfig>,
    /// An expression on the levels and fields of the step's events. What fails it is filtered.
    #[serde(rename = "where")]
    pub(super) condition: Option<String>,
}

fn default_max_keys() -> NonZeroU32 {
    const { NonZeroU32::new(100_000).unwrap() }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OnChangeConfig {
    /// Each field to watch, with its deadband: it must move by more than that. Without it, any
    /// change of the record counts. A change of quality always does.
    pub fields: Option<BTreeMap<String, f64>>,
    /// An event also passes once this long has gone by since the last one that did.
    pub heartbeat: Option<Span>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SampleConfig {
    /// The length of a period. Periods are aligned to 1970.
    pub every: Span,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct AggregateConfig {
    /// The length of a window. Windows are aligned to 1970.
    pub every: Span,
    /// How long after its end a window waits for events that are out of order.
    #[serde(default = "default_grace")]
    pub grace: Span,
    /// Each field, with the figures to give of it, such as `temp: [mean, max]` for `temp_mean` and
    /// `temp_max`. They are `mean`, `min`, `max`, `sum`, `first` and `last`.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Vec<Function>>")]
    pub fields: LinkedHashMap<String, Vec<Function>>,
}

fn default_grace() -> Span {
    Span::seconds(5)
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "AggregateFunction")]
pub(super) enum Function {
    Mean,
    Min,
    Max,
    Sum,
    First,
    Last,
}

impl Function {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mean => "mean",
            Self::Min => "min",
            Self::Max => "max",
            Self::Sum => "sum",
            Self::First => "first",
            Self::Last => "last",
        }
    }

    pub fn needs_a_number(self) -> bool {
        !matches!(self, Self::First | Self::Last)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SilenceConfig {
    /// How long a key must have sent nothing, while its source was running.
    pub after: Span,
}

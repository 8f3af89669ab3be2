//! Checks a derived dataset, and makes the datasets that read its stored events and its ticks.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::config::{AggregateConfig, DerivedConfig, OnChangeConfig, SampleConfig, SilenceConfig};
use super::tick::TICKS;
use crate::dataset::config::Decode;
use crate::dataset::schema::{field_config, fields_config};
use crate::dataset::{Dataset, FieldType, Mistake, pointer_to};
use crate::message::source_of;
use crate::suggest;
use crate::units::Span;

const OWN_TOPICS: &str = "$thadam/";

const MOST_SPARKPLUG_NODES: usize = 100_000;

const SHORTEST: Span = Span(Duration::from_millis(1));

/// How many windows the grace may keep open for one key.
const MOST_WINDOWS: u32 = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum StepConfig {
    OnChange(OnChangeConfig),
    Sample(SampleConfig),
    Aggregate(AggregateConfig),
    Silence(SilenceConfig),
    Sparkplug,
}

/// All that a step's state depends on. State that was made under another is of no use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    from: String,
    pub(super) by: Vec<String>,
    pub(super) step: StepConfig,
}

/// A checked derived dataset.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Derived {
    /// What its step does.
    pub definition: Definition,
    /// The most keys that have state.
    pub max_keys: usize,
    /// What its stage reads: its input, and its ticks.
    pub inputs: [Arc<Dataset>; 2],
    /// What sinks take. It reads the events that the stage has stored.
    pub dataset: Arc<Dataset>,
}

impl Derived {
    /// The keys that name a step.
    pub const STEPS: [&str; 4] = ["on_change", "sample", "aggregate", "silence"];

    /// The kind of stage that `decode: sparkplug` runs as.
    pub const SPARKPLUG: &str = "sparkplug";

    /// Whether this is a kind of stage, and not of sink.
    pub fn is_kind(kind: &str) -> bool {
        Self::STEPS.contains(&kind) || kind == Self::SPARKPLUG
    }

    /// The stage that a dataset with `match` needs, if it reads Sparkplug.
    pub fn behind(dataset: &Arc<Dataset>) -> Option<Self> {
        let input = dataset.input.as_ref().filter(|_| dataset.decode == Decode::Sparkplug)?;
        // Births hold whatever is edited, so the definition names nothing of the config.
        let step = StepConfig::Sparkplug;
        Some(Self {
            definition: Definition { from: String::new(), by: Vec::new(), step },
            max_keys: MOST_SPARKPLUG_NODES,
            inputs: [Arc::clone(input), ticks(dataset.id()).ok()?.into()],
            dataset: Arc::clone(dataset),
        })
    }

    /// Checks `config` against its `input`, and gives the dataset or every mistake in it.
    pub fn compile(config: DerivedConfig, input: &Arc<Dataset>) -> Result<Self, Vec<Mistake>> {
        let DerivedConfig { id, from, by, max_keys, condition, .. } = config.clone();
        let mut checker = Checker { input, mistakes: Vec::new() };
        let steps = [
            config.on_change.map(StepConfig::OnChange),
            config.sample.map(StepConfig::Sample),
            config.aggregate.map(StepConfig::Aggregate),
            config.silence.map(StepConfig::Silence),
        ];
        let Ok([step]) = <[_; 1]>::try_from(Vec::from_iter(steps.into_iter().flatten())) else {
            let steps = Self::STEPS.join("`, `");
            checker
                .mistake("", format!("give one step, of `{steps}`; for two, chain two datasets"));
            return Err(checker.mistakes);
        };
        if !input.has_records() {
            checker.mistake(
                "from",
                format!("a step reads records; set the `decode` of `{from}` to json"),
            );
        }
        let by = checker.levels(by);
        let (levels, fields) = checker.results(&step, &by);
        if !checker.mistakes.is_empty() {
            return Err(checker.mistakes);
        }

        let identity: serde_json::Map<_, _> =
            levels.iter().map(|name| (name.clone(), level_config(name, input))).collect();
        let mut stored = json!({
            "id": id, "match": { "source": source_of(&id) }, "decode": "envelope",
            "identity": identity, "fields": fields,
        });
        // A result has its input's topic, and only a filter that names such a topic takes it.
        if input.topic().is_some_and(|filter| filter.as_str().starts_with(OWN_TOPICS)) {
            stored["match"]["topic"] = format!("{OWN_TOPICS}#").into();
        }
        if let Some(condition) = condition {
            stored["where"] = condition.into();
        }
        let mut dataset = compile(stored)?;
        dataset.input = Some(Arc::clone(input));
        dataset.has_windows = input.has_windows || matches!(step, StepConfig::Aggregate(_));
        Ok(Self {
            definition: Definition { from, by, step },
            max_keys: max_keys.get() as usize,
            inputs: [Arc::clone(input), ticks(&id)?.into()],
            dataset: dataset.into(),
        })
    }
}

fn ticks(id: &str) -> Result<Dataset, Vec<Mistake>> {
    compile(json!({ "id": id, "match": { "source": TICKS, "topic": id }, "decode": "raw" }))
}

fn compile(config: Value) -> Result<Dataset, Vec<Mistake>> {
    let mistake =
        |error: serde_json::Error| Mistake { key: String::new(), message: error.to_string() };
    Dataset::compile(serde_json::from_value(config).map_err(|error| vec![mistake(error)])?)
}

struct Checker<'a> {
    input: &'a Dataset,
    mistakes: Vec<Mistake>,
}

impl Checker<'_> {
    fn mistake(&mut self, key: impl Into<String>, message: impl Into<String>) {
        self.mistakes.push(Mistake { key: key.into(), message: message.into() });
    }

    /// The input's levels that `by` names, in the input's order.
    fn levels(&mut self, by: Option<Vec<String>>) -> Vec<String> {
        let known: Vec<&str> = self.input.levels().collect();
        for (index, name) in by.iter().flatten().enumerate() {
            if !known.contains(&name.as_str()) {
                self.mistake(format!("by.{index}"), suggest::unknown("level", name, &known));
            }
        }
        let levels = known.into_iter().map(str::to_owned);
        levels.filter(|level| by.as_ref().is_none_or(|by| by.contains(level))).collect()
    }

    /// The levels of the step's events, and the config of their fields.
    fn results(&mut self, step: &StepConfig, by: &[String]) -> (Vec<String>, Option<Vec<Value>>) {
        let schema = self.input.schema();
        let passed = (schema.levels.clone(), schema.fields.as_deref().map(fields_config));
        let (key, fields) = match step {
            StepConfig::OnChange(config) => {
                self.check_on_change(config);
                return passed;
            }
            StepConfig::Sample(config) => {
                self.check_length("sample.every", config.every);
                return passed;
            }
            StepConfig::Sparkplug => return passed,
            StepConfig::Aggregate(config) => ("aggregate", self.figures(config)),
            StepConfig::Silence(config) => {
                self.check_length("silence.after", config.after);
                ("silence", vec![json!({ "name": "silent", "type": "bool" })])
            }
        };
        let mut names: Vec<&str> = by.iter().map(String::as_str).collect();
        for name in fields.iter().filter_map(|field| field["name"].as_str()) {
            if names.contains(&name) {
                self.mistake(
                    key,
                    format!("its events would have `{name}` twice; rename that level or field"),
                );
            }
            names.push(name);
        }
        (by.to_vec(), Some(fields))
    }

    fn check_length(&mut self, key: &str, length: Span) {
        if length < SHORTEST {
            self.mistake(key, format!("expected at least {SHORTEST}"));
        }
    }

    fn check_on_change(&mut self, config: &OnChangeConfig) {
        if config.fields.as_ref().is_some_and(|fields| fields.is_empty()) {
            self.mistake(
                "on_change.fields",
                "name a field, or leave the key out to watch them all",
            );
        }
        for (name, &deadband) in config.fields.iter().flatten() {
            let key = format!("on_change.fields.{name}");
            let field_type = self.field_type(&key, name);
            if !(deadband.is_finite() && deadband >= 0.0) {
                self.mistake(key, "a deadband is a number, and not below 0");
            } else if deadband > 0.0 && !may_be_number(&field_type) {
                self.mistake(
                    key,
                    format!("`{name}` is a {field_type}, so its deadband can only be 0"),
                );
            }
        }
    }

    fn figures(&mut self, config: &AggregateConfig) -> Vec<Value> {
        self.check_length("aggregate.every", config.every);
        if config.every >= SHORTEST && config.grace.0 > config.every.0 * MOST_WINDOWS {
            self.mistake(
                "aggregate.grace",
                "expected at most 1,000 times `every`; it is 5s if left out",
            );
        }
        let mut fields = vec![json!({ "name": "count", "type": "u64" })];
        for (name, functions) in &config.fields {
            let key = format!("aggregate.fields.{name}");
            let own_type = self.field_type(&key, name);
            if functions.is_empty() {
                self.mistake(&key, "name a figure, such as `mean`");
            }
            for function in functions {
                let mut field_type = own_type.clone();
                if function.needs_a_number() {
                    if !may_be_number(&own_type) && own_type != FieldType::Bool {
                        let function = function.name();
                        self.mistake(
                            &key,
                            format!("`{name}` is a {own_type}, so it has no `{function}`"),
                        );
                    }
                    field_type = FieldType::F64;
                }
                fields.push(field_config(&format!("{name}_{}", function.name()), &field_type));
            }
        }
        fields
    }

    /// Without declared fields, any name may come, with any value.
    fn field_type(&mut self, key: &str, name: &str) -> FieldType {
        let Some(fields) = &self.input.schema().fields else { return FieldType::Json };
        if let Some(field) = fields.iter().find(|field| field.name == name) {
            return field.field_type.clone();
        }
        let known: Vec<&str> = fields.iter().map(|field| field.name.as_str()).collect();
        self.mistake(key, suggest::unknown("field", name, &known));
        FieldType::Json
    }
}

fn may_be_number(field_type: &FieldType) -> bool {
    matches!(
        field_type,
        FieldType::Integer { .. } | FieldType::F32 | FieldType::F64 | FieldType::Json
    )
}

fn level_config(name: &str, input: &Dataset) -> Value {
    let template = format!("{{{}}}", pointer_to(name));
    if input.is_path_level(name) {
        json!({ "template": template, "split": "/" })
    } else {
        template.into()
    }
}

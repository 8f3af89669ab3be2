//! One line of the log, as text or as JSON.

use std::fmt::Debug;

use console::style;
use jiff::Timestamp;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Level};

use crate::figures::counted;
use crate::terminal::{printable, shortened, write_json};

/// A topic alone may have 64 KiB.
const FIELD_BYTES: usize = 2048;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone, PartialEq)]
pub struct Plugin {
    pub role: &'static str,
    pub id: String,
}

pub struct Line {
    pub time: Timestamp,
    pub level: Level,
    pub plugin: Option<Plugin>,
    message: String,
    fields: Map<String, Value>,
    /// How many lines that were held back this one stands for, itself included.
    pub repeats: u64,
}

impl Line {
    pub fn of(event: &Event<'_>, plugin: Option<Plugin>) -> Self {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let (level, message) = (*event.metadata().level(), fields.take("message"));
        // The WAL names the sink that a line is about, from whichever thread it runs on.
        let about_sink = fields.0.contains_key("sink");
        let plugin = if about_sink {
            Some(Plugin { role: "sink", id: fields.take("sink") })
        } else {
            plugin
        };
        Self { plugin, fields: fields.0, ..Self::new(level, message) }
    }

    pub fn about_lost(lines: u64) -> Self {
        let lost = counted(lines, "line", "lines");
        Self::new(Level::WARN, format!("the log lost {lost}, as standard error was not being read"))
    }

    fn new(level: Level, message: String) -> Self {
        Self {
            time: Timestamp::now(),
            level,
            plugin: None,
            message,
            fields: Map::new(),
            repeats: 0,
        }
    }

    /// The message and the fields.
    pub fn text(&self) -> String {
        let fields = self.fields.iter().map(|(name, value)| format!("{name}={value}"));
        match fields.collect::<Vec<_>>().join(" ") {
            fields if fields.is_empty() => self.message.clone(),
            fields => format!("{} [{fields}]", self.message),
        }
    }

    pub fn render(self, format: Format) -> Vec<u8> {
        match format {
            Format::Text => self.into_text().into_bytes(),
            Format::Json => self.into_json(),
        }
    }

    fn into_text(self) -> String {
        let time = style(format!("{:.3}", self.time)).for_stderr().dim();
        let level = style(format!("{:>5}", self.level.as_str())).for_stderr();
        let level = match self.level {
            Level::ERROR => level.red(),
            Level::WARN => level.yellow(),
            _ => level.green(),
        };
        let plugin = self.plugin.as_ref().map(|Plugin { role, id }| format!("{role} {id}: "));
        let text = printable(&(plugin.unwrap_or_default() + &self.text()));
        match self.repeats {
            0 => format!("{time} {level} {text}\n"),
            held => {
                format!("{time} {level} {text} (repeated {})\n", counted(held, "time", "times"))
            }
        }
    }

    fn into_json(self) -> Vec<u8> {
        let mut object = Map::new();
        let mut add = |name: &str, value: Value| {
            object.entry(name).or_insert(value);
        };
        add("time", format!("{:.3}", self.time).into());
        add("level", self.level.as_str().to_ascii_lowercase().into());
        if let Some(Plugin { role, id }) = self.plugin {
            add(role, id.into());
        }
        add("message", self.message.into());
        if self.repeats > 0 {
            add("held_back", self.repeats.into());
        }
        self.fields.into_iter().for_each(|(name, value)| add(&name, value));
        let mut json = Vec::new();
        // Neither a map of values nor a vector can fail.
        write_json(&mut json, &object).ok();
        json
    }
}

#[derive(Default)]
pub struct Fields(Map<String, Value>);

impl Fields {
    /// Removes a field of text. It is empty if there was none.
    pub fn take(&mut self, name: &str) -> String {
        match self.0.shift_remove(name) {
            Some(Value::String(text)) => text,
            other => other.map(|value| value.to_string()).unwrap_or_default(),
        }
    }

    fn add(&mut self, field: &Field, value: impl Into<Value>) {
        self.0.insert(field.name().to_owned(), value.into());
    }
}

impl Visit for Fields {
    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, value);
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, shortened(value, FIELD_BYTES));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

//! The kinds of plugin that a program knows.

use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use thadam_data::suggest;
use thadam_plugin::command::{AnyCommand, Command};
use thadam_plugin::{Setup, Sink, SinkConfig, Source, SourceConfig};

use super::entries::Entry;
use super::node::Node;
use super::reader;
use super::report::Report;

/// The kinds of plugin that a config may name. A kind that is added again replaces the earlier one.
#[derive(Clone)]
pub struct Registry {
    pub(super) sources: Kinds<dyn Source>,
    pub(super) sinks: Kinds<dyn Sink>,
    commands: Vec<AnyCommand>,
    crates: Vec<&'static str>,
}

impl Default for Registry {
    fn default() -> Self {
        Self {
            sources: Kinds { role: "source", known: Vec::new(), left_out: Vec::new() },
            sinks: Kinds { role: "sink", known: Vec::new(), left_out: Vec::new() },
            commands: Vec::new(),
            crates: Vec::new(),
        }
    }
}

impl Registry {
    pub fn source<C: SourceConfig>(mut self) -> Self {
        self.sources.add(C::KIND, &[], C::build);
        self.crates.push(crate_of::<C>());
        self
    }

    pub fn sink<C: SinkConfig>(mut self) -> Self {
        self.sinks.add(C::KIND, &["datasets"], C::build);
        self.crates.push(crate_of::<C>());
        self
    }

    /// Adds a command to the command line. One of Thadam's own by that name keeps its place.
    pub fn command<C: Command>(mut self) -> Self {
        self.commands.retain(|command| command.name != C::NAME);
        self.commands.push(AnyCommand::of::<C>());
        self
    }

    /// As [`sink_left_out`](Self::sink_left_out), for a kind of source.
    pub fn source_left_out(mut self, kind: &'static str, feature: &'static str) -> Self {
        self.sources.left_out.push((kind, feature));
        self
    }

    /// Names a kind of sink that this build leaves out, and the cargo feature that brings it in.
    pub fn sink_left_out(mut self, kind: &'static str, feature: &'static str) -> Self {
        self.sinks.left_out.push((kind, feature));
        self
    }

    #[doc(hidden)]
    pub fn commands(&self) -> &[AnyCommand] {
        &self.commands
    }

    /// The crates that the plugins come from, whose lines belong in the log.
    #[doc(hidden)]
    pub fn crates(&self) -> &[&'static str] {
        &self.crates
    }
}

fn crate_of<T>() -> &'static str {
    let path = std::any::type_name::<T>();
    path.split_once("::").map_or(path, |(name, _)| name)
}

/// A config that has been read, and is ready to make its plugin.
pub(super) type Builder<P> = Box<dyn FnOnce(&mut Setup<'_>) -> Option<Box<P>>>;

type Read<P> = dyn Fn(&mut Node, &mut Report) -> Option<Builder<P>> + Send + Sync;

pub(super) struct Kind<P: ?Sized> {
    /// With `_` for any `-`.
    pub name: String,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
    read: Arc<Read<P>>,
}

/// The kinds of source, or those of sink.
pub(super) struct Kinds<P: ?Sized> {
    pub role: &'static str,
    pub known: Vec<Kind<P>>,
    /// Kinds that this build lacks, each with its cargo feature.
    left_out: Vec<(&'static str, &'static str)>,
}

// Deriving it would ask the plugins themselves to be `Clone`.
impl<P: ?Sized> Clone for Kinds<P> {
    fn clone(&self) -> Self {
        let known = self.known.iter().map(|Kind { name, schema, read }| Kind {
            name: name.clone(),
            schema: *schema,
            read: Arc::clone(read),
        });
        Self { role: self.role, known: known.collect(), left_out: self.left_out.clone() }
    }
}

impl<P: ?Sized + 'static> Kinds<P> {
    /// The `reserved` keys of its `config` are not the plugin's.
    fn add<C: DeserializeOwned + JsonSchema + 'static>(
        &mut self,
        name: &str,
        reserved: &'static [&'static str],
        build: fn(C, &mut Setup<'_>) -> Option<Box<P>>,
    ) {
        let read = move |block: &mut Node, report: &mut Report| -> Option<Builder<P>> {
            let config = reader::read_except(block, reserved, report)?;
            Some(Box::new(move |setup| build(config, setup)))
        };
        let name = name.replace('-', "_");
        self.known.retain(|kind| kind.name != name);
        self.known.push(Kind { name, schema: C::json_schema, read: Arc::new(read) });
    }

    /// Reads the entry's `config` as its kind has it.
    pub fn read(&self, entry: &mut Entry, report: &mut Report) -> Option<Builder<P>> {
        let name = &entry.label.kind;
        if let Some(kind) = self.known.iter().find(|kind| kind.name == *name) {
            return (kind.read)(&mut entry.config, report);
        }
        let node = entry.node.get("kind")?;
        let message = match self.left_out.iter().find(|(kind, _)| kind == name) {
            Some((kind, feature)) => {
                format!(
                    "this binary was built without `{kind}`; build it with `--features {feature}`"
                )
            }
            None => {
                let known: Vec<&str> = self.known.iter().map(|kind| &*kind.name).collect();
                suggest::unknown(&format!("kind of {}", self.role), node.written(), &known)
            }
        };
        report.error(node, message);
        None
    }
}

//! Plugins' config types, erased so that they can be looked up by `kind`.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;

use super::document::{Document, NodeId};
use super::reader::Salvaged;
use super::suggest;
use thadam_plugin::Setup;

/// A config that has been read, and is ready to make its plugin.
pub(crate) type Builder<P> = Box<dyn FnOnce(&mut Setup<'_>) -> Option<Box<P>>>;

type Read<P> = dyn Fn(&Document, NodeId) -> Option<Salvaged<Builder<P>>> + Send + Sync;

pub(crate) struct Kind<P: ?Sized> {
    /// With `_` for any `-`.
    pub name: String,
    pub read: Box<Read<P>>,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
}

impl<P: ?Sized> Kind<P> {
    pub fn required_keys(&self) -> Vec<String> {
        let keys = (self.schema)(&mut SchemaGenerator::default()).remove("required");
        keys.and_then(|keys| serde_json::from_value(keys).ok()).unwrap_or_default()
    }
}

/// The kinds of source, or those of sink.
pub(crate) struct Kinds<P: ?Sized> {
    pub role: &'static str,
    /// The keys of a `config` block that the plugin does not see.
    reserved: &'static [&'static str],
    kinds: Vec<Kind<P>>,
    /// Kinds that this build lacks, each with its cargo feature.
    pub left_out: Vec<(&'static str, &'static str)>,
}

impl<P: ?Sized> Kinds<P> {
    pub fn new(role: &'static str, reserved: &'static [&'static str]) -> Self {
        Self { role, reserved, kinds: Vec::new(), left_out: Vec::new() }
    }

    pub fn add<C>(&mut self, name: &str, build: fn(C, &mut Setup<'_>) -> Option<Box<P>>)
    where
        C: DeserializeOwned + JsonSchema + 'static,
        P: 'static,
    {
        let (name, reserved) = (name.replace('-', "_"), self.reserved);
        let read = move |document: &Document, block| {
            let Salvaged { value, omitted } = document.salvage::<C>(block, reserved)?;
            let builder: Builder<P> = Box::new(move |setup| build(value, setup));
            Some(Salvaged { value: builder, omitted })
        };
        self.kinds.retain(|kind| kind.name != name);
        self.kinds.push(Kind { name, read: Box::new(read), schema: C::json_schema });
    }

    pub fn iter(&self) -> impl Iterator<Item = &Kind<P>> {
        self.kinds.iter()
    }

    pub fn find(&self, name: &str) -> Result<&Kind<P>, String> {
        self.iter().find(|kind| kind.name == name).ok_or_else(|| {
            if let Some((_, feature)) = self.left_out.iter().find(|(kind, _)| *kind == name) {
                return format!(
                    "this binary was built without `{name}`; build it with `--features {feature}`"
                );
            }
            let known: Vec<&str> = self.iter().map(|kind| kind.name.as_str()).collect();
            suggest::unknown(&format!("kind of {}", self.role), name, &known)
        })
    }
}

//! The JSON Schema of a config file, made from the same types that read it.

use schemars::generate::SchemaSettings;
use schemars::transform::transform_subschemas;
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};
use thadam_data::dataset::DatasetConfig;
use thadam_data::step::DerivedConfig;

use super::admin::AdminSection;
use super::delivery::DeliveryConfig;
use super::entries::ID_PATTERN;
use super::registry::{Kinds, Registry};
use super::storage::{PipelineSection, QuarantineSection, WalSection};

/// Describes a config for the plugins in `registry`. A plugin's `config` block is the definition
/// named `source.KIND` or `sink.KIND`.
pub fn schema(registry: &Registry) -> Value {
    let generator = &mut SchemaSettings::draft07().into_generator();
    let datasets = json!({ "datasets": {
        "description": "The ids of the datasets that it takes. Without it, all of them.",
        "type": "array", "items": { "type": "string" }, "minItems": 1, "uniqueItems": true,
    } });
    let mut sink = entry(generator, &registry.sinks, &datasets);
    sink["properties"]["delivery"] = generator.subschema_for::<Option<DeliveryConfig>>().to_value();
    let mut schema = json_schema!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Thadam config",
        "type": "object",
        "properties": {
            "version": { "description": "The version of this format.", "const": 1 },
            "pipeline": generator.subschema_for::<PipelineSection>(),
            "sources": {
                "description": "Where messages come from.",
                "type": "array", "minItems": 1,
                "items": entry(generator, &registry.sources, &json!({})),
            },
            "datasets": {
                "description": "Which messages become which events.",
                "type": ["array", "null"],
                "items": {
                    "if": { "required": ["from"] },
                    "then": generator.subschema_for::<DerivedConfig>(),
                    "else": generator.subschema_for::<DatasetConfig>(),
                },
            },
            "sinks": {
                "description": "Where events go.",
                "type": ["array", "null"],
                "items": sink,
            },
            "wal": generator.subschema_for::<Option<WalSection>>(),
            "quarantine": generator.subschema_for::<Option<QuarantineSection>>(),
            "admin": generator.subschema_for::<Option<AdminSection>>(),
        },
        "required": ["version", "pipeline", "sources"],
        "additionalProperties": false,
        "definitions": generator.take_definitions(true),
    });
    allow_references(&mut schema);
    let mut schema = schema.to_value();
    schema["definitions"]["Reference"] = json!({
        "description": "Text with `${env:NAME}`, `${env:NAME:-default}`, `${file:PATH}` or `${hostname}`.",
        "type": "string", "pattern": r"\$\{.+\}",
    });
    schema
}

/// An entry of `sources` or `sinks`, whose `kind` picks the schema of its `config`.
fn entry<P: ?Sized>(generator: &mut SchemaGenerator, kinds: &Kinds<P>, shared: &Value) -> Value {
    let (mut names, mut cases) = (Vec::new(), Vec::new());
    for kind in &kinds.known {
        let mut config = (kind.schema)(generator).to_value();
        for (key, property) in shared.as_object().into_iter().flatten() {
            config["properties"][key] = property.clone();
        }
        config["additionalProperties"] = false.into();
        let required = if config.get("required").is_some() { vec!["config"] } else { Vec::new() };
        let definition = format!("{}.{}", kinds.role, kind.name);
        let mut spellings = vec![kind.name.clone(), kind.name.replace('_', "-")];
        spellings.dedup();
        cases.push(json!({
            "if": { "properties": { "kind": { "enum": spellings } }, "required": ["kind"] },
            "then": {
                "properties": { "config": { "$ref": format!("#/definitions/{definition}") } },
                "required": required,
            },
        }));
        names.extend(spellings);
        generator.definitions_mut().insert(definition, config);
    }
    json!({
        "type": "object",
        "properties": {
            "id": {
                "description": "Names it in datasets, in `status` and in the data directory.",
                "type": "string", "pattern": ID_PATTERN,
            },
            "kind": { "description": "Which plugin it is.", "enum": names },
            "config": { "description": "The keys of that kind." },
        },
        "required": ["id", "kind"],
        "additionalProperties": false,
        "allOf": cases,
    })
}

/// Lets a `${...}` stand for any scalar that is not free text.
fn allow_references(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else { return };
    // Which `kind` a reference stands for is not known, so no case applies to it.
    let condition = keywords.shift_remove("if");
    transform_subschemas(&mut allow_references, schema);
    let Some(keywords) = schema.as_object_mut() else { return };
    if let Some(condition) = condition {
        keywords.shift_insert(0, "if".to_owned(), condition);
    }
    // With a reference in each of its choices, `oneOf` would find too many that fit.
    if let Some(choices) = keywords.shift_remove("oneOf") {
        keywords.insert("anyOf".to_owned(), choices);
    }
    let has_type = |wanted: &str| match keywords.get("type") {
        Some(Value::Array(types)) => types.iter().any(|name| name == wanted),
        other => other.is_some_and(|name| name == wanted),
    };
    let is_restricted = ["enum", "const", "pattern"].iter().any(|key| keywords.contains_key(*key));
    let is_literal =
        ["integer", "number", "boolean"].into_iter().any(has_type) && !has_type("string");
    if !is_restricted && !is_literal {
        return;
    }
    let (annotations, rules): (serde_json::Map<_, _>, serde_json::Map<_, _>) =
        std::mem::take(keywords)
            .into_iter()
            .partition(|(key, _)| ["description", "default", "examples"].contains(&key.as_str()));
    *keywords = annotations;
    keywords.insert("anyOf".to_owned(), json!([rules, { "$ref": "#/definitions/Reference" }]));
}

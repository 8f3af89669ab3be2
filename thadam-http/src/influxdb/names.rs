//! What line protocol can say as a name or a tag, and which names a server keeps for itself.

use std::collections::HashMap;

use thadam_plugin::Setup;
use thadam_plugin::dataset::{Dataset, FieldSchema, FieldType};

use super::server::Server;

pub const QUALITY_FIELD: &str = "quality_code";

/// Joins the names of a nested value.
pub const SEPARATOR: char = '.';

/// InfluxDB drops such a field in silence, or mistakes it for a column of its own.
#[inline]
pub fn is_reserved(name: &str) -> bool {
    matches!(name, "time" | QUALITY_FIELD | "_time" | "_field" | "_measurement")
}

/// Where in a line a text stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Measurement,
    Tag,
    Field,
}

/// Appends `text` so that `server` reads the same text, or says why nothing would make it.
#[inline]
pub fn escape(
    text: &str,
    role: Role,
    server: Server,
    out: &mut Vec<u8>,
) -> Result<(), &'static str> {
    let is_special = |byte| matches!(byte, b',' | b'=' | b' ' | b'"' | b'\\' | b'\n' | b'\r');
    if !text.bytes().any(is_special) {
        out.extend_from_slice(text.as_bytes());
        return Ok(());
    }
    let is_victoria = server == Server::VictoriaMetrics;
    let mut bytes = text.bytes().peekable();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\n' | b'\r' => return Err("has a line break, which line protocol cannot escape"),
            b'"' if is_victoria && role == Role::Field => {
                return Err("has a `\"`, which VictoriaMetrics would misread");
            }
            b'\\' if is_victoria => out.push(b'\\'),
            b'\\' if matches!(bytes.peek(), None | Some(b',' | b'=' | b' ' | b'"')) => {
                return Err("has a `\\` at its end, or before a space, `,`, `=` or `\"`, which \
                            InfluxDB would take for an escape");
            }
            b'=' if role == Role::Measurement => {}
            b',' | b'=' | b' ' => out.push(b'\\'),
            _ => {}
        }
        out.push(byte);
    }
    Ok(())
}

/// Reports the names in the sink's datasets that the server would refuse, drop or confuse.
pub fn check(server: Option<Server>, has_bucket: bool, setup: &mut Setup<'_>) {
    let is_victoria = server == Some(Server::VictoriaMetrics);
    let rules = Rules {
        server: server.unwrap_or(Server::InfluxDb),
        reserves_underscore: has_bucket && !is_victoria,
    };
    let mut owners = HashMap::new();
    for dataset in setup.datasets().to_vec() {
        let (id, mut fields) = (dataset.id(), Vec::new());
        flatten(dataset.schema().fields.as_deref().unwrap_or_default(), "", &mut fields);
        for mistake in rules.mistakes(&dataset, &fields) {
            setup.error("datasets", format!("dataset `{id}`: {mistake}; rename it"));
        }
        if !is_victoria {
            continue;
        }
        fields.push((QUALITY_FIELD.to_owned(), &FieldType::Bool));
        for (name, field_type) in &fields {
            let metric = format!("{id}_{name}");
            if matches!(field_type, FieldType::Str | FieldType::Bytes | FieldType::Time) {
                let warning = format!(
                    "dataset `{id}`: VictoriaMetrics stores no text, so `{name}` is left out; \
                     make it a level, or a number with `map`"
                );
                setup.warn("datasets", warning);
            } else if let Some(other) = owners.insert(metric.clone(), id.to_owned())
                && other != id
            {
                let mistake = format!(
                    "datasets `{other}` and `{id}` would both write the metric `{metric}`; rename \
                     a dataset or a field"
                );
                setup.error("datasets", mistake);
            }
        }
    }
}

struct Rules {
    server: Server,
    reserves_underscore: bool,
}

impl Rules {
    fn mistakes(&self, dataset: &Dataset, fields: &[(String, &FieldType)]) -> Vec<String> {
        let levels = dataset.levels().map(|name| ("the level", name, Role::Tag));
        let fields = fields.iter().map(|(name, _)| ("the field", name.as_str(), Role::Field));
        let names = [("the id", dataset.id(), Role::Measurement)].into_iter();
        let (mut mistakes, mut seen) = (Vec::new(), Vec::new());
        for (what, name, role) in names.chain(levels).chain(fields) {
            let is_repeated = seen.contains(&name);
            seen.extend((role != Role::Measurement).then_some(name));
            let problem = match self.problem(name, role) {
                _ if is_repeated => "is also the name of a level or of a nested field",
                Some(problem) => problem,
                None => continue,
            };
            mistakes.push(format!("{what} `{}` {problem}", name.escape_debug()));
        }
        mistakes
    }

    fn problem(&self, name: &str, role: Role) -> Option<&'static str> {
        match role {
            Role::Measurement if name.starts_with('#') => Some("would make each line a comment"),
            Role::Tag | Role::Field if name == QUALITY_FIELD => {
                Some("has the name of the field that holds each event's quality")
            }
            Role::Tag | Role::Field if is_reserved(name) || name == "__name__" => {
                Some("has a name that the server keeps for itself")
            }
            _ if self.reserves_underscore && name.starts_with('_') => {
                Some("starts with `_`, which InfluxDB 2 reserves")
            }
            _ => escape(name, role, self.server, &mut Vec::new()).err(),
        }
    }
}

/// Lists the declared fields under the names that they get in a line.
fn flatten<'a>(fields: &'a [FieldSchema], prefix: &str, out: &mut Vec<(String, &'a FieldType)>) {
    for FieldSchema { name, field_type, .. } in fields {
        match field_type {
            FieldType::Record(inner) => flatten(inner, &format!("{prefix}{name}{SEPARATOR}"), out),
            _ => out.push((format!("{prefix}{name}"), field_type)),
        }
    }
}

//! Makes the reference in `docs/configuration.md` from the schema.

use serde_json::Value;

pub fn markdown(schema: &Value) -> String {
    let reference = Reference { definitions: &schema["definitions"] };
    let section = |key: &str| &schema["properties"][key];
    let mut parts = Vec::new();
    for key in ["pipeline", "wal", "quarantine", "admin"] {
        parts.push((format!("`{key}`"), section(key)));
    }
    parts.push(("A dataset".to_owned(), &section("datasets")["items"]["else"]));
    parts.push(("A derived dataset".to_owned(), &section("datasets")["items"]["then"]));
    let delivery = &section("sinks")["items"]["properties"]["delivery"];
    parts.push(("A sink's `delivery`".to_owned(), delivery));
    for (name, definition) in schema["definitions"].as_object().unwrap() {
        if let Some((role, kind)) = name.split_once('.') {
            parts.push((format!("The `{kind}` {role}"), definition));
        }
    }
    parts.into_iter().map(|(title, schema)| reference.section(&title, schema)).collect()
}

struct Reference<'a> {
    definitions: &'a Value,
}

impl<'a> Reference<'a> {
    fn section(&self, title: &str, schema: &'a Value) -> String {
        let mapping = self.mapping(schema).unwrap();
        format!(
            "\n### {title}\n\n{}\n\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n{}",
            description(mapping),
            self.rows("", mapping, &[]),
        )
    }

    /// A row for each key, and for the keys within it. `outer` keeps records from nesting for ever.
    fn rows(&self, prefix: &str, mapping: &'a Value, outer: &[&Value]) -> String {
        let outer = [outer, &[mapping]].concat();
        let mut rows = String::new();
        for (key, schema) in mapping["properties"].as_object().unwrap() {
            let required = mapping["required"].as_array();
            let default = match &schema["default"] {
                _ if required.is_some_and(|keys| keys.contains(&key.as_str().into())) => {
                    "required".to_owned()
                }
                Value::Null => String::new(),
                default => code(default),
            };
            let (kind, meaning) = (self.kind(schema), self.meaning(schema).replace('|', "\\|"));
            rows += &format!("| `{prefix}{key}` | {kind} | {default} | {meaning} |\n");

            let items = self.forms(schema).into_iter().find_map(|form| form.get("items"));
            let (inner, step) = items.map_or((schema, "."), |items| (items, "[]."));
            if let Some(inner) = self.mapping(inner).filter(|inner| !outer.contains(inner)) {
                rows += &self.rows(&format!("{prefix}{key}{step}"), inner, &outer);
            }
        }
        rows
    }

    /// The schema, and all that it refers to or offers as a choice.
    fn forms(&self, schema: &'a Value) -> Vec<&'a Value> {
        let target = target(schema).filter(|name| *name != "Reference");
        let choices = ["anyOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array());
        let within =
            target.map(|name| &self.definitions[name]).into_iter().chain(choices.flatten());
        [schema].into_iter().chain(within.flat_map(|form| self.forms(form))).collect()
    }

    fn mapping(&self, schema: &'a Value) -> Option<&'a Value> {
        self.forms(schema).into_iter().find(|form| form.get("properties").is_some())
    }

    fn kind(&self, schema: &'a Value) -> String {
        let mut names = Vec::new();
        for form in self.forms(schema) {
            match (target(form), form.get("const").or(form.get("enum"))) {
                (Some("Span"), _) => return "duration".to_owned(),
                (Some("Size"), _) => return "size".to_owned(),
                (_, Some(values)) => names.extend(one_or_many(values).map(code)),
                _ => names.extend(one_or_many(&form["type"]).filter_map(|name| {
                    Some(match name.as_str()? {
                        "null" => return None,
                        "string" => "text".to_owned(),
                        "object" => "mapping".to_owned(),
                        "array" => "list".to_owned(),
                        other => other.to_owned(),
                    })
                })),
            }
        }
        if names.is_empty() { "any".to_owned() } else { names.join(", ") }
    }

    /// The key's description, and that of each value that it can take.
    fn meaning(&self, schema: &'a Value) -> String {
        let forms = self.forms(schema);
        let choices = forms.iter().filter_map(|form| {
            let value = form["anyOf"][0].get("const")?;
            form.get("description").map(|_| format!("<br>{}: {}", code(value), description(form)))
        });
        description(schema) + &choices.collect::<String>()
    }
}

fn target(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.strip_prefix("#/definitions/")
}

fn one_or_many(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter()
}

fn description(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().replace('\n', " ")
}

fn code(value: &Value) -> String {
    format!("`{}`", value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

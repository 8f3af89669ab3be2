//! The lists `sources`, `datasets` and `sinks`, and what their entries have in common.

use std::collections::HashMap;

use thadam_data::step::Derived;

use super::fingerprint::Fingerprint;
use super::node::{Node, Value};
use super::reader;
use super::report::Report;

const SOURCE_KEYS: &[&str] = &["id", "kind", "config"];
const SINK_KEYS: &[&str] = &["id", "kind", "config", "delivery"];
/// Each runs on a thread of its own, and each sink is checked against each dataset.
const MOST_PLUGINS: usize = 1_000;
const LONGEST_ID: usize = 64;
pub(super) const ID_PATTERN: &str = "^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$";

/// Names a source, a sink, or the stage of a derived dataset.
#[derive(Clone, Debug)]
pub struct Label {
    /// Safe as a file name.
    pub id: String,
    pub kind: String,
}

impl Label {
    /// Whether it names a derived or Sparkplug dataset. Its `kind` is then the step, or `sparkplug`.
    pub fn is_stage(&self) -> bool {
        Derived::is_kind(&self.kind)
    }
}

/// The labels of the datasets that a stage runs.
pub(super) fn stages(root: &Node) -> Vec<Label> {
    let datasets = root.get("datasets").into_iter().flat_map(|list| &list.children);
    let label = |dataset: &Node| {
        let step = Derived::STEPS.into_iter().find(|step| dataset.get(step).is_some());
        let decode = dataset.scalar("decode").map(|decode| &*decode.text);
        let step = step.or(decode.filter(|decode| *decode == Derived::SPARKPLUG))?;
        Some(Label { id: dataset.scalar("id")?.text.to_string(), kind: step.to_owned() })
    };
    datasets.filter_map(label).collect()
}

/// One entry of `sources` or `sinks`.
pub(super) struct Entry {
    /// A part that is missing or bad is empty.
    pub label: Label,
    /// The entry, less its `config`.
    pub node: Node,
    pub config: Node,
}

impl Entry {
    /// Of all but the key `left_out` of its `config`.
    pub fn fingerprint(&self, left_out: Option<&str>) -> Fingerprint {
        let config = self.config.children.iter().filter(|it| Some(&*it.key) != left_out);
        Fingerprint::default().and_members(&self.node.children).and_members(config)
    }
}

/// Takes the mappings of the list `section` out of `root`.
pub(super) fn items(root: &mut Node, section: &str, report: &mut Report) -> Vec<Node> {
    // With only sources a pipeline still captures, for `topics`, `tail` and `draft` to read.
    let is_optional = section != "sources";
    if !is_optional {
        report.missing(root, section);
    }
    let list = root.take(section).filter(|list| !(is_optional && list.value == Value::Null));
    let Some(list) = list else { return Vec::new() };
    if list.value != Value::List {
        report.error(&list, "expected a list, in which each entry starts with `- id:`");
        return Vec::new();
    }
    if list.children.is_empty() {
        report.add(&list, is_optional, "the list is empty, so nothing is delivered");
    }
    let (mut items, mut lines) = (list.children, HashMap::new());
    for item in &mut items {
        if item.value != Value::Mapping {
            report.error(item, "expected a mapping that starts with `id:`");
        } else if let Some(id) = item.get_mut("id").filter(|id| id.is_scalar()) {
            check_id(id, &mut lines, report);
        }
    }
    items.retain(|item| item.value == Value::Mapping);
    items
}

/// Ids name files, and some filesystems ignore letter case. `lines` has the ids that are taken.
fn check_id(id: &mut Node, lines: &mut HashMap<String, u32>, report: &mut Report) {
    let is_safe = id.text.len() <= LONGEST_ID
        && id.text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && id.text.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter));
    if !is_safe {
        let rule = "an id is 1 to 64 ASCII letters, digits, `-`, `_` or `.`, and starts with a \
                    letter or a digit";
        report.error(id, rule);
        id.mute();
    } else if let Some(line) = lines.insert(id.text.to_lowercase(), id.position.line) {
        report.error(
            id,
            format!("the id `{}` is taken on line {line}; choose another", id.written()),
        );
    }
}

/// Takes `sources` or `sinks` out of `root`.
pub(super) fn plugins(root: &mut Node, section: &str, report: &mut Report) -> Vec<Entry> {
    let items = items(root, section, report);
    if let Some(extra) = items.get(MOST_PLUGINS) {
        report.error(extra, format!("there are more {section} than the limit of 1,000"));
    }
    let entries = items.into_iter().take(MOST_PLUGINS).map(|mut node| {
        let advice = "a plugin's own keys go under `config`";
        let keys = if section == "sinks" { SINK_KEYS } else { SOURCE_KEYS };
        reader::check_keys(&mut node, keys, Some(advice), report);
        let mut text = |key| {
            report.missing(&node, key);
            node.get_mut(key)
                .and_then(|value| reader::read::<String>(value, report))
                .unwrap_or_default()
        };
        let label = Label { id: text("id"), kind: text("kind").replace('-', "_") };
        let config =
            node.take("config").unwrap_or_else(|| node.default_member("config", &().into()));
        Entry { label, node, config }
    });
    entries.collect()
}

//! The draft for Sparkplug B, whose births say what the metrics are.

use thadam_data::filter::TopicFilter;
use thadam_data::step::{Derived, Output, Stepper};

use super::item::{Item, Line};
use super::names;
use super::samples::Samples;
use super::trial::{Context, Undecodable};
use crate::decoding::Decoding;

const NAMESPACE: &str = "spBv1.0";

/// For a filter of Sparkplug's topics, one of its whole group, since no alias has a name without
/// the births. Any other is left as it is.
pub fn with_births(filter: TopicFilter) -> TopicFilter {
    let wider = match Vec::from_iter(filter.as_str().split('/'))[..] {
        [NAMESPACE, group, _, ..] => format!("{NAMESPACE}/{group}/#").parse().ok(),
        _ => None,
    };
    wider.unwrap_or(filter)
}

/// The whole draft, if these are Sparkplug's messages. It is tried in a stage of its own.
pub fn draft(item: &Item, samples: &mut Samples, context: &Context<'_>) -> Option<Item> {
    let is_sparkplug = |topic: &&str| topic.split('/').next() == Some(NAMESPACE);
    let are_json = samples.iter().all(|captured| captured.message.payload.starts_with(b"{"));
    if are_json || !samples.topics().iter().all(is_sparkplug) {
        return None;
    }
    let mut item = item.clone();
    item.id = names::free("metrics", &context.taken_ids);
    item.filter.take_if(|filter| filter == "#");
    item.filter.get_or_insert(format!("{NAMESPACE}/#"));
    item.format = vec![Line::new("decode", Derived::SPARKPLUG, "guess: by the topics")];
    item.notes.push("Each metric is an event, with its group, node, device and name.".to_owned());

    let stage = Derived::behind(&context.compile(&item).ok()?)?;
    let mut stepper = Stepper::new(&stage.definition, stage.max_keys, 0);
    let (mut decoding, mut output) = (Decoding::new(&stage.inputs[0]), Output::new(&item.id, 0));
    let mut in_order = Vec::from_iter(samples.iter());
    in_order.sort_by_key(|captured| captured.sequence);
    let mut undecodable = Undecodable::default();
    for captured in in_order {
        let pushed = decoding.each(&captured, |event| stepper.push(&event?, false, &mut output));
        pushed.unwrap_or_else(|reason| undecodable.add(&captured, reason));
        output.clear();
    }
    undecodable.leave_out(&mut item, samples);
    Some(item)
}

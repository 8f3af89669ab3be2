//! Drafts a dataset from captured messages, for `thadam draft`.
//!
//! It reads no payload itself. Each format is tried as a dataset, through the config's loader and the
//! decoder, and so is the finished text: what is printed is what was checked.
//!
//! | Module | Job |
//! |---|---|
//! | `names` | Names for the dataset, its levels and its fields |
//! | `item` | The draft, and its YAML |
//! | `samples` | The messages that it is drawn from |
//! | `clock` | Which values are times, and how they are written |
//! | `shape` | What the values at one place in the payloads have in common |
//! | `trial` | Runs a draft over the samples |
//! | `formats`, `sparkplug` | How the payloads are written |
//! | `types` | A field's type, from its shape |
//! | `layout` | `explode`, `time`, `quality` and `fields`, from the payloads' shape |
//! | `levels` | `identity`, from the topics |

mod clock;
mod formats;
mod item;
mod layout;
mod levels;
mod names;
mod samples;
mod shape;
mod sparkplug;
mod trial;
mod types;

use anyhow::bail;

use self::item::{Field, Item, Line};
pub use self::samples::Samples;
pub use self::sparkplug::with_births;
pub use self::trial::Context;
use crate::figures::{counted, messages};

/// Gives an item of the config's `datasets` that accepts every message that it was drawn from.
pub fn draft(mut samples: Samples, context: &Context<'_>) -> anyhow::Result<String> {
    let source = samples.source().to_owned();
    let id = names::of_dataset(context.filter, &source, &context.taken_ids);
    let filter = context.filter.map(|filter| filter.as_str().to_owned());
    let mut item = Item { id, source, filter, ..Item::default() };

    let bare = context.compile(&item)?;
    let mut has_levels = bare.levels().next().is_some();
    let mut taken_names = Vec::new();
    if has_levels || bare.schema().fields.is_some() {
        item.notes.push("The source gives it its fields.".to_owned());
        context.undecodable(&item, &samples)?.leave_out(&mut item, &mut samples);
        taken_names.extend(bare.schema().fields.iter().flatten().map(|field| field.name.clone()));
    } else if let Some(sparkplug) = sparkplug::draft(&item, &mut samples, context) {
        return Ok(with_origin(sparkplug, &samples).to_string());
    } else if let Some(shape) = formats::choose(&mut item, &mut samples, context)? {
        layout::fill(&mut item, &shape);
        taken_names.extend(item.fields.iter().map(|field| field.name.clone()));
        taken_names.extend(shape.members.keys().cloned());
    }
    has_levels |= context.filter.is_none() && samples.topics().len() == 1;
    if !has_levels {
        item.levels = levels::of(context.filter, &samples.topics(), taken_names);
    }
    if samples.is_empty() {
        bail!(
            "each such message was cut short or refused, or its source cannot read it; `tail` shows them"
        );
    }
    let mut item = with_origin(item, &samples);
    loop {
        let reasons = match context.undecodable(&item, &samples) {
            Ok(undecodable) if undecodable.sequences.is_empty() => return Ok(item.to_string()),
            Ok(undecodable) => undecodable.reasons,
            Err(invalid) => vec![invalid.to_string()],
        };
        if !loosen(&mut item, &reasons) {
            bail!("no dataset takes these messages: {}", reasons[0]);
        }
    }
}

fn with_origin(mut item: Item, samples: &Samples) -> Item {
    let topics = samples.topics();
    let on = match topics.len() {
        ..2 => String::new(),
        count => format!(" on {}", counted(count as u64, "topic", "topics")),
    };
    let newest = if samples.has_older { "the newest " } else { "" };
    item.notes.insert(0, format!("Drawn from {newest}{}{on}.", messages(samples.len() as u64)));
    if samples.faulty > 0 {
        item.notes.push(format!("Left out: {} cut short or refused.", messages(samples.faulty)));
    }
    item
}

/// Gives up the guess that the `reasons` blame, or failing that, one guess after another. Returns
/// whether there was any left.
fn loosen(item: &mut Item, reasons: &[String]) -> bool {
    let is_blamed = |words: &str| reasons.iter().any(|reason| reason.contains(words));
    let mut has_widened = false;
    for field in &mut item.fields {
        if ["`", "["].iter().any(|end| is_blamed(&format!("field `{}{end}", field.name))) {
            has_widened |= widen(field);
        }
    }
    let gives_up = |key: &mut Option<Line>, words| is_blamed(words) && key.take().is_some();
    if has_widened || gives_up(&mut item.time, "time `") || gives_up(&mut item.quality, "quality `")
    {
        return true;
    }
    let has_layout = !item.fields.is_empty() || item.time.is_some() || item.explode.is_some();
    if has_layout && !is_blamed("level `") {
        (item.fields, item.time, item.quality, item.explode) = Default::default();
        item.notes.push("No list of fields fits, so the members pass through.".to_owned());
        return true;
    }
    !std::mem::take(&mut item.levels).is_empty()
}

/// A `nan` is read as null at first, and so shows only here.
fn widen(field: &mut Field) -> bool {
    let wider = match field.type_name.replace("i64", "f64").replace("u64", "f64") {
        float if float != field.type_name => float,
        _ if field.type_name == "json" => return false,
        _ => "json".to_owned(),
    };
    let notes = vec![format!("guess: not every value is {}", field.type_name)];
    *field = Field { type_name: wider, notes, ..Field::new(&field.name, &field.from) };
    true
}

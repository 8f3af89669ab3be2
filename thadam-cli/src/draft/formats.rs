//! Finds out how the payloads are written, by trying each format.

use serde_json::Number;

use super::item::{Item, Line, mapping, quoted};
use super::names::BUILT_IN;
use super::samples::Samples;
use super::shape::{MOST_SHAPES, Shape, Visit};
use super::trial::Context;

const MAGIC_NUMBERS: [(&str, &[u8]); 2] = [("gzip", b"\x1f\x8b"), ("zstd", b"\x28\xb5\x2f\xfd")];

/// A format still counts if it reads all but fewer than one in this many messages. A stray broken
/// message belongs in quarantine, and is no reason to give up all types.
const STRAY: usize = 10;

/// Sets the item's format, takes out of `samples` what it does not read, and gives the shape of the
/// records. Raw bytes have none.
pub fn choose(
    item: &mut Item,
    samples: &mut Samples,
    context: &Context<'_>,
) -> anyhow::Result<Option<Shape>> {
    let payloads = || samples.iter().map(|it| it.message.payload).filter(|it| !it.is_empty());
    let filled = payloads().count();
    let most_undecodable = filled.saturating_sub(1) / STRAY;
    let mut probe = Item { without_empty: (1..samples.len()).contains(&filled), ..item.clone() };
    for (name, magic) in MAGIC_NUMBERS {
        if payloads().filter(|it| it.starts_with(magic)).count()
            >= (filled - most_undecodable).max(1)
        {
            probe.format.push(Line::new("decompress", name, ""));
        }
    }
    let with = |lines: &[Line]| Item { format: [lines, &probe.format].concat(), ..probe.clone() };
    let decode = |name: &str, note: &str| vec![Line::new("decode", name, note)];

    let (mut texts, text) = (Texts::default(), decode("text", "guess: it is not all JSON"));
    let not_text = context.read_records(&with(&text), samples, most_undecodable, |record, _| {
        texts.add(record["value"].as_str().unwrap_or_default());
    })?;
    let mut candidates = vec![decode("envelope", ""), Vec::new(), decode("json_lines", "")];
    if not_text.sequences.len() + texts.binary <= most_undecodable {
        candidates.extend(texts.as_csv());
        candidates.push(text);
    } else {
        candidates.extend(["cbor", "msgpack"].map(|it| decode(it, "guess: the bytes fit it")));
    }

    let mut best_json = 0;
    for lines in candidates {
        let (mut shape, mut room) = (Shape::default(), MOST_SHAPES);
        let name = lines.first().map_or("json", |line| &line.value);
        let undecodable = context.read_records(
            &with(&lines),
            samples,
            most_undecodable,
            |record, captured| {
                shape.add(&record, &mut Visit { captured, room: &mut room }, 0);
            },
        )?;
        if name == "json" {
            best_json = shape.objects + shape.arrays;
        }
        // Most short runs of bytes are some scalar in these, and an empty array is a pack.
        let is_chance = match name {
            "cbor" | "msgpack" => shape.scalars() + shape.nulls > 0,
            "envelope" | "json_lines" | "csv" => shape.values() == 0,
            _ => false,
        };
        if undecodable.sequences.len() > most_undecodable || is_chance {
            continue;
        }
        *item = with(&lines);
        if name == "envelope" {
            shape.members.retain(|key, _| !BUILT_IN.contains(&key.as_str()));
        } else if name == "text" && best_json > 0 {
            item.notes
                .push("Some of them are JSON: a narrower --topic may give its fields.".into());
        }
        undecodable.leave_out(item, samples);
        return Ok(Some(shape));
    }
    item.format =
        decode("raw", "guess: bytes of no known format, which a sink can send as they are");
    Ok(None)
}

/// What the payloads that are text say of themselves.
#[derive(Default)]
struct Texts {
    /// How many are UTF-8 only by chance.
    binary: usize,
    first_line: Option<String>,
    first_lines_differ: bool,
    has_lone_line: bool,
    second_line: Option<String>,
}

impl Texts {
    fn add(&mut self, text: &str) {
        self.binary += usize::from(text.contains(|it| it < '\t'));
        let mut lines = text.lines().filter(|line| !line.trim().is_empty());
        let Some(first) = lines.next() else { return };
        self.first_lines_differ |= self.first_line.get_or_insert_with(|| first.into()) != first;
        match lines.next() {
            Some(second) => _ = self.second_line.get_or_insert_with(|| second.into()),
            None => self.has_lone_line = true,
        }
    }

    /// The keys for CSV, if a row has cells and one of them is a number. The decoder then tells
    /// whether every row has as many.
    fn as_csv(&self) -> Option<Vec<Line>> {
        let first = self.first_line.as_deref().filter(|line| !line.starts_with(['{', '[']))?;
        let delimiter = [';', '\t', '|', ','].into_iter().find(|&it| first.contains(it))?;
        let is_number = |cell: &str| cell.trim().replace(',', ".").parse::<Number>().is_ok();
        let has_number = |line: &str| line.split(delimiter).any(is_number);
        let has_header = !(self.first_lines_differ || self.has_lone_line || has_number(first));
        let row = if has_header { self.second_line.as_deref()? } else { first };
        let (mut keys, mut note) = (Vec::new(), "");
        if !has_header {
            let count = first.split(delimiter).count();
            let names = Vec::from_iter((1..=count).map(|number| format!("column_{number}")));
            keys.push(("columns", format!("[{}]", names.join(", "))));
            note = "guess: there is no header, so name the columns here and in `fields`";
        }
        if delimiter != ',' {
            keys.push(("delimiter", quoted(&delimiter.to_string())));
        }
        if row.split(delimiter).any(|cell| cell.contains(',') && is_number(cell)) {
            keys.push(("decimal", quoted(",")));
        }
        let mut lines = vec![Line::new("decode", "csv", "guess: the rows have equally many cells")];
        lines.extend((!keys.is_empty()).then(|| Line::new("csv", mapping(&keys), note)));
        has_number(row).then_some(lines)
    }
}

//! A field's type, from the values that it has had.

use indicatif::HumanCount;

use super::item::{Field, mapping, pointer, quoted};
use super::names;
use super::shape::{Leaf, Shape};

/// What devices send in place of a number that they do not have.
const NO_NUMBER: [&str; 9] =
    ["", "-", "n/a", "na", "nan", "none", "null", "unavailable", "unknown"];

/// A leaf, and how a pointer gets to where its path starts.
pub struct Member<'a> {
    pub leaf: Leaf<'a>,
    pub start: &'static str,
    /// How many objects it could have been in.
    pub chances: u64,
}

impl<'a> Member<'a> {
    pub fn all_of(shape: &'a Shape, start: &'static str) -> Vec<Self> {
        let chances = shape.values() + shape.nulls;
        shape.leaves().into_iter().map(|leaf| Self { leaf, start, chances }).collect()
    }

    pub fn pointer(&self) -> String {
        format!("{}{}", self.start, pointer(&self.leaf.path))
    }
}

pub fn fields(members: &[Member<'_>]) -> Vec<Field> {
    let paths = Vec::from_iter(members.iter().map(|member| member.leaf.path.as_slice()));
    let field = |(member, name): (&Member<'_>, String)| {
        let mut field = Field::new(&name, &member.pointer());
        let shape = member.leaf.shape;
        choose(&mut field, member.leaf.key(), shape);
        let absent = member.chances.saturating_sub(shape.values() + shape.nulls);
        for (count, how) in [(absent, "absent"), (shape.nulls, "null")] {
            if count > 0 && shape.values() > 0 {
                let (count, all) = (HumanCount(count), HumanCount(member.chances));
                field.notes.push(format!("{how} in {count} of {all}"));
            }
        }
        field
    };
    members.iter().zip(names::of_fields(&paths)).map(field).collect()
}

fn choose(field: &mut Field, key: &str, shape: &Shape) {
    let values = shape.values();
    let (type_name, guess) = if values == 0 {
        ("json", "it has had no value yet".to_owned())
    } else if shape.arrays == values {
        return list(field, key, shape);
    } else if shape.objects + shape.series == values {
        ("json", "it has no fixed keys".to_owned())
    } else if shape.bools == values {
        ("bool", String::new())
    } else if shape.bools > 0 || shape.scalars() < values {
        ("json", "its values are of several types".to_owned())
    } else if let Some(time_guess) = shape.clock.time_guess(key, values) {
        field.options = time_guess.keys;
        ("ts", time_guess.note)
    } else {
        let (type_name, guess) = number_or_text(field, shape);
        let mixed = "a time, but its unit differs between messages";
        (type_name, if shape.clock.mixes_units(key) { mixed } else { guess }.to_owned())
    };
    field.type_name = type_name.to_owned();
    field.notes.extend((!guess.is_empty()).then(|| format!("guess: {guess}")));
}

fn number_or_text(field: &mut Field, shape: &Shape) -> (&'static str, &'static str) {
    let Shape { numbers, quoted: in_quotes, words, .. } = shape;
    let are_among = |known: &[&str]| {
        !shape.has_other_words && words.iter().all(|it| known.contains(&it.to_lowercase().as_str()))
    };
    let fractions = numbers.fractions + in_quotes.fractions;
    if numbers.count + in_quotes.count == 0 {
        let is_switch =
            words.len() > 1 && (are_among(&["on", "off"]) || are_among(&["true", "false"]));
        return if is_switch { ("bool", "only these two words so far") } else { ("str", "") };
    } else if !are_among(&NO_NUMBER) {
        return (
            "str",
            if numbers.count > 0 { "some values are numbers, and some text" } else { "" },
        );
    } else if numbers.count + fractions == 0 {
        return ("str", "digits in quotes; i64 if it is a quantity");
    }
    if !words.is_empty() {
        let words = Vec::from_iter(words.iter().map(|word| quoted(word)));
        let nulls = Vec::from_iter(words.iter().map(|word| (word.as_str(), "null".to_owned())));
        field.options.push(("map", mapping(&nulls)));
        field.notes.push("guess: these words stand for no value".to_owned());
    }
    let exceeds_i64 = numbers.exceeds_i64 || in_quotes.exceeds_i64;
    if fractions > 0 || (exceeds_i64 && (numbers.has_negative || in_quotes.has_negative)) {
        ("f64", if in_quotes.count > 0 { "numbers, though in quotes" } else { "" })
    } else {
        (if exceeds_i64 { "u64" } else { "i64" }, "no fraction seen; else f64")
    }
}

fn list(field: &mut Field, key: &str, shape: &Shape) {
    match shape.elements.as_deref() {
        Some(elements) if elements.is_record() => {
            field.type_name = "record".to_owned();
            field.fields = fields(&Member::all_of(elements, ""));
            field
                .notes
                .push("guess: one list; `explode` makes an event of each element".to_owned());
        }
        elements => choose(field, key, elements.unwrap_or(&Shape::default())),
    }
    field.type_name = format!("list<{}>", field.type_name);
}

//! What the values at one place in the payloads have in common.

use std::collections::BTreeSet;

use hashlink::LinkedHashMap;
use serde_json::{Map, Number, Value};

use super::clock::{self, Clock};

/// An object with more keys, or longer ones, has data for keys.
const MOST_MEMBERS: usize = 500;
const LONGEST_KEY: usize = 200;

/// How many members all the shapes of a draft may have, and how deep it looks for them.
pub const MOST_SHAPES: usize = 5000;
const DEEPEST: usize = 16;

const MOST_WORDS: usize = 8;
const LONGEST_WORD: usize = 20;

/// Each count is of values.
#[derive(Default)]
pub struct Shape {
    pub nulls: u64,
    pub bools: u64,
    pub numbers: Numbers,
    /// Strings that hold a number, as JSON would write it.
    pub quoted: Numbers,
    /// Other strings, and which they are while they are few and short.
    pub texts: u64,
    pub words: BTreeSet<String>,
    pub has_other_words: bool,
    pub clock: Clock,
    /// Those within a string count too, since a pointer goes on into them.
    pub objects: u64,
    pub members: LinkedHashMap<String, Shape>,
    /// Not all its members are listed.
    pub is_open: bool,
    pub arrays: u64,
    pub empty_arrays: u64,
    /// Objects whose keys are times. Their members count as elements.
    pub series: u64,
    pub keys: Clock,
    pub elements: Option<Box<Shape>>,
}

#[derive(Default)]
pub struct Numbers {
    pub count: u64,
    pub fractions: u64,
    pub has_negative: bool,
    pub exceeds_i64: bool,
}

/// What goes along with a value on its way into a shape.
pub struct Visit<'a> {
    /// When it was captured, in seconds since 1970.
    pub captured: f64,
    /// How many more members may get a shape.
    pub room: &'a mut usize,
}

impl Numbers {
    fn add(&mut self, number: &Number) {
        self.count += 1;
        self.fractions += u64::from(number.is_f64());
        self.has_negative |= number.as_i64().is_some_and(i64::is_negative);
        self.exceeds_i64 |= number.is_u64() && !number.is_i64();
    }
}

impl Shape {
    /// How many are not null.
    pub fn values(&self) -> u64 {
        self.scalars() + self.objects + self.arrays + self.series
    }

    pub fn scalars(&self) -> u64 {
        self.bools + self.numbers.count + self.quoted.count + self.texts
    }

    /// Whether its members can stand for it: all are known, and it is never anything else.
    pub fn is_record(&self) -> bool {
        self.objects == self.values() && !self.members.is_empty() && !self.is_open
    }

    pub fn add(&mut self, value: &Value, visit: &mut Visit<'_>, depth: usize) {
        match value {
            Value::Null => self.nulls += 1,
            Value::Bool(_) => self.bools += 1,
            Value::Number(number) => {
                self.numbers.add(number);
                self.clock.add_number(number.as_f64().unwrap_or_default(), visit.captured);
            }
            Value::String(text) => {
                match text.starts_with('{').then(|| serde_json::from_str(text)) {
                    Some(Ok(members)) => self.add_members(&members, visit, depth),
                    _ => self.add_text(text, visit.captured),
                }
            }
            Value::Array(elements) => {
                self.arrays += 1;
                self.empty_arrays += u64::from(elements.is_empty());
                self.add_elements(elements.iter(), visit, depth);
            }
            Value::Object(members) if is_series(members) => {
                self.series += 1;
                members.keys().for_each(|key| self.keys.add_text(key, visit.captured));
                self.add_elements(members.values(), visit, depth);
            }
            Value::Object(members) => self.add_members(members, visit, depth),
        }
    }

    fn add_text(&mut self, text: &str, captured: f64) {
        self.clock.add_text(text, captured);
        if let Ok(number) = text.parse::<Number>() {
            self.quoted.add(&number);
            return self.clock.add_number(number.as_f64().unwrap_or_default(), captured);
        }
        self.texts += 1;
        if self.words.len() < MOST_WORDS && text.len() <= LONGEST_WORD {
            self.words.insert(text.to_owned());
        } else {
            self.has_other_words |= !self.words.contains(text);
        }
    }

    fn add_elements<'a>(
        &mut self,
        elements: impl Iterator<Item = &'a Value>,
        visit: &mut Visit<'_>,
        depth: usize,
    ) {
        for element in elements.take_while(|_| depth < DEEPEST) {
            self.elements.get_or_insert_default().add(element, visit, depth + 1);
        }
    }

    fn add_members(&mut self, members: &Map<String, Value>, visit: &mut Visit<'_>, depth: usize) {
        self.objects += 1;
        for (key, value) in members {
            if !self.members.contains_key(key) {
                let is_full = self.members.len() == MOST_MEMBERS || *visit.room == 0;
                self.is_open |= is_full || key.len() > LONGEST_KEY || depth >= DEEPEST;
                if self.is_open {
                    return;
                }
                *visit.room -= 1;
                self.members.insert(key.clone(), Shape::default());
            }
            if let Some(member) = self.members.get_mut(key) {
                member.add(value, visit, depth + 1);
            }
        }
    }
}

fn is_series(members: &Map<String, Value>) -> bool {
    !members.is_empty() && members.keys().all(|key| clock::is_rfc3339(key))
}

/// A value that becomes one field, and the keys that lead to it.
#[derive(Clone)]
pub struct Leaf<'a> {
    pub path: Vec<&'a str>,
    pub shape: &'a Shape,
}

impl Shape {
    /// Its members, and theirs in place of those that are records. Anything else is its own leaf.
    pub fn leaves(&self) -> Vec<Leaf<'_>> {
        if !self.is_record() {
            return vec![Leaf { path: Vec::new(), shape: self }];
        }
        let mut leaves = Vec::new();
        for (key, member) in &self.members {
            for mut leaf in member.leaves() {
                leaf.path.insert(0, key);
                leaves.push(leaf);
            }
        }
        leaves
    }
}

impl<'a> Leaf<'a> {
    pub fn key(&self) -> &'a str {
        self.path.last().copied().unwrap_or_default()
    }
}

//! The format that the source lends its datasets: today's points, read from a poll of any age.

use std::collections::HashMap;
use std::sync::Arc;

use thadam_data::dataset::{FieldSchema, FieldType, SourceFormat};
use thadam_data::event::Quality;
use thadam_data::filter::TopicFilter;
use thadam_data::message::Message;

use super::stored::Blocks;
use super::value::ValueLayout;
use crate::address::Block;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Point {
    name: String,
    /// Its name as a JSON key, with the colon.
    key: String,
    block: Block,
    layout: ValueLayout,
}

impl Point {
    pub fn new(name: &str, block: Block, layout: ValueLayout) -> Self {
        let key = format!("{}:", serde_json::Value::from(name));
        Self { name: name.to_owned(), key, block, layout }
    }

    pub fn block(&self) -> Block {
        self.block
    }

    /// Appends its value, if the poll has one.
    fn write(&self, blocks: &mut Blocks<'_>, json: &mut Vec<u8>) -> Option<()> {
        let (data, before) = blocks.find(self.block)?;
        if self.block.table.holds_bits() {
            self.layout.write(&[0, data[before / 8] >> (before % 8) & 1], json)
        } else {
            self.layout.write(&data[2 * before..][..self.block.data_bytes()], json)
        }
    }
}

/// Each unit's topic and points.
#[derive(Debug)]
pub struct PointFormat {
    units: Vec<(String, Arc<[Point]>)>,
    by_topic: HashMap<String, usize>,
}

impl PointFormat {
    pub fn new(units: Vec<(String, Arc<[Point]>)>) -> Self {
        let by_topic = units.iter().enumerate().map(|(index, (topic, _))| (topic.clone(), index));
        Self { by_topic: by_topic.collect(), units }
    }
}

impl SourceFormat for PointFormat {
    fn fields(&self, topics: Option<&TopicFilter>) -> Vec<FieldSchema> {
        let units =
            self.units.iter().filter(|(topic, _)| topics.is_none_or(|it| it.matches(topic)));
        let (mut fields, mut places) = (Vec::new(), HashMap::new());
        for point in units.flat_map(|(_, points)| points.iter()) {
            let own_type = point.layout.value_type.field_type();
            let place = *places.entry(&point.name).or_insert_with(|| {
                fields.push(FieldSchema::new(&point.name, own_type.clone()));
                fields.len() - 1
            });
            fields[place].field_type = common_type(&fields[place].field_type, own_type);
        }
        fields
    }

    fn knows(&self, topic: &str) -> bool {
        self.by_topic.contains_key(topic)
    }

    fn write_record(&self, message: &Message<'_>, json: &mut Vec<u8>) -> Result<Quality, String> {
        let unit = self.by_topic.get(message.topic).ok_or(
            "no unit of the source has this topic now, so its points are unknown; give a unit \
             that `topic` again, and retry",
        )?;
        let points = &self.units[*unit].1;
        let mut blocks = Blocks::of(message.payload)?;
        let mut unread = 0;
        json.push(b'{');
        for point in points.iter() {
            json.extend_from_slice(point.key.as_bytes());
            if point.write(&mut blocks, json).is_none() {
                json.extend_from_slice(b"null");
                unread += 1;
            }
            json.push(b',');
        }
        json.pop_if(|last| *last == b',');
        json.push(b'}');
        Ok(match unread {
            0 => Quality::Good,
            _ if unread == points.len() => Quality::Bad,
            _ => Quality::Uncertain,
        })
    }
}

/// A type that holds the values of both exactly, for units that give one name different types.
fn common_type(one: &FieldType, other: FieldType) -> FieldType {
    use FieldType::{F32, F64, Integer, Json};
    match (one, &other) {
        _ if *one == other => other,
        (&Integer { signed, bits }, &Integer { signed: also, bits: more }) if signed == also => {
            Integer { signed, bits: bits.max(more) }
        }
        (Integer { signed: true, .. }, Integer { bits: ..64, .. })
        | (Integer { bits: ..64, .. }, Integer { signed: true, .. }) => {
            Integer { signed: true, bits: 64 }
        }
        (F32 | F64 | Integer { bits: ..64, .. }, F32 | F64 | Integer { bits: ..64, .. }) => F64,
        _ => Json,
    }
}

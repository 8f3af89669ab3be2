//! Makes an event's topic, by the rules of either sink.

use std::fmt::Write;

use thadam_plugin::event::Event;
use thadam_plugin::template::{Origin, Piece, Template};

const LONGEST_TOPIC: usize = u16::MAX as usize;

const RESERVED: &str = "starts with `$`, which brokers reserve; `mqtt_forward` allows that";

pub(super) enum TopicRule {
    /// That of `mqtt_publish`, which rejects an event with an unfit value.
    Strict(Template),
    /// That of `mqtt_forward`, which encodes such a value. A template for each of its datasets.
    Encoding(Vec<Template>),
}

impl TopicRule {
    /// Writes the topic into an empty string, or gives the reason to reject the event.
    #[inline]
    pub fn render(&self, event: &Event<'_>, topic: &mut String) -> Result<(), String> {
        topic.shrink_to(LONGEST_TOPIC);
        let checked = match self {
            Self::Strict(template) => {
                template.render(event, topic, check_value).map(|()| check_unreserved(topic))
            }
            Self::Encoding(templates) => templates[event.key.part.dataset.unwrap_or(0) as usize]
                .render_spans(event, |origin, text| match origin {
                    Origin::Payload => push_encoded(text, topic),
                    _ => topic.push_str(text),
                })
                .map(|()| check_characters(topic)),
        };
        checked
            .map_err(|error| format!("cannot render the topic: {error}"))?
            .and(check_length(topic))
            .map_err(|problem| format!("the rendered topic {problem}"))
    }
}

/// For `mqtt_forward`: whether MQTT allows it.
pub(super) fn check_topic(topic: &str) -> Result<(), String> {
    check_characters(topic).and(check_length(topic)).map_err(|fault| format!("the topic {fault}"))
}

pub(super) fn check_template(template: &Template) -> Result<(), String> {
    check_topic(&sample(template))
}

pub(super) fn check_strict_template(template: &Template) -> Result<(), String> {
    let sample = sample(template);
    let levels = match sample.split('/').any(str::is_empty) {
        true => Err("has an empty level; `mqtt_forward` allows that"),
        false => Ok(()),
    };
    check_unreserved(&sample).and(levels).map_err(|problem| format!("the topic {problem}"))?;
    check_topic(&sample)
}

fn sample(template: &Template) -> String {
    let pieces = template.pieces().iter();
    pieces.map(|piece| if let Piece::Text(text) = piece { text.as_str() } else { "x" }).collect()
}

/// What a device wrote must add no level, and must not reach the broker's own topics.
#[inline]
fn push_encoded(value: &str, topic: &mut String) {
    for character in value.chars() {
        let is_special = character == '/' || character == '%' || fault_of(character).is_some();
        if is_special || character == '$' && topic.is_empty() {
            for byte in character.encode_utf8(&mut [0; 4]).bytes() {
                let _ = write!(topic, "%{byte:02X}");
            }
        } else {
            topic.push(character);
        }
    }
}

#[inline]
fn check_value(piece: &Piece, value: &str) -> Result<(), &'static str> {
    if value.is_empty() {
        return Err("is empty");
    }
    if value.bytes().all(|byte| is_plain(byte) && byte != b'/') {
        return Ok(());
    }
    if matches!(piece, Piece::Topic) {
        check_characters(value)
    } else if value.contains('/') {
        Err("contains `/`; `mqtt_forward` would encode it")
    } else if value.contains(['+', '#']) {
        Err("contains a wildcard, `+` or `#`; `mqtt_forward` would encode it")
    } else if value.contains(char::is_control) {
        Err("contains NUL or another control character; `mqtt_forward` would encode it")
    } else {
        check_characters(value)
    }
}

#[inline]
fn is_plain(byte: u8) -> bool {
    matches!(byte, b' '..=b'~') && !matches!(byte, b'+' | b'#')
}

#[inline]
fn check_characters(text: &str) -> Result<(), &'static str> {
    if text.bytes().all(is_plain) {
        return Ok(());
    }
    text.chars().find_map(fault_of).map_or(Ok(()), Err)
}

/// Brokers close the connection on these.
#[inline]
fn fault_of(character: char) -> Option<&'static str> {
    match u32::from(character) {
        _ if matches!(character, '+' | '#') => Some("contains a wildcard, `+` or `#`"),
        _ if character.is_control() => Some("contains NUL or another control character"),
        code if matches!(code, 0xfdd0..=0xfdef) || code & 0xfffe == 0xfffe => {
            Some("contains a Unicode non-character")
        }
        _ => None,
    }
}

#[inline]
fn check_unreserved(topic: &str) -> Result<(), &'static str> {
    if topic.starts_with('$') { Err(RESERVED) } else { Ok(()) }
}

#[inline]
fn check_length(topic: &str) -> Result<(), &'static str> {
    match topic.len() {
        0 => Err("is empty; give the sink a `topic` with some text"),
        1..=LONGEST_TOPIC => Ok(()),
        _ => Err("is longer than 65535 bytes"),
    }
}

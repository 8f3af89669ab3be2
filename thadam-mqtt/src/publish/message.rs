//! Makes an event's message, and holds the rules that it must keep. Knows nothing of sending.

use thadam_plugin::event::Event;
use thadam_plugin::template::{Piece, Template};

const LONGEST_TOPIC: usize = u16::MAX as usize;

/// What is published for an event.
#[derive(Clone, Copy)]
pub(super) struct Message<'a> {
    pub topic: &'a str,
    pub payload: &'a [u8],
    pub retain: bool,
}

pub(super) struct MessageFormat {
    template: Template,
    longest_payload: usize,
    retain: bool,
    topic: String,
}

impl MessageFormat {
    pub fn new(template: Template, longest_payload: usize, retain: bool) -> Self {
        Self { template, longest_payload, retain, topic: String::new() }
    }

    /// Whether any message may be retained.
    pub fn retains(&self) -> bool {
        self.retain
    }

    /// The message, or the reason to reject the event. One that `is_late` is not retained, since
    /// its topic may have a newer value.
    #[inline]
    pub fn render<'a>(
        &'a mut self,
        event: &Event<'a>,
        is_late: bool,
    ) -> Result<Message<'a>, String> {
        let payload = event.json()?;
        if payload.len() > self.longest_payload {
            return Err(format!(
                "the envelope has {} bytes, over the sink's `max_message_bytes` of {}",
                payload.len(),
                self.longest_payload
            ));
        }
        self.topic.clear();
        self.topic.shrink_to(LONGEST_TOPIC);
        self.template
            .render(event, &mut self.topic, check_value)
            .map_err(|error| format!("cannot render the topic: {error}"))?;
        check_whole(&self.topic).map_err(|problem| format!("the rendered topic {problem}"))?;
        Ok(Message { topic: &self.topic, payload, retain: self.retain && !is_late })
    }
}

pub(super) fn check_template(template: &Template) -> Result<(), String> {
    let sample: String = template
        .pieces()
        .iter()
        .map(|piece| if let Piece::Text(text) = piece { text.as_str() } else { "x" })
        .collect();
    let levels = match sample.split('/').any(str::is_empty) {
        true => Err("has an empty level"),
        false => Ok(()),
    };
    check_characters(&sample)
        .and(check_whole(&sample))
        .and(levels)
        .map_err(|problem| format!("the topic {problem}"))
}

#[inline]
fn check_value(piece: &Piece, value: &str) -> Result<(), &'static str> {
    if value.is_empty() {
        return Err("is empty");
    }
    let is_plain = |byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'/' | b'+' | b'#');
    if value.bytes().all(is_plain) {
        return Ok(());
    }
    if !matches!(piece, Piece::Topic) && value.contains('/') {
        return Err("contains `/`");
    }
    check_characters(value)
}

/// Brokers close the connection on these.
fn check_characters(text: &str) -> Result<(), &'static str> {
    text.chars().try_for_each(|character| match u32::from(character) {
        _ if matches!(character, '+' | '#') => Err("contains a wildcard, `+` or `#`"),
        _ if character.is_control() => Err("contains NUL or another control character"),
        code if matches!(code, 0xfdd0..=0xfdef) || code & 0xfffe == 0xfffe => {
            Err("contains a Unicode non-character")
        }
        _ => Ok(()),
    })
}

#[inline]
fn check_whole(topic: &str) -> Result<(), &'static str> {
    if topic.starts_with('$') {
        Err("starts with `$`, which brokers reserve")
    } else if topic.len() > LONGEST_TOPIC {
        Err("is longer than 65535 bytes")
    } else {
        Ok(())
    }
}

//! Keeps secrets out of what a server says. Many repeat a request's URL or headers in an error.

use percent_encoding::percent_decode_str;

/// A shorter part of a URL or of a header is taken for a plain word.
const SHORTEST_SECRET: usize = 8;

const HIDDEN: &str = "***";

/// The texts that must reach neither the log nor quarantine, the longest first.
#[derive(Clone, Default)]
pub struct Redaction(Vec<String>);

impl Redaction {
    pub fn hide(&mut self, secret: &str) {
        // Stars for a letter or two would garble the text, and so give them away.
        if secret.len() >= 4 {
            let place = self.0.partition_point(|other| other.len() > secret.len());
            self.0.insert(place, secret.to_owned());
        }
    }

    /// For a path, a query or a header, any part of which may be a key.
    pub fn hide_parts(&mut self, text: &str) {
        let parts = text.split(['/', '?', '&', '=', ' ', ';']);
        for part in parts.filter(|part| part.len() >= SHORTEST_SECRET) {
            self.hide(part);
            self.hide(&percent_decode_str(part).decode_utf8_lossy());
        }
    }

    pub fn apply(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN))
    }
}

/// A value as its config writes it, with stars for each `${...}`.
pub fn without_references(written: &str) -> String {
    let (mut shown, mut depth) = (String::new(), 0_u32);
    let mut characters = written.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '$' if characters.next_if_eq(&'{').is_some() => {
                shown += if depth == 0 { HIDDEN } else { "" };
                depth += 1;
            }
            '}' if depth > 0 => depth -= 1,
            _ if depth == 0 => shown.push(character),
            _ => {}
        }
    }
    shown
}

//! A draft, and its text as an item of `datasets`.

use std::fmt::{self, Display, Formatter, Write};

use thadam_data::dataset::pointer_to;

/// A comment that would make a line longer goes above it.
const WIDTH: usize = 80;

/// Keys with their values, which are YAML already.
pub type Keys = Vec<(&'static str, String)>;

/// One key of the dataset, with its value as YAML, and a comment unless that is empty.
#[derive(Clone)]
pub struct Line {
    pub key: String,
    pub value: String,
    pub note: String,
}

impl Line {
    pub fn new(key: &str, value: impl Into<String>, note: impl Into<String>) -> Self {
        Self { key: key.to_owned(), value: value.into(), note: note.into() }
    }
}

#[derive(Clone, Default)]
pub struct Field {
    pub name: String,
    pub from: String,
    pub type_name: String,
    pub options: Keys,
    /// Those of a record.
    pub fields: Vec<Field>,
    pub notes: Vec<String>,
}

impl Field {
    pub fn new(name: &str, from: &str) -> Self {
        let (name, from) = (name.to_owned(), from.to_owned());
        Self { name, from, type_name: "json".to_owned(), ..Self::default() }
    }

    fn write(&self, f: &mut Formatter<'_>, indent: usize) -> fmt::Result {
        let mut keys = vec![("name", scalar(&self.name)), ("type", scalar(&self.type_name))];
        if self.from.strip_prefix('/') != Some(&self.name) {
            keys.push(("from", scalar(&self.from)));
        }
        keys.extend(self.options.iter().cloned());
        let note = self.notes.join("; ");
        if self.fields.is_empty() {
            return write_line(f, indent, &format!("- {}", mapping(&keys)), &note);
        }
        for (index, (key, value)) in keys.iter().enumerate() {
            let (mark, note) = if index == 0 { ('-', note.as_str()) } else { (' ', "") };
            write_line(f, indent, &format!("{mark} {key}: {value}"), note)?;
        }
        write_line(f, indent + 2, "fields:", "")?;
        self.fields.iter().try_for_each(|field| field.write(f, indent + 4))
    }
}

/// No note holds text from a message, unless [`scalar`] has quoted it.
#[derive(Clone, Default)]
pub struct Item {
    pub id: String,
    pub notes: Vec<String>,
    pub source: String,
    pub filter: Option<String>,
    pub without_empty: bool,
    /// `decode` and the keys that go with it.
    pub format: Vec<Line>,
    pub explode: Option<Line>,
    pub levels: Vec<Line>,
    pub time: Option<Line>,
    pub quality: Option<Line>,
    pub fields: Vec<Field>,
}

impl Display for Item {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let write = |f: &mut Formatter<'_>, indent, Line { key, value, note }: &Line| {
            write_line(f, indent, &format!("{}: {value}", scalar(key)), note)
        };
        writeln!(f, "  - id: {}", scalar(&self.id))?;
        self.notes.iter().try_for_each(|note| write_comment(f, 4, note))?;
        let mut matches = vec![("source", scalar(&self.source))];
        matches.extend(self.filter.as_deref().map(|filter| ("topic", quoted(filter))));
        let mut note = "";
        if self.without_empty {
            matches.push(("where", r#"'_payload != ""'"#.to_owned()));
            note = "guess: the empty messages hold no reading";
        }
        write(f, 4, &Line::new("match", mapping(&matches), note))?;
        self.format.iter().chain(&self.explode).try_for_each(|line| write(f, 4, line))?;
        if !self.levels.is_empty() {
            write_line(f, 4, "identity:", "")?;
            self.levels.iter().try_for_each(|level| write(f, 6, level))?;
        }
        self.time.iter().chain(&self.quality).try_for_each(|line| write(f, 4, line))?;
        if !self.fields.is_empty() {
            write_line(f, 4, "fields:", "")?;
        }
        self.fields.iter().try_for_each(|field| field.write(f, 6))
    }
}

fn write_line(f: &mut Formatter<'_>, indent: usize, text: &str, note: &str) -> fmt::Result {
    if !note.is_empty() && indent + text.len() + "  # ".len() + note.len() <= WIDTH {
        return writeln!(f, "{:indent$}{text}  # {note}", "");
    }
    write_comment(f, indent, note)?;
    writeln!(f, "{:indent$}{text}", "")
}

fn write_comment(f: &mut Formatter<'_>, indent: usize, text: &str) -> fmt::Result {
    let mut words = text.split_whitespace().peekable();
    while let Some(first) = words.next() {
        let mut line = format!("{:indent$}# {first}", "");
        while let Some(word) = words.next_if(|word| line.len() + word.len() < WIDTH) {
            write!(line, " {word}")?;
        }
        writeln!(f, "{line}")?;
    }
    Ok(())
}

pub fn mapping(keys: &[(&str, String)]) -> String {
    let pairs = Vec::from_iter(keys.iter().map(|(key, value)| format!("{key}: {value}")));
    format!("{{ {} }}", pairs.join(", "))
}

/// `text` as a YAML scalar that any parser reads as that text, also within braces.
pub fn scalar(text: &str) -> String {
    const NOT_TEXT: [&str; 7] = ["null", "true", "false", "yes", "no", "on", "off"];
    let is_plain = text.starts_with(|it: char| it.is_ascii_alphabetic() || "/^".contains(it))
        && text.chars().all(|it| it.is_ascii_alphanumeric() || "/^_-.<>".contains(it))
        && !NOT_TEXT.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_plain { text.to_owned() } else { quoted(text) }
}

/// Also safe in a terminal, and never a `${reference}`.
pub fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.replace("${", "$${").chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            ' '..='~' => quoted.push(character),
            _ if character.is_alphanumeric() => quoted.push(character),
            ..='\u{ffff}' => quoted += &format!("\\u{:04x}", u32::from(character)),
            _ => quoted += &format!("\\U{:08x}", u32::from(character)),
        }
    }
    quoted + "\""
}

/// The JSON pointer that these keys spell.
pub fn pointer(keys: &[&str]) -> String {
    keys.iter().copied().map(pointer_to).collect()
}

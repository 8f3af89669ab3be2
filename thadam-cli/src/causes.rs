//! Quarantine by sink and cause, for `thadam quarantine list` and the admin page.
//!
//! A *cause* is an entry's reason without what differs from one message to the next. It quotes no
//! value from a payload, so it may be shown where payloads are not.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use hyper::StatusCode;
use jiff::Timestamp;
use serde::Serialize;
use thadam_core::runtime::{self, Entry, Operator, Selection, Unread};
use thadam_data::event::EventId;

use crate::terminal::shortened;

const MOST_CAUSES_OF_A_SINK: usize = 20;
const LONGEST_CAUSE: usize = 200;

/// How much of a topic or a payload an example keeps.
pub const EXCERPT_BYTES: usize = 200;

/// The cause under which a sink's entries are counted once it has too many.
const OTHER_CAUSES: &str = "other causes";

/// Stands for a value.
const VALUE: &str = "…";

/// What stands between PostgreSQL's words and its code for them.
const SQLSTATE: &str = " (SQLSTATE ";

/// After these words, what stands in backticks is a name from the config.
const BEFORE_NAMES: [&str; 11] = [
    "field", "level", "time", "quality", "source", "dataset", "but", "an", "its", "applies",
    "gives",
];

/// In a reason that starts so, the words after the first colon are still Thadam's. After any other
/// colon they may be a server's, which can repeat what it was sent in any form.
const OWN_WORDS_FOLLOW: [&str; 4] =
    ["cannot explode:", "the broker refused it:", "not sent:", "level `"];

/// The entries of one sink that have one cause.
#[derive(Serialize)]
pub struct Cause {
    pub sink: String,
    pub cause: String,
    pub entries: u64,
    /// How many of them are marked for a retry.
    pub retrying: u64,
    /// When the first and the last of their messages were captured.
    pub first: Timestamp,
    pub last: Timestamp,
    /// It holds values from a payload, so it is never serialised.
    #[serde(skip)]
    pub example: Example,
}

/// The first entry that was read of a cause.
pub struct Example {
    pub id: EventId,
    pub time: Timestamp,
    pub retrying: bool,
    pub dataset: Option<String>,
    pub topic: String,
    pub reason: String,
    /// A little more than [`EXCERPT_BYTES`] of the payload's start, and the size of it all.
    pub payload: Vec<u8>,
    pub payload_bytes: usize,
}

#[derive(Serialize)]
pub struct Causes {
    /// By sink, and the most frequent first. Each sink has 21 at most.
    pub causes: Vec<Cause>,
    /// Whether there are entries beyond the limit, which were not counted.
    pub is_cut_short: bool,
    pub unread: Unread,
}

/// Reads `most_entries` of the selected entries at most, sink by sink and the oldest first. So to
/// bound each sink on its own, select each in turn. It blocks.
pub fn summarize(
    operator: &Operator,
    selection: &Selection,
    most_entries: u64,
) -> Result<Causes, runtime::Error> {
    let mut sinks: BTreeMap<String, Vec<Cause>> = BTreeMap::new();
    let (mut read, mut is_cut_short) = (0, false);
    let unread = operator.quarantined(selection, |entry| {
        is_cut_short = read == most_entries;
        if is_cut_short {
            return ControlFlow::Break(());
        }
        read += 1;
        add(sinks.entry(entry.sink.to_owned()).or_default(), &entry);
        ControlFlow::Continue(())
    })?;
    for causes in sinks.values_mut() {
        causes.sort_by_key(|it| (it.cause == OTHER_CAUSES, std::cmp::Reverse(it.entries)));
    }
    Ok(Causes { causes: sinks.into_values().flatten().collect(), is_cut_short, unread })
}

fn add(causes: &mut Vec<Cause>, entry: &Entry<'_>) {
    let mut cause = cause_of(entry.reason);
    if causes.len() >= MOST_CAUSES_OF_A_SINK && causes.iter().all(|it| it.cause != cause) {
        cause = OTHER_CAUSES.to_owned();
    }
    let at = causes.iter().position(|it| it.cause == cause).unwrap_or_else(|| {
        let (sink, first, last) = (entry.sink.to_owned(), entry.time, entry.time);
        let example = Example::of(entry);
        causes.push(Cause { sink, cause, entries: 0, retrying: 0, first, last, example });
        causes.len() - 1
    });
    let counted = &mut causes[at];
    counted.entries += 1;
    counted.retrying += u64::from(entry.retrying);
    counted.first = counted.first.min(entry.time);
    counted.last = counted.last.max(entry.time);
}

impl Example {
    fn of(entry: &Entry<'_>) -> Self {
        let kept = match str::from_utf8(entry.payload) {
            Ok(text) => text.ceil_char_boundary(EXCERPT_BYTES + 1),
            Err(_) => entry.payload.len().min(EXCERPT_BYTES + 1),
        };
        Self {
            id: entry.id,
            time: entry.time,
            retrying: entry.retrying,
            dataset: entry.dataset.map(str::to_owned),
            topic: shortened(entry.topic, 2 * EXCERPT_BYTES),
            reason: shortened(entry.reason, 4 * EXCERPT_BYTES),
            payload: entry.payload[..kept].to_vec(),
            payload_bytes: entry.payload.len(),
        }
    }
}

/// Keeps only what is known to be no value, since reasons are free text that any plugin may write.
fn cause_of(reason: &str) -> String {
    if let Some(cause) = without_party(reason).or_else(|| refused_row(reason)) {
        return cause;
    }
    let reason = without_described_value(without_place(reason));
    let (mut cause, mut rest) = (String::new(), reason.as_str());
    while let Some(next) = rest.chars().next().filter(|_| cause.len() < LONGEST_CAUSE) {
        let starts_word = !cause.ends_with(char::is_alphanumeric);
        let mut taken = next.len_utf8();
        match next {
            // These numbers come from the config.
            '-' | '0'..='9' if cause.ends_with(" is outside its type's range of ") => {
                taken = rest.find([',', ':', ';']).unwrap_or(rest.len());
                cause.push_str(&rest[..taken]);
            }
            '`' => {
                let Some(end) = rest[1..].find('`').map(|at| at + 2) else { break };
                let word_before = cause.split_whitespace().next_back();
                if word_before
                    .is_none_or(|word| word.ends_with(':') || BEFORE_NAMES.contains(&word))
                {
                    cause.push_str(&without_indexes(&rest[..end]));
                    taken = end;
                } else {
                    // A value may hold backticks of its own.
                    cause.push_str(VALUE);
                    taken = rest.rfind('`').map_or(end, |at| at + 1);
                    if rest[..taken].contains(';') {
                        break;
                    }
                }
            }
            '0'..='9' if starts_word && !cause.ends_with('-') => {
                cause.push_str(VALUE);
                // A time has colons of its own.
                let word = rest.split([' ', ',', ';']).next().unwrap_or(rest);
                taken = word.trim_end_matches(':').len();
            }
            '-' if starts_word => break,
            ':' if OWN_WORDS_FOLLOW.iter().any(|start| reason.starts_with(start))
                && !cause.contains(": ") =>
            {
                cause.push(next);
            }
            '\'' if !starts_word => cause.push(next),
            ':' | ';' | '"' | '\'' | '(' | '{' | '[' | '=' => break,
            _ => cause.push(next),
        }
        rest = &rest[taken..];
    }
    match cause.trim_end_matches([' ', ',', ':']) {
        "" => OTHER_CAUSES.to_owned(),
        cause => shortened(cause, LONGEST_CAUSE),
    }
}

/// The cause of the reasons that name an HTTP server or a client before they say what happened.
fn without_party(reason: &str) -> Option<String> {
    let (first_word, rest) = reason.split_once(' ')?;
    if ["Thadam", "`acl_file`"].contains(&first_word) && rest.starts_with("does not let ") {
        return Some(format!("{first_word} does not let the client publish to the topic"));
    }
    Some(format!("the server answered {}", answered_status(reason)?))
}

/// The cause of a row that PostgreSQL refused, by the code that follows the server's words.
fn refused_row(reason: &str) -> Option<String> {
    let (_, code) = reason.strip_prefix("PostgreSQL refused the row: ")?.rsplit_once(SQLSTATE)?;
    let code = code.get(..5)?;
    let why = match code {
        "23502" => " for a null",
        "23503" => " for a foreign key",
        "23505" => " for a duplicate key",
        "23514" => " for a check or a partition",
        "P0001" => " in a trigger",
        _ if code.starts_with("22") => " for a value",
        _ => "",
    };
    Some(format!("PostgreSQL refused the row{why}{SQLSTATE}{code})"))
}

/// A plugin's error without what may repeat a payload: the reason for an event, a server's answer
/// to one, the topic that one names, and a cell of a file.
pub fn without_values(error: &str) -> String {
    let (start, rest) = error.split_once(": ").unwrap_or((error, ""));
    let kept = if start == "the destination refuses every event" {
        format!("{start}: {}", cause_of(rest))
    } else if start.starts_with("Kafka ") && start.contains(" topic `") {
        cause_of(error)
    } else if answered_status(start).is_some() && !rest.is_empty() {
        start.to_owned()
    } else if start.starts_with("cannot write to the table ")
        && let Some(code) = rest.rfind(SQLSTATE)
    {
        format!("{start}{}", &rest[code..])
    } else if error.contains("; set `csv.decimal`") {
        "a number in a file may be read in two ways; set `csv.decimal`".to_owned()
    } else {
        return error.to_owned();
    };
    format!("{kept}; `thadam status` says more")
}

/// From `host:80 answered 400 Bad Request`.
fn answered_status(words: &str) -> Option<StatusCode> {
    words.split_once(' ')?.1.strip_prefix("answered ")?.get(..3)?.parse().ok()
}

/// Takes off a leading `record 3 (at byte 40): ` and `element 7: `.
fn without_place(mut reason: &str) -> &str {
    for place in ["record ", "element "] {
        let numbered = reason.strip_prefix(place).filter(|it| it.starts_with(char::is_numeric));
        reason = numbered.and_then(|it| it.split_once(": ")).map_or(reason, |(_, rest)| rest);
    }
    reason
}

/// From ``field `n` is "x", which is not a number`` to ``field `n` is not a number``.
fn without_described_value(reason: &str) -> String {
    let start = [" is ", " leads into "].iter().filter_map(|words| reason.find(words)).min();
    match (start, reason.rfind(", which ")) {
        // After a colon or a quote, the words may be part of a value themselves.
        (Some(start), Some(end)) if start < end && is_subject(&reason[..start]) => {
            let problem = &reason[end + ", which".len()..];
            match reason[start..].starts_with(" is ") {
                true => format!("{}{problem}", &reason[..start]),
                false => format!("{} leads into a string that{problem}", &reason[..start]),
            }
        }
        _ => reason.to_owned(),
    }
}

fn is_subject(words: &str) -> bool {
    let whole = ["a pointer", "the record", "cannot explode: the payload"];
    words.ends_with('`') || whole.contains(&words)
}

/// From `fixes[2].lat` to `fixes[].lat`.
fn without_indexes(name: &str) -> String {
    let parts = name.split('[').map(|part| part.trim_start_matches(|it: char| it.is_ascii_digit()));
    parts.collect::<Vec<_>>().join("[")
}

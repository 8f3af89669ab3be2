//! `${env:NAME}`, `${env:NAME:-default}`, `${file:PATH}` and `${hostname}`.
//!
//! References are resolved inside parsed values, so that none can change the document's structure.

use std::collections::BTreeMap;
use std::env::{self, VarError};
use std::path::Path;

use super::Strictness;
use super::document::{Document, Literal, NodeId, Origin, Scalar, Value};
use super::yaml::read_text;

/// How deep references may stand in one another's defaults.
const MOST_NESTED: usize = 8;
/// How many bytes all the references of a config may bring in.
const MOST_RESOLVED: usize = 4 << 20;

/// Resolves the references in every value at or below `node`.
pub(super) fn resolve(document: &mut Document, node: NodeId, strictness: Strictness) {
    for id in document.descendants(node) {
        let Some(Scalar { text, origin: Origin::Written, .. }) = document[id].scalar() else {
            continue;
        };
        // An old name is compared as it was written, and its references may be long gone.
        if !text.contains("${") || document.path(id) == "pipeline.renamed_from" {
            continue;
        }
        let written = text.clone();
        let mut expansion = Expansion {
            folder: &document.folder,
            secrets: &mut document.secrets,
            text: String::new(),
            failures: Vec::new(),
        };
        expansion.expand(&written, 0);
        let Expansion { text, failures, .. } = expansion;
        for failure in &failures {
            match failure {
                Failure::Malformed(message) => document.error(id, message),
                Failure::Unavailable(message) => {
                    document.report(id, strictness == Strictness::AllowUnresolved, message);
                }
            }
        }
        let origin = if failures.is_empty() {
            Origin::Resolved(written)
        } else {
            document[id].mute();
            Origin::Unresolved
        };
        let literal = Literal::parse(text.trim());
        document.node_mut(id).value = Value::Scalar(Scalar { text, literal, origin });
    }
}

enum Failure {
    Malformed(String),
    Unavailable(String),
}

struct Expansion<'a> {
    folder: &'a Path,
    secrets: &'a mut Secrets,
    text: String,
    failures: Vec<Failure>,
}

impl Expansion<'_> {
    fn expand(&mut self, mut rest: &str, depth: usize) {
        while let Some((before, after)) = rest.split_once("${") {
            if before.ends_with('$') {
                self.text.extend([before, "{"]);
                rest = after;
                continue;
            }
            self.text.push_str(before);
            let Some(end) = closing_brace(after).filter(|_| depth < MOST_NESTED) else {
                let message =
                    "a `${` is never closed, or is nested too deep; write `$${` for a literal `${`";
                return self.failures.push(Failure::Malformed(message.to_owned()));
            };
            if let Err(failure) = self.substitute(&after[..end], depth) {
                self.failures.push(failure);
                // Stand-ins differ as their references do, so that two client ids still differ.
                self.text.push_str("unresolved");
                self.text.extend(after[..end].chars().filter(char::is_ascii_alphanumeric).take(40));
            }
            rest = &after[end + 1..];
        }
        self.text.push_str(rest);
    }

    fn substitute(&mut self, reference: &str, depth: usize) -> Result<(), Failure> {
        let (reference, default) = match reference.split_once(":-") {
            Some((variable, default)) if variable.starts_with("env:") => (variable, Some(default)),
            _ => (reference, None),
        };
        let value = match reference.split_once(':') {
            Some(("env", name)) if is_variable(name) => variable(name)?,
            Some(("file", path)) if !path.is_empty() => Some(file(&self.folder.join(path))?),
            None if reference == "hostname" => {
                Some(rustix::system::uname().nodename().to_string_lossy().into_owned())
            }
            _ => return Err(malformed(reference)),
        };
        match (value, default) {
            (Some(value), _) if !value.is_empty() || default.is_none() => {
                self.secrets.remember(reference, &value)?;
                self.text.push_str(&value);
            }
            (_, Some(default)) => self.expand(default, depth + 1),
            (_, None) => {
                return Err(Failure::Unavailable(format!(
                    "`${{{reference}}}` is not set; set the variable, or give a default as in \
                     `${{{reference}:-default}}`"
                )));
            }
        }
        Ok(())
    }
}

/// Braces nest, since a default may hold a template or another reference.
fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 1_usize;
    text.bytes().position(|byte| {
        open = open + usize::from(byte == b'{') - usize::from(byte == b'}');
        open == 0
    })
}

fn is_variable(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn variable(name: &str) -> Result<Option<String>, Failure> {
    match env::var(name) {
        Ok(value) => Ok(Some(value)),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => {
            Err(Failure::Unavailable(format!("the variable `{name}` is not UTF-8 text")))
        }
    }
}

fn file(path: &Path) -> Result<String, Failure> {
    let text = read_text(path).map_err(|cause| {
        Failure::Unavailable(format!("cannot read {}: {cause}", path.display()))
    })?;
    Ok(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text).to_owned())
}

fn malformed(reference: &str) -> Failure {
    let advice = if reference.eq_ignore_ascii_case("hostname") {
        "did you mean `${hostname}`?".to_owned()
    } else if is_variable(reference) {
        format!("did you mean `${{env:{reference}}}`?")
    } else {
        "expected `${env:NAME}`, `${env:NAME:-default}`, `${file:PATH}` or `${hostname}`, or `$${` \
         for a literal `${`"
            .to_owned()
    };
    Failure::Malformed(format!("unknown reference; {advice}"))
}

/// The values that references brought in, to be kept out of messages.
#[derive(Default)]
pub(super) struct Secrets {
    /// From each value, in lower case, to its reference.
    references: BTreeMap<String, String>,
    bytes: usize,
}

impl Secrets {
    fn remember(&mut self, reference: &str, value: &str) -> Result<(), Failure> {
        self.bytes += value.len();
        if self.bytes > MOST_RESOLVED {
            return Err(Failure::Malformed("references bring in more than 4 MiB".to_owned()));
        }
        // Shorter ones would be found in any sentence. They are hidden where they are quoted.
        if value.trim().len() >= 4 {
            for spelling in [value.trim().to_owned(), value.trim().escape_debug().to_string()] {
                self.references.insert(spelling.to_ascii_lowercase(), format!("${{{reference}}}"));
            }
        }
        Ok(())
    }

    /// Puts references back in a message about `subject`, wherever it shows what they resolved to.
    pub(super) fn hide(&self, message: &str, subject: Option<&Scalar>) -> String {
        let mut message = self.hide_whole_values(message);
        if let Some(Scalar { text, origin: Origin::Resolved(written), .. }) = subject {
            for quote in ["`", "\""] {
                message = hide_quoted(&message, quote, &text.to_lowercase(), written);
            }
        }
        message
    }

    fn hide_whole_values(&self, message: &str) -> String {
        let lowered = message.to_ascii_lowercase();
        let shown: Vec<_> =
            self.references.iter().filter(|(value, _)| lowered.contains(*value)).collect();
        let mut hidden = String::new();
        let mut done = 0;
        while let Some(character) = message[done..].chars().next() {
            // They are sorted, so the last that starts here is the longest.
            match shown.iter().rfind(|(value, _)| lowered[done..].starts_with(*value)) {
                Some((value, reference)) => {
                    hidden.push_str(reference);
                    done += value.len();
                }
                None => {
                    hidden.push(character);
                    done += character.len_utf8();
                }
            }
        }
        hidden
    }
}

/// A plugin may quote just a part of a value, such as one placeholder of a template.
fn hide_quoted(message: &str, quote: &str, resolved: &str, written: &str) -> String {
    let parts = message.split(quote).enumerate().map(|(index, part)| {
        let reveals = index % 2 == 1
            && part.contains(char::is_alphanumeric)
            && resolved.contains(&part.to_lowercase())
            && !written.contains(part);
        if reveals { written } else { part }
    });
    parts.collect::<Vec<_>>().join(quote)
}

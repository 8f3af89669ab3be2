//! Mosquitto's ACL file: who may publish and receive which topics.

use std::collections::HashMap;

use thadam_plugin::filter::TopicFilter;

use super::passwords::entries;

/// Who a client is.
pub struct Identity {
    pub client_id: Box<str>,
    /// A name whose password was checked.
    pub login: Option<Box<str>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Read,
    Write,
}

#[derive(Default)]
pub struct Acl {
    anonymous: Vec<Rule>,
    users: HashMap<String, Vec<Rule>>,
    patterns: Vec<Rule>,
}

struct Rule {
    /// Nothing, for a `deny`.
    allows: &'static [Action],
    filter: TopicFilter,
}

impl Acl {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (mut acl, mut user) = (Self::default(), None);
        for (number, line) in entries(text) {
            let rule = |text| Rule::parse(text).map_err(|why| format!("line {number}: {why}"));
            match first_word(line) {
                ("user", name) if !name.is_empty() => user = Some(name),
                ("pattern", rest) => acl.patterns.push(rule(rest)?),
                ("topic", rest) => match user {
                    Some(name) => acl.users.entry(name.to_owned()).or_default().push(rule(rest)?),
                    None => acl.anonymous.push(rule(rest)?),
                },
                _ => return Err(format!("line {number} is not a `user`, `topic` or `pattern`")),
            }
        }
        Ok(acl)
    }

    pub fn names_users(&self) -> bool {
        !self.users.is_empty()
    }

    /// The client's own lines come before the patterns. What nothing allows is denied.
    pub fn allows(&self, who: &Identity, action: Action, topic: &str) -> bool {
        let own = who.login.as_ref().map_or(Some(&self.anonymous), |name| self.users.get(&**name));
        let own = own.map_or(&[][..], Vec::as_slice);
        decide(own, action, |filter| filter.matches(topic)).unwrap_or_else(|| {
            // Such a name could stand for other clients' topics, or slip past a `deny`.
            let mut names = who.login.iter().chain([&who.client_id]);
            !names.any(|name| name.contains(['+', '#', '/']))
                && decide(&self.patterns, action, |pattern| fits(pattern.as_str(), who, topic))
                    == Some(true)
        })
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once([' ', '\t']).unwrap_or((text, ""));
    (word, rest.trim())
}

impl Rule {
    fn parse(text: &str) -> Result<Self, String> {
        let (allows, filter): (&[Action], _) = match first_word(text) {
            (filter, "") | ("readwrite", filter) => (&[Action::Read, Action::Write], filter),
            ("read", filter) => (&[Action::Read], filter),
            ("write", filter) => (&[Action::Write], filter),
            ("deny", filter) => (&[], filter),
            _ => return Err("the access is `read`, `write`, `readwrite` or `deny`".to_owned()),
        };
        Ok(Self { allows, filter: filter.to_owned().try_into()? })
    }
}

/// A denial wins, wherever it stands.
fn decide(rules: &[Rule], action: Action, matches: impl Fn(&TopicFilter) -> bool) -> Option<bool> {
    let mut decision = None;
    for rule in rules.iter().filter(|rule| matches(&rule.filter)) {
        if rule.allows.is_empty() {
            return Some(false);
        }
        decision = decision.or(rule.allows.contains(&action).then_some(true));
    }
    decision
}

/// As [`TopicFilter::matches`], with `%u` and `%c` filled in, and without allocating.
fn fits(pattern: &str, who: &Identity, topic: &str) -> bool {
    if topic.starts_with('$') && !pattern.starts_with('$') {
        return false;
    }
    let mut levels = topic.split('/');
    for wanted in pattern.split('/') {
        match (wanted, levels.next()) {
            ("#", _) => return true,
            (_, Some(level)) if wanted == "+" || after(wanted, who, level) == Some("") => {}
            _ => return false,
        }
    }
    levels.next().is_none()
}

/// What is left of `level` after its start has matched all of `wanted`.
fn after<'a>(wanted: &str, who: &Identity, level: &'a str) -> Option<&'a str> {
    let mut pieces = wanted.split('%');
    let start = level.strip_prefix(pieces.next()?)?;
    pieces.try_fold(start, |left, piece| {
        let (name, literal) = match piece.split_at_checked(1) {
            Some(("u", literal)) => (who.login.as_deref()?, literal),
            Some(("c", literal)) => (&*who.client_id, literal),
            _ => ("%", piece),
        };
        left.strip_prefix(name)?.strip_prefix(literal)
    })
}

#[cfg(test)]
mod tests {
    use super::Action::{Read, Write};
    use super::*;

    #[test]
    fn own_lines_come_before_patterns_and_denials_first_in_each() {
        let acl = Acl::parse(
            "topic read public/#
             pattern write plant/%u/dev-%c/#
             pattern deny plant/+/+/secret
             user ann
             topic plant/ann/dev-1/secret
             topic readwrite with space/#
             topic deny with space/no",
        )
        .unwrap();
        for (login, client_id, action, topic, allowed) in [
            (None, "1", Read, "public/a", true),
            (None, "1", Write, "public/a", false),
            (None, "1", Write, "plant//dev-1/a", false),
            (Some("bob"), "1", Read, "public/a", false),
            (Some("bob"), "1", Write, "plant/bob/dev-1/a", true),
            (Some("bob"), "1", Read, "plant/bob/dev-1/a", false),
            (Some("bob"), "1", Write, "plant/bob/dev-12/a", false),
            (Some("bob"), "1", Write, "plant/ann/dev-1/a", false),
            (Some("bob"), "1", Write, "plant/bob/dev-1/secret", false),
            (Some("+"), "1", Write, "plant/ann/dev-1/a", false),
            (Some("ann"), "1", Write, "plant/ann/dev-1/secret", true),
            (Some("ann"), "1", Read, "with space/yes", true),
            (Some("ann"), "1", Read, "with space/no", false),
        ] {
            let who = Identity { client_id: client_id.into(), login: login.map(Into::into) };
            assert_eq!(acl.allows(&who, action, topic), allowed, "{login:?} on {topic}");
        }
    }
}

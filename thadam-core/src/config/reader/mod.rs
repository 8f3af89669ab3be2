//! Reads a block of the tree into any serde type.
//!
//! Serde stops at the first error. So the value that is wrong or missing is muted and made empty
//! text, or omitted if that fails too, and the block is read again. This finds the next error, and
//! in the end leaves something that its plugin can check.

mod deserializer;
mod error;

use serde::de::DeserializeOwned;
use thadam_data::suggest;

use super::node::{Node, Value};
use super::report::{MOST_ERRORS, Report};
use deserializer::Reader;
use error::Cause;

/// Reports each error in `block`, and reads what is left.
pub(super) fn read<T: DeserializeOwned>(block: &mut Node, report: &mut Report) -> Option<T> {
    read_except(block, &[], report)
}

/// As `read`. The `reserved` keys are allowed in the block, and `T` does not see them.
pub(super) fn read_except<T: DeserializeOwned>(
    block: &mut Node,
    reserved: &'static [&'static str],
    report: &mut Report,
) -> Option<T> {
    // An error takes up to three readings.
    for _ in 0..3 * MOST_ERRORS {
        let error = match T::deserialize(Reader { node: block, reserved }) {
            Ok(value) => return is_fit_to_check(block).then_some(value),
            Err(_) if report.is_full() => return None,
            Err(error) => error,
        };
        let node = error.steps.iter().rfold(&mut *block, |node, step| &mut node.children[*step]);
        match error.cause {
            Cause::UnknownKey(known) => check_keys(node, &known, None, report),
            Cause::Missing(key) if node.get(key).is_none() => {
                report.missing(node, key);
                node.children.push(Node { is_muted: true, ..node.default_member(key, &"".into()) });
            }
            cause => {
                // Else it may have failed only for want of that part.
                if !has_omission(node) {
                    report.relay(node, "", false, &cause.about(node));
                }
                node.mute();
                if error.steps.is_empty() {
                    return None;
                }
                node.is_omitted = node.is_scalar();
                node.value = Value::Text;
            }
        }
    }
    None
}

/// Mutes each mapping within `node` that lost a value, since its other keys may need that one. A
/// list that lost an item cannot be checked at all: complaints would have the wrong index.
fn is_fit_to_check(node: &mut Node) -> bool {
    node.children.iter_mut().filter(|child| has_omission(child)).for_each(Node::mute);
    !(node.value == Value::List && has_omission(node))
        && node.children.iter_mut().all(is_fit_to_check)
}

fn has_omission(node: &Node) -> bool {
    node.children.iter().any(|child| child.is_omitted)
}

/// Reports and removes each key of `mapping` that is not `known`. A near miss becomes the key that it
/// resembles, so that this one is not missed as well; any other gets the `advice`.
pub(super) fn check_keys(
    mapping: &mut Node,
    known: &[&str],
    advice: Option<&str>,
    report: &mut Report,
) {
    let members = std::mem::take(&mut mapping.children).into_iter();
    let (kept, unknown): (Vec<_>, Vec<_>) = members.partition(|one| known.contains(&&*one.key));
    mapping.children = kept;
    for mut member in unknown.into_iter().take(MOST_ERRORS) {
        let meant = suggest::closest(&member.key, known);
        let message = match advice.filter(|_| meant.is_none()) {
            Some(advice) => format!("{}; {advice}", suggest::unknown("key", &member.key, &[])),
            None => suggest::unknown("key", &member.key, known),
        };
        report.key_error(mapping, &member, message);
        if let Some(key) = meant.filter(|key| mapping.get(key).is_none()) {
            member.key = key.into();
            member.mute();
            mapping.children.push(member);
        }
    }
}

//! Steps through the elements of a message, in the arrays and objects that `explode.path` leads to.

use super::scan::Scan;
use crate::dataset::compiled::{Explode, ExplodeStep};
use crate::dataset::size::MAX_REPEATED_BYTES;
use crate::json::checked::next_child;
use crate::json::embedded;
use crate::json::paths::MESSAGE;
use crate::json::value::{Kind, Value};

/// The arrays and objects that are being read, the outermost first.
#[derive(Default)]
pub(super) struct Exploder(Vec<Container>);

struct Container {
    is_object: bool,
    /// The index of its next element, and where to look for it.
    index: usize,
    after: usize,
    /// Any text beyond this was added for the element before.
    text_length: usize,
}

impl Exploder {
    #[inline]
    pub fn is_done(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn abandon(&mut self) {
        self.0.clear();
    }

    /// Begins a message that has been scanned.
    pub fn start(
        &mut self,
        explode: &Explode,
        scan: &mut Scan<'_>,
        topic: &str,
    ) -> Result<(), String> {
        let first = &explode.steps[0];
        self.enter(first, scan)?;
        if !may_repeat_too_much(explode, scan, topic) {
            return Ok(());
        }
        let (text_length, mut repeated) = (self.0[0].text_length, 0);
        while repeated <= MAX_REPEATED_BYTES && self.next(explode, scan).is_some() {
            let values = explode.repeated.iter().map(|&node| size(scan.scanner.found[node]));
            repeated += topic.len() + values.sum::<usize>();
        }
        self.abandon();
        scan.extended.truncate(text_length);
        if repeated <= MAX_REPEATED_BYTES {
            return self.enter(first, scan);
        }
        Err(format!(
            "cannot explode: {} has so many elements that they would repeat over {} MiB of the \
             topic and of what `^` and `../` read",
            self.name(first),
            MAX_REPEATED_BYTES >> 20
        ))
    }

    /// Scans the next element. One on the way that cannot be read is an error in its place.
    #[inline]
    pub fn next(&mut self, explode: &Explode, scan: &mut Scan<'_>) -> Option<Result<(), String>> {
        loop {
            let depth = self.0.len().checked_sub(1)?;
            let (container, step) = (&mut self.0[depth], &explode.steps[depth]);
            scan.extended.truncate(container.text_length);
            let Some((key, start)) = next_child(scan.text(), container.after, container.is_object)
            else {
                self.0.pop();
                continue;
            };
            match scan.value(step.element, start) {
                Ok(element) => container.after = element.end,
                Err(reason) => {
                    self.0.pop();
                    return Some(Err(reason));
                }
            }
            if let Some(node) = step.key {
                scan.scanner.found[node] =
                    key.unwrap_or_else(|| index_value(container.index, scan));
            }
            container.index += 1;
            let opened = scan.open_strings(step.element).map_err(|fault| fault.reason);
            let Some(inner) = explode.steps.get(depth + 1) else { return Some(opened) };
            if let Err(reason) = opened.and_then(|()| self.enter(inner, scan)) {
                return Some(Err(reason));
            }
        }
    }

    fn enter(&mut self, step: &ExplodeStep, scan: &Scan<'_>) -> Result<(), String> {
        let value = scan.scanner.found[step.path.node];
        let problem = match value.kind {
            Kind::Array | Kind::Object => {
                let (is_object, text_length) = (value.kind == Kind::Object, scan.text().len());
                self.0.push(Container { is_object, index: 0, after: value.start + 1, text_length });
                return Ok(());
            }
            Kind::Missing if self.0.is_empty() => {
                "is missing; `match.where` can leave out messages of another kind".to_owned()
            }
            Kind::Missing => "is missing".to_owned(),
            _ => value.describe(scan.text(), "is not an array or object"),
        };
        Err(format!("cannot explode: {} {problem}", self.name(step)))
    }

    /// What a reason calls the step that comes next.
    fn name(&self, step: &ExplodeStep) -> String {
        match (step.path.text.as_str(), self.0.is_empty()) {
            ("", true) => "the payload".to_owned(),
            (path, true) => format!("`{path}`"),
            (path, false) => format!("`*{path}`"),
        }
    }
}

/// An index is not in the payload, so it is written after it.
fn index_value(index: usize, scan: &mut Scan<'_>) -> Value {
    let mut digits = itoa::Buffer::new();
    let start = embedded::extend(scan.json, scan.extended, digits.format(index).as_bytes());
    Value { kind: Kind::Natural, start, end: scan.extended.len() }
}

fn size(value: Value) -> usize {
    if value.is_absent() { 0 } else { value.end - value.start }
}

/// An element takes two bytes or more, so only a large message has to be counted.
fn may_repeat_too_much(explode: &Explode, scan: &Scan<'_>, topic: &str) -> bool {
    let outermost = size(scan.scanner.found[explode.steps[0].path.node]);
    let most = |&node: &usize| match scan.dataset.paths.is_within(node, MESSAGE) {
        true => size(scan.scanner.found[node]),
        false => outermost,
    };
    let each = topic.len() + explode.repeated.iter().map(most).sum::<usize>();
    each.saturating_mul(outermost / 2) > MAX_REPEATED_BYTES
}

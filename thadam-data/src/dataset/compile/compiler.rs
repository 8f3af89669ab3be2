//! What the parts of a compilation share: the pointers so far, and the mistakes.

use crate::dataset::compiled::{ExplodeStep, Mistake};
use crate::dataset::config::Decode;
use crate::json::paths::{MAX_DEPTH, MESSAGE, Node, Paths, Pointer};
use crate::json::scanner::Scanner;
use crate::suggest;

/// Goes on after a mistake, with a stand-in, so that all are found at once.
pub(super) struct Compiler {
    pub paths: Paths,
    /// What an event is made of: the message, or an element of it.
    pub root: Node,
    pub steps: Vec<ExplodeStep>,
    /// The names of the levels.
    pub levels: Vec<String>,
    /// What `^` and `../` read.
    pub repeated: Vec<Node>,
    pub decode: Decode,
    /// All the members that a message can have, if its source says so.
    pub members: Option<Vec<String>>,
    pub mistakes: Vec<Mistake>,
    pub warnings: Vec<Mistake>,
    /// For reading defaults.
    pub scanner: Scanner,
}

impl Compiler {
    pub fn new(decode: Decode) -> Self {
        let paths = Paths::new();
        let scanner = Scanner::new(&paths);
        let (steps, levels, repeated, members, mistakes, warnings) = Default::default();
        Self {
            paths,
            root: MESSAGE,
            steps,
            levels,
            repeated,
            decode,
            members,
            mistakes,
            warnings,
            scanner,
        }
    }

    /// Comes before any other pointer, since it moves the root.
    pub fn explode(&mut self, path: &str) {
        let keys: Vec<&str> = path.split('/').collect();
        if keys.len() > MAX_DEPTH + 1 || !keys[0].is_empty() {
            // It is no pointer, and this says why.
            self.pointer("explode.path", MESSAGE, path);
            return self.explode("");
        }
        for keys in keys[1..].split(|key| *key == "*") {
            let pointer: String = keys.iter().flat_map(|key| ["/", key]).collect();
            let path = self.pointer("explode.path", self.root, &pointer);
            self.root = self.paths.add_root();
            self.steps.push(ExplodeStep { path, element: self.root, key: None });
        }
    }

    pub fn mistake(&mut self, key: impl Into<String>, message: impl Into<String>) {
        self.mistakes.push(Mistake { key: key.into(), message: message.into() });
    }

    pub fn has_no_records(&self) -> bool {
        matches!(self.decode, Decode::Raw | Decode::ObjectRef)
    }

    pub fn pointer(&mut self, key: &str, start: Node, text: &str) -> Pointer {
        self.try_pointer(start, text).unwrap_or_else(|message| {
            self.mistake(key, message);
            Pointer::default()
        })
    }

    pub fn try_pointer(&mut self, start: Node, text: &str) -> Result<Pointer, String> {
        let outward = ["^", "#", ".."].into_iter().find(|prefix| text.starts_with(prefix));
        let node = match outward {
            None => self.paths.add_pointer(start, text)?,
            Some(prefix) if self.steps.is_empty() || !self.paths.is_within(start, self.root) => {
                return Err(format!(
                    "`{prefix}` leads out of an exploded element, so it needs `explode`, and cannot \
                     stand in its `path` or within a list"
                ));
            }
            Some(_) => self.outward_pointer(text)?,
        };
        self.check_member(node)?;
        Ok(Pointer { node, text: text.to_owned() })
    }

    /// Refuses a node that is within a member which no message has.
    pub fn check_member(&self, node: Node) -> Result<(), String> {
        match (&self.members, self.paths.key_towards(MESSAGE, node)) {
            (Some(members), Some(key)) if !members.iter().any(|member| member == key) => {
                let known = Vec::from_iter(members.iter().map(String::as_str));
                Err(suggest::unknown("field of the source", key, &known))
            }
            _ => Ok(()),
        }
    }

    /// `^/name`, `#`, or `../` before a name, a `#` or another `../`.
    fn outward_pointer(&mut self, text: &str) -> Result<Node, String> {
        let rest = text.trim_start_matches("../");
        let climbed = (text.len() - rest.len()) / "../".len();
        let depth = self.steps.len().checked_sub(climbed).ok_or(
            "`../` leads to the element that holds this one, or to the message, and no further",
        )?;
        let holder = depth.checked_sub(1).map(|index| &mut self.steps[index]);
        let node = match (text.strip_prefix('^'), holder) {
            (Some(pointer), _) => self.paths.add_pointer(MESSAGE, pointer)?,
            (None, Some(step)) if rest == "#" => {
                *step.key.get_or_insert_with(|| self.paths.add_root())
            }
            (None, None) if rest == "#" => return Err("the message has no key or index".to_owned()),
            (None, _) if climbed == 0 => return Err("write `#` alone, or `../name`".to_owned()),
            (None, holder) => {
                let start = holder.map_or(MESSAGE, |step| step.element);
                self.paths.add_pointer(start, &format!("/{rest}"))?
            }
        };
        if text != "#" {
            self.repeated.push(node);
        }
        Ok(node)
    }

    /// Whether the value at `node` is the exploded element's own.
    pub fn is_of_element(&self, node: Node) -> bool {
        self.paths.is_within(node, self.root)
            || self.steps.last().is_some_and(|it| it.key == Some(node))
    }
}

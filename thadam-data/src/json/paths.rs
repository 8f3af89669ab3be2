//! All the JSON pointers of a dataset, merged into tries, so that one walk serves them all.

use std::collections::BTreeMap;

/// How deep arrays and objects may nest in a payload, and so how far a pointer may lead.
pub const MAX_DEPTH: usize = 64;

/// A place in a payload: an index into [`Paths`].
pub(crate) type Node = usize;

/// Where the values go that no pointer leads to.
pub(crate) const NOWHERE: Node = 0;
pub(crate) const MESSAGE: Node = 1;

#[derive(Clone, Debug, Default)]
pub(crate) struct Pointer {
    pub node: Node,
    /// As it was written, for reasons to quote.
    pub text: String,
}

/// The JSON pointer to an object's member of this name.
pub fn pointer_to(name: &str) -> String {
    format!("/{}", name.replace('~', "~0").replace('/', "~1"))
}

#[derive(Debug)]
pub(crate) struct Paths(Vec<Branch>);

#[derive(Debug, Default)]
pub(crate) struct Branch {
    parent: Node,
    children: BTreeMap<String, Node>,
    pub descendants: Vec<Node>,
    /// For a root: the nodes of its trie that a pointer leads on from, each after its ancestors.
    pub entered: Vec<Node>,
    /// No element of an array from this index on is a child.
    pub elements: usize,
    /// The envelope has its own use for this member's key, so it does not pass through.
    pub reserved: bool,
}

impl Paths {
    pub fn new() -> Self {
        Self(vec![Branch::default(), Branch::default()])
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Starts a trie for the elements of an array, which are read one at a time.
    pub fn add_root(&mut self) -> Node {
        self.0.push(Branch::default());
        self.0.len() - 1
    }

    pub fn add_child(&mut self, parent: Node, key: &str) -> Node {
        if let Some(&child) = self.0[parent].children.get(key) {
            return child;
        }
        let child = self.add_root();
        self.0[child].parent = parent;
        let branch = &mut self.0[parent];
        branch.children.insert(key.to_owned(), child);
        if let Ok(index) = key.parse::<usize>() {
            branch.elements = branch.elements.max(index.saturating_add(1));
        }
        for ancestor in self.ancestors(child).collect::<Vec<_>>() {
            self.0[ancestor].descendants.push(child);
        }
        child
    }

    /// Adds an RFC 6901 pointer.
    pub fn add_pointer(&mut self, start: Node, pointer: &str) -> Result<Node, String> {
        if !pointer.is_empty() && !pointer.starts_with('/') {
            let meant = pointer.trim_start_matches(['$', '.']).replace('.', "/");
            return Err(format!("a JSON pointer starts with `/`; did you mean `/{meant}`?"));
        }
        if pointer.split('~').skip(1).any(|after| !after.starts_with(['0', '1'])) {
            return Err("in a JSON pointer, write `~0` for `~` and `~1` for `/`".to_owned());
        }
        let keys = pointer.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~"));
        self.add_keys(start, &keys.collect::<Vec<_>>())
    }

    /// Adds a pointer by its keys. It goes on into a string that holds JSON.
    pub fn add_keys(&mut self, start: Node, keys: &[String]) -> Result<Node, String> {
        if self.ancestors(start).count() + keys.len() > MAX_DEPTH {
            return Err(format!(
                "the pointer leads deeper than the limit of {MAX_DEPTH} levels, where no payload \
                 may nest"
            ));
        }
        let root = self.ancestors(start).last().unwrap_or(start);
        Ok(keys.iter().fold(start, |node, key| {
            let entered = &mut self.0[root].entered;
            if let Err(place) = entered.binary_search(&node) {
                entered.insert(place, node);
            }
            self.add_child(node, key)
        }))
    }

    pub fn reserve(&mut self, parent: Node, key: &str) -> Node {
        let child = self.add_child(parent, key);
        self.0[child].reserved = true;
        child
    }

    pub fn child(&self, parent: Node, key: &str) -> Node {
        self.0[parent].children.get(key).copied().unwrap_or(NOWHERE)
    }

    /// The key of the child of `parent` that `node` is, or is within.
    pub fn key_towards(&self, parent: Node, node: Node) -> Option<&str> {
        let mut way = std::iter::once(node).chain(self.ancestors(node));
        let child = way.find(|&step| self.0[step].parent == parent)?;
        self.0[parent].children.iter().find(|(_, it)| **it == child).map(|(key, _)| key.as_str())
    }

    pub fn is_within(&self, node: Node, root: Node) -> bool {
        node == root || self.ancestors(node).any(|ancestor| ancestor == root)
    }

    /// From the node's parent to its root.
    fn ancestors(&self, node: Node) -> impl Iterator<Item = Node> {
        let parent = |&node: &Node| Some(self.0[node].parent).filter(|&parent| parent != NOWHERE);
        std::iter::successors(parent(&node), parent)
    }
}

impl std::ops::Index<Node> for Paths {
    type Output = Branch;

    fn index(&self, node: Node) -> &Branch {
        &self.0[node]
    }
}

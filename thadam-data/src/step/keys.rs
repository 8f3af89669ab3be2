//! The state of each key, in the order in which they were last heard of.
//!
//! Every change moves a key to the back of one of three lists. So the longest quiet are at the
//! fronts, and those that a checkpoint has yet to save are at the backs.

use hashlink::LinkedHashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::checkpoint::Checkpoint;

const MOVES_BETWEEN_SHRINKS: usize = 4096;

pub(super) type Key = Box<[u8]>;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum List {
    /// Heard of once. A flood of new keys makes these give way, and no others.
    New,
    Active,
    /// Closed, and not heard of since.
    Closed,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct KeyState<S> {
    /// That of its last event.
    pub topic: Box<str>,
    pub heard: u64,
    pub state: S,
    #[serde(skip)]
    is_unsaved: bool,
}

#[derive(Default)]
pub(super) struct Keys<S> {
    lists: [LinkedHashMap<Key, KeyState<S>>; 3],
    /// Those that gave way since the last checkpoint.
    evicted: Vec<Key>,
    moves: usize,
}

impl<S: Default + Serialize + DeserializeOwned> Keys<S> {
    pub fn len(&self) -> usize {
        self.lists.iter().map(LinkedHashMap::len).sum()
    }

    /// Lets `hear` work on the entry of a key that has just been heard of, or on a new one.
    pub fn hear(&mut self, key: &[u8], hear: impl FnOnce(&mut KeyState<S>)) {
        let [new, active, closed] = &mut self.lists;
        if let Some(entry) = active.to_back(key) {
            entry.is_unsaved = true;
            return hear(entry);
        }
        let (list, (key, mut entry)) =
            match new.remove_entry(key).or_else(|| closed.remove_entry(key)) {
                Some(known) => (active, known),
                None => (new, (key.into(), KeyState::default())),
            };
        entry.is_unsaved = true;
        hear(&mut entry);
        list.insert(key, entry);
        self.count_move();
    }

    /// A list keeps the memory of the keys that have left it, so all three could come to hold that
    /// of every key.
    fn count_move(&mut self) {
        self.moves += 1;
        if self.moves.is_multiple_of(MOVES_BETWEEN_SHRINKS) {
            self.lists.iter_mut().for_each(LinkedHashMap::shrink_to_fit);
        }
    }

    /// When the open key that has been quiet the longest was last heard of, and its list.
    pub fn quietest(&self) -> Option<(u64, List)> {
        let front = |list: List| Some((self.lists[list as usize].front()?.1.heard, list));
        front(List::Active).into_iter().chain(front(List::New)).min_by_key(|(heard, _)| *heard)
    }

    /// Lets `close` work on the front key of a list, and moves it to the closed ones.
    pub fn close_front(&mut self, list: List, close: impl FnOnce(&[u8], &mut KeyState<S>)) {
        let Some((key, mut entry)) = self.lists[list as usize].pop_front() else { return };
        close(&key, &mut entry);
        entry.is_unsaved = true;
        self.lists[List::Closed as usize].insert(key, entry);
        self.count_move();
    }

    /// Lets `close` work on the key that is least missed, and forgets it.
    pub fn evict(&mut self, close: impl FnOnce(&[u8], &mut KeyState<S>)) {
        let [new, active, closed] = &mut self.lists;
        // With some room for new keys, one can be heard of twice before it has to give way.
        let is_flood = new.len() > (active.len() + closed.len()) / 16 + 1;
        let order = if is_flood { [new, closed, active] } else { [closed, active, new] };
        if let Some((key, mut entry)) = order.into_iter().find_map(LinkedHashMap::pop_front) {
            close(&key, &mut entry);
            self.evicted.push(key);
        }
    }

    /// Appends the keys that changed since the last time, or `all` of them: those that are gone, and
    /// then for each list its newest first, up to a `None`. Walking a list is slow, so it is done once.
    pub fn save(&mut self, all: bool, out: &mut Checkpoint<'_>) -> postcard::Result<()> {
        let evicted = std::mem::take(&mut self.evicted);
        out.write(&if all { Vec::new() } else { evicted })?;
        for list in &mut self.lists {
            for (key, entry) in list.iter_mut().rev() {
                let was_unsaved = std::mem::take(&mut entry.is_unsaved);
                if !was_unsaved && !all {
                    break;
                }
                out.write(&Some((key, entry)))?;
            }
            out.write(&None::<()>)?;
        }
        Ok(())
    }

    pub fn restore(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        let mut saved = postcard::Deserializer::from_bytes(bytes);
        Vec::<Key>::deserialize(&mut saved)?.iter().for_each(|key| self.forget(key));
        for list in 0..self.lists.len() {
            let mut changed = Vec::new();
            while let Some((key, entry)) = Option::<(Key, KeyState<S>)>::deserialize(&mut saved)? {
                self.forget(&key);
                changed.push((key, entry));
            }
            self.lists[list].extend(changed.into_iter().rev());
        }
        Ok(())
    }

    fn forget(&mut self, key: &[u8]) {
        self.lists.iter_mut().for_each(|list| drop(list.remove(key)));
    }
}

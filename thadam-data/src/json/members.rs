//! Keeps each key of a copied object once, in time linear in the object's size.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::buffer::free_if_large;

const VACANT: u32 = u32::MAX;

/// Where a member is in the copy. There, equal keys are spelled alike.
///
/// A member may take as few as five bytes of a payload, so this is kept small. No payload that a
/// WAL frame can hold is too long for these offsets.
#[derive(Clone, Copy)]
pub(crate) struct Member {
    start: u32,
    key_end: u32,
    dropped: bool,
}

impl Member {
    #[inline(always)]
    pub fn new(start: usize, key_end: usize, dropped: bool) -> Self {
        Self { start: start as u32, key_end: key_end as u32, dropped }
    }

    fn start(self) -> usize {
        self.start as usize
    }
}

pub(crate) struct Members {
    /// The members of every object that is open, outermost first.
    pub open: Vec<Member>,
    table: Vec<u32>,
    /// Random, so that no payload can choose keys that collide.
    seed: u64,
}

impl Members {
    pub fn new() -> Self {
        Self { open: Vec::new(), table: Vec::new(), seed: fastrand::u64(..) }
    }

    #[inline]
    pub fn free_if_large(&mut self) {
        free_if_large(&mut self.open);
        free_if_large(&mut self.table);
    }

    /// Takes out of `copy`, which ends with the members from `first` on, those that are dropped and
    /// those whose key comes again. Returns whether all were kept.
    pub fn prune(&mut self, first: usize, copy: &mut Vec<u8>) -> bool {
        self.drop_repeated(first, copy);
        let members = &self.open[first..];
        if !members.iter().any(|member| member.dropped) {
            return true;
        }
        // Each member is moved with the comma after it.
        copy.push(b',');
        let mut kept_end = members[0].start();
        for (index, member) in members.iter().enumerate().filter(|(_, member)| !member.dropped) {
            let end = members.get(index + 1).map_or(copy.len(), |next| next.start());
            copy.copy_within(member.start()..end, kept_end);
            kept_end += end - member.start();
        }
        copy.truncate(members[0].start().max(kept_end - 1));
        false
    }

    fn drop_repeated(&mut self, first: usize, copy: &[u8]) {
        let members = &mut self.open[first..];
        let key = |member: Member| &copy[member.start()..member.key_end as usize];
        let mask = (members.len() * 2).next_power_of_two() - 1;
        self.table.clear();
        self.table.resize(mask + 1, VACANT);
        for index in 0..members.len() {
            let wanted = key(members[index]);
            let mut slot = xxh3_64_with_seed(wanted, self.seed) as usize & mask;
            while let Some(earlier) = members.get_mut(self.table[slot] as usize) {
                if key(*earlier) == wanted {
                    earlier.dropped = true;
                    break;
                }
                slot = (slot + 1) & mask;
            }
            self.table[slot] = index as u32;
        }
    }
}

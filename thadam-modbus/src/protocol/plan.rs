//! Which points share a request. No request ever holds only a part of a point.

use std::ops::Range;

use crate::address::Block;

/// How large a request may be.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Sixteen bits count as one.
    pub registers: u16,
    /// How many addresses that no point has may lie between two points.
    pub gap: u16,
}

/// Where a unit's points are.
pub struct Plan {
    /// Sorted, and each once.
    points: Vec<Block>,
    limits: Limits,
}

/// The points that one request reads.
pub struct Group {
    pub block: Block,
    points: Range<usize>,
}

impl Plan {
    pub fn new(mut points: Vec<Block>, limits: Limits) -> Self {
        points.sort_unstable();
        points.dedup();
        Self { points, limits }
    }

    /// As few groups as the limits allow.
    pub(super) fn groups(&self) -> Vec<Group> {
        self.groups_of(0..self.points.len())
    }

    /// Smaller groups of the same points, unless it has only one.
    pub(super) fn split(&self, group: &Group) -> Option<Vec<Group>> {
        let Range { start, end } = group.points;
        let middle = Some(start.midpoint(end)).filter(|middle| *middle > start)?;
        Some([start..middle, middle..end].into_iter().flat_map(|it| self.groups_of(it)).collect())
    }

    fn groups_of(&self, points: Range<usize>) -> Vec<Group> {
        let mut groups: Vec<Group> = Vec::new();
        for index in points {
            let point = self.points[index];
            if let Some(last) = groups.last_mut()
                && let Some(block) = self.joined(last.block, point)
            {
                last.block = block;
                last.points.end += 1;
            } else {
                groups.push(Group { block: point, points: index..index + 1 });
            }
        }
        groups
    }

    fn joined(&self, block: Block, next: Block) -> Option<Block> {
        let is_near = u32::from(next.address) <= block.end() + u32::from(self.limits.gap);
        let count = block.end().max(next.end()) - u32::from(block.address);
        let joined = Block { count: count.try_into().ok()?, ..block };
        let fits = joined.data_bytes() <= 2 * usize::from(self.limits.registers);
        (block.table == next.table && is_near && fits).then_some(joined)
    }
}

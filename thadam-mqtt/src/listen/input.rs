//! What a connection has read and not yet acted on. For most connections that is nothing.

use std::task::Context;

use thadam_plugin::listen::{Budget, Share};
use tokio::time::Instant;

/// Each connection may keep this much outside the budget, so that small messages always pass.
pub const OWN_BYTES: usize = 2 << 10;

#[derive(Default)]
pub struct Input {
    kept: Vec<u8>,
    share: Option<Share>,
}

impl Input {
    pub fn kept(&self) -> &[u8] {
        &self.kept
    }

    /// Hands `take` all that has come, and keeps what it leaves. `take` returns how much it took.
    /// `new` is copied only if it does not start or end with a packet.
    #[inline]
    pub fn feed(&mut self, new: &[u8], take: impl FnOnce(&[u8]) -> usize) {
        if self.kept.is_empty() {
            self.kept.extend_from_slice(&new[take(new)..]);
            return;
        }
        self.kept.extend_from_slice(new);
        let taken = take(&self.kept);
        if taken > 0 {
            *self = Self { kept: self.kept[taken..].to_vec(), share: None };
        }
    }

    /// Whether the budget has room for what is kept. The task is woken if that changes.
    #[inline]
    pub fn fits(&mut self, budget: &Budget, now: Instant, cx: &mut Context<'_>) -> bool {
        self.kept.len() <= OWN_BYTES || {
            let share = self.share.get_or_insert_with(|| budget.share(now));
            share.hold(self.kept.len(), now) && share.poll_lost(cx).is_pending()
        }
    }
}

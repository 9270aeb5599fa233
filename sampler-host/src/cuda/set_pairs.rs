//! The pairs that steps from the host, and graphs of them, read.

use super::arrays::Arrays;
use super::queue::Open;
use crate::error::reserve;
use crate::{Capacity, Pair, Result};

/// The host's copy of the pairs on the device, so that unchanged ones are not uploaded again. On the
/// device, every pair after these is [`Pair::SKIP`].
#[derive(Debug)]
pub(super) struct SetPairs {
    held: Vec<Pair>,
    /// Room to build the next list in, so that a step allocates nothing.
    next: Vec<Pair>,
}

impl SetPairs {
    pub fn new(capacity: &Capacity) -> Result<Self> {
        Ok(Self {
            held: reserve(capacity.max_batch())?,
            next: reserve(capacity.max_batch())?,
        })
    }

    pub fn held(&self) -> &[Pair] {
        &self.held
    }

    /// The pairs must have been checked.
    pub fn set(&mut self, queue: &mut Open, arrays: &Arrays, pairs: &[Pair]) -> Result<()> {
        self.next.clear();
        self.next.extend(pairs);
        self.next
            .resize(pairs.len().max(self.held.len()), Pair::SKIP);
        if self.next != self.held {
            // SAFETY: checked pairs are within the capacity. They fit one copy, which is made or not.
            unsafe { queue.upload(arrays.pairs.start().cast(), &self.next)? };
            std::mem::swap(&mut self.held, &mut self.next);
        }
        Ok(())
    }

    pub fn last_used(&self) -> usize {
        self.held
            .iter()
            .rposition(|&pair| pair != Pair::SKIP)
            .map_or(0, |last| last + 1)
    }
}

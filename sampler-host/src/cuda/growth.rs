//! Growing a sampler. All is built beside the old arrays, so a failure on the way changes nothing.

use std::sync::Arc;

use sampler_kernels::launch::Address;

use super::arrays::Arrays;
use super::set_pairs::SetPairs;
use super::shard::CudaShard;
use super::{CudaSampler, DeviceBuffer, Readback};
use crate::batch::Schedule;
use crate::{Capacity, Result};

impl CudaSampler {
    /// The capacity must have passed [`Capacity::check_growth`].
    pub(super) fn move_to(&mut self, capacity: Capacity) -> Result<()> {
        // This comes first, to refuse a capture before an allocation spoils it.
        let mut queue = self.queue.open()?;
        let (old, new) = (
            &self.arrays,
            Arc::new(Arrays::new(queue.device(), capacity)?),
        );
        let readback = Readback::new(queue.device(), &capacity)?;
        let (schedule, mut set_pairs) = (Schedule::new(&capacity)?, SetPairs::new(&capacity)?);
        let shard = CudaShard::new(&new)?;
        queue.reserve(new.upload_bytes())?;

        let slots = self.slots.copy_to(new.clone(), &mut queue)?;
        set_pairs.set(&mut queue, &new, self.set_pairs.held())?;
        let start = |buffer: &DeviceBuffer<u32>| Address::<u32>::new(buffer.span().address());
        for (target, source) in [(&new.tokens, &old.tokens), (&new.statuses, &old.statuses)] {
            // SAFETY: the new batch is no smaller than the old.
            unsafe { queue.copy(start(target), start(source), source.span().len())? };
        }
        if let (Some(new), Some(old)) = (&new.shard, &old.shard) {
            // SAFETY: each has one.
            unsafe { queue.copy(new.counters.start(), old.counters.start(), 1)? };
        }
        if self.slots.is_in_callers_graph() {
            // We cannot refuse a replay of that graph. It must find memory, and no slot to draw for.
            self.slots.vacate(&queue)?;
            self.outgrown.push(old.clone());
        }

        (self.arrays, self.slots, self.set_pairs) = (new, slots, set_pairs);
        (self.schedule, self.readback, self.shard) = (schedule, readback, shard);
        (self.readable, self.captured_width) = (0, 0);
        Ok(())
    }
}

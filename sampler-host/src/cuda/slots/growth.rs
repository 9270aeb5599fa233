//! Moving slots to the arrays of a larger capacity.

use std::sync::Arc;

use super::DeviceSlots;
use crate::Result;
use crate::cuda::arrays::Arrays;
use crate::cuda::driver::call;
use crate::cuda::queue::Open;

impl DeviceSlots {
    /// A copy of every slot in `arrays`, under the same id. It goes through a snapshot, which holds
    /// all that a slot does and knows no layout.
    pub fn copy_to(&mut self, arrays: Arc<Arrays>, queue: &mut Open) -> Result<Self> {
        let mut copy = Self::new(arrays, queue)?;
        copy.registry = self.registry.clone();
        copy.registry.grow(copy.arrays.capacity.slots);
        let slots: Vec<_> = self.registry.iter_mut().map(|(slot, _)| slot).collect();
        for slot in slots {
            let (sequence, has_refused) = self.read(queue, slot)?;
            *copy.registry.get_mut(slot)? = copy.write(queue, slot, &sequence)?;
            if has_refused {
                copy.set_refused(queue, slot, true)?;
            }
        }
        Ok(copy)
    }

    /// Whether a graph of the caller's has these slots' addresses.
    pub fn is_in_callers_graph(&self) -> bool {
        self.epoch.is_none()
    }

    /// Marks every slot as free on the device, in one call that is made or not.
    pub fn vacate(&self, queue: &Open) -> Result<()> {
        let table = self.arrays.slots();
        let bytes = table.count as usize * size_of::<super::Header>();
        // SAFETY: those are the slots' headers. All ones is the id of a free slot.
        unsafe {
            call!(cuMemsetD8Async(
                table.headers.0,
                0xff,
                bytes,
                queue.stream().raw()
            ))
        }
    }
}

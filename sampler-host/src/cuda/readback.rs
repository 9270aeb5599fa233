//! Results on their way from the device.

use sampler_kernels::outcome::{Outcome, TopToken};

use super::Device;
use super::arrays::Arrays;
use super::driver::call;
use super::memory::Pinned;
use super::queue::Open;
use super::stream::Event;
use crate::error::check_length;
use crate::{Capacity, Draws, Error, Result, Verdicts};

/// Receives results while the host goes on. Make it once, with
/// [`new_readback`](super::CudaSampler::new_readback), and use it for step after step.
///
/// Two of them let an engine enqueue the next step before it reads the last.
#[derive(Debug)]
pub struct Readback {
    outcomes: Pinned<Outcome>,
    top: Pinned<TopToken>,
    arrived: Event,
    /// How many values are on their way to the pinned memory. `None` once they are in `draws`.
    pending: Option<Pending>,
    draws: Draws,
    /// The pairs or drafts of the call.
    width: usize,
}

#[derive(Clone, Copy, Debug)]
struct Pending {
    outcomes: usize,
    top: usize,
}

impl Readback {
    pub(super) fn new(device: &Device, capacity: &Capacity) -> Result<Self> {
        let draws = Draws::with_capacity(capacity.outcomes(), capacity.logprobs)?;
        Ok(Self {
            outcomes: Pinned::new(device, capacity.outcomes())?,
            top: Pinned::new(device, capacity.outcomes() * draws.top_pitch)?,
            arrived: Event::new(device)?,
            pending: None,
            draws,
            width: 0,
        })
    }

    /// Refuses one that was made for another kind of sampler.
    pub(super) fn check(&self, device: &Device, capacity: &Capacity) -> Result<()> {
        check_length("readback", self.outcomes.len, capacity.outcomes())?;
        if self.arrived.device.is(device) && self.draws.top_pitch == capacity.logprobs.max(1) {
            return Ok(());
        }
        Err(Error::invalid(
            "readback",
            "was made by a sampler with another device or capacity",
        ))
    }

    /// Enqueues the copy of `positions` times `width` results, which must be within the capacity.
    pub(super) fn request(
        &mut self,
        queue: &Open,
        arrays: &Arrays,
        width: usize,
        positions: usize,
        has_top: bool,
    ) -> Result<()> {
        self.check(queue.device(), &arrays.capacity)?;
        let outcomes = (width * positions).min(self.outcomes.len);
        let top = if has_top {
            outcomes * self.draws.top_pitch
        } else {
            0
        };
        if self.pending.is_some() {
            // An unread copy may be under way on another sampler's stream.
            queue.stream().wait_for(&self.arrived)?;
        }
        // If a call below fails, there is nothing to read.
        (self.pending, self.width) = (
            Some(Pending {
                outcomes: 0,
                top: 0,
            }),
            0,
        );
        let copies = [
            (
                self.outcomes.start.cast(),
                arrays.outcomes.start().0,
                outcomes * size_of::<Outcome>(),
            ),
            (
                self.top.start.cast(),
                arrays.top.start().0,
                top * size_of::<TopToken>(),
            ),
        ];
        for (target, source, bytes) in copies.into_iter().filter(|copy| copy.2 > 0) {
            // SAFETY: both sides have that much room, and the host reads only after `arrived`.
            unsafe {
                call!(cuMemcpyDtoHAsync_v2(
                    target,
                    source,
                    bytes,
                    queue.stream().raw()
                ))?
            };
        }
        self.arrived.record(queue.stream())?;
        (self.pending, self.width) = (Some(Pending { outcomes, top }), width);
        Ok(())
    }

    /// Whether [`wait`](Self::wait) would return at once.
    ///
    /// # Errors
    ///
    /// The driver fails, or the step has failed on the device.
    pub fn is_ready(&self) -> Result<bool> {
        let _current = self.arrived.device.enter()?;
        self.arrived.has_happened()
    }

    /// Waits for the results of [`read_back`](super::CudaSampler::read_back), and for no later work.
    ///
    /// # Errors
    ///
    /// The driver fails, or the step has failed on the device. A row that has no token is not an
    /// error here: its draw says why.
    pub fn wait(&mut self) -> Result<&Draws> {
        if let Some(Pending { outcomes, top }) = self.pending {
            let _current = self.arrived.device.enter()?;
            self.arrived.synchronize()?;
            self.draws.reset(outcomes);
            // SAFETY: the copies have filled that much, and both types are plain numbers.
            unsafe {
                self.draws
                    .outcomes
                    .copy_from_slice(std::slice::from_raw_parts(self.outcomes.start, outcomes));
                self.draws.top[..top]
                    .copy_from_slice(std::slice::from_raw_parts(self.top.start, top));
            }
            self.pending = None;
        }
        Ok(&self.draws)
    }

    /// The first `len` of the results that have been waited for. The others are dropped.
    pub(super) fn first(&mut self, len: usize) -> &Draws {
        self.draws.outcomes.truncate(len);
        &self.draws
    }

    /// Waits for the results of [`enqueue_verify`](super::CudaSampler::enqueue_verify).
    ///
    /// # Errors
    ///
    /// As for [`wait`](Self::wait).
    pub fn wait_for_verdicts(&mut self) -> Result<Verdicts<'_>> {
        let len = self.width;
        Ok(Verdicts {
            draws: self.wait()?,
            len,
        })
    }
}

//! Copying to the device without waiting, through a ring of pinned chunks.

use std::collections::VecDeque;

use super::driver::call;
use super::memory::Pinned;
use super::stream::Event;
use super::{Device, Stream};
use crate::Result;

const CHUNK_BYTES: usize = 1 << 20;

#[derive(Debug)]
struct Chunk {
    memory: Pinned<u8>,
    /// Recorded when the ring moves on. Once it has happened, no copy reads the chunk any more.
    drained: Event,
}

impl Chunk {
    fn new(device: &Device) -> Result<Self> {
        Ok(Self {
            memory: Pinned::new(device, CHUNK_BYTES)?,
            drained: Event::new(device)?,
        })
    }
}

/// The ring grows only if the host gets so far ahead that every chunk is still waiting its turn.
#[derive(Debug)]
pub(super) struct UploadRing {
    current: Chunk,
    used: usize,
    /// The other chunks, in the order in which they were filled.
    others: VecDeque<Chunk>,
}

impl UploadRing {
    /// A ring that holds about `bytes`, and two chunks more.
    pub fn new(device: &Device, bytes: usize) -> Result<Self> {
        let mut ring = Self {
            current: Chunk::new(device)?,
            used: 0,
            others: VecDeque::new(),
        };
        ring.reserve(bytes)?;
        Ok(ring)
    }

    /// Adds the chunks that a [`new`](Self::new) ring for `bytes` would have.
    pub fn reserve(&mut self, bytes: usize) -> Result<()> {
        while self.others.len() <= bytes / CHUNK_BYTES {
            let chunk = Chunk::new(&self.current.drained.device)?;
            self.others.push_front(chunk);
        }
        Ok(())
    }

    /// Enqueues a copy of `bytes`, which are free again on return.
    ///
    /// # Safety
    ///
    /// The context must be current, `target` must have room, and all uploads must be in stream order.
    pub unsafe fn upload(&mut self, stream: &Stream, target: u64, bytes: &[u8]) -> Result<()> {
        for (piece, target) in bytes
            .chunks(CHUNK_BYTES)
            .zip((target..).step_by(CHUNK_BYTES))
        {
            if self.used + piece.len() > self.current.memory.len {
                self.move_on(stream)?;
            }
            // SAFETY: the piece fits in the chunk, past all that pending copies read.
            unsafe {
                let pinned = self.current.memory.start.add(self.used);
                pinned.copy_from_nonoverlapping(piece.as_ptr(), piece.len());
                self.used += piece.len().next_multiple_of(16);
                call!(cuMemcpyHtoDAsync_v2(
                    target,
                    pinned.cast_const().cast(),
                    piece.len(),
                    stream.raw()
                ))?;
            }
        }
        Ok(())
    }

    fn move_on(&mut self, stream: &Stream) -> Result<()> {
        self.current.drained.record(stream)?;
        let is_oldest_free = self
            .others
            .front()
            .map_or(Ok(false), |oldest| oldest.drained.has_happened())?;
        let next = match self.others.pop_front_if(|_| is_oldest_free) {
            Some(oldest) => oldest,
            None => Chunk::new(&self.current.drained.device)?,
        };
        self.others
            .push_back(std::mem::replace(&mut self.current, next));
        self.used = 0;
        Ok(())
    }
}

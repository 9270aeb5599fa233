//! A step captured as a CUDA graph.

use std::ptr::null_mut;
use std::sync::{Arc, PoisonError};

use sampler_kernels::launch;

use super::arrays::Arrays;
use super::device::CAPTURE;
use super::driver::{call, code};
use super::memory::Allocation;
use super::queue::Open;
use super::step::{MOST_SPANS, Pairs};
use super::sys::{CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, CU_STREAM_NON_BLOCKING, CUgraphExec};
use super::{Device, Step, Stream};
use crate::Result;

/// A captured step, from [`capture`](super::CudaSampler::capture).
///
/// It fixes the addresses and the number of pairs, and nothing else: parameters, masks, histories
/// and the pairs themselves are read afresh by each replay. It keeps its buffers alive.
#[derive(Debug)]
pub struct Graph {
    device: Device,
    instance: usize,
    pub(super) arrays: Arc<Arrays>,
    /// Without repeats, and by address, so that no two replays lock them in different orders.
    buffers: [Option<Arc<Allocation>>; MOST_SPANS],
    pub(super) width: usize,
    pub(super) reads_set_pairs: bool,
}

impl Graph {
    /// # Safety
    ///
    /// `argument` must be what `step` gives for `arrays`.
    pub(super) unsafe fn capture(
        queue: &Open,
        arrays: &Arc<Arrays>,
        step: &Step,
        argument: launch::StepArgs,
    ) -> Result<Self> {
        // The null stream cannot be captured, and a stream of our own disturbs nobody's.
        let stream = Stream::with_flags(queue.device(), CU_STREAM_NON_BLOCKING)?;
        let (mut graph, mut instance) = (null_mut(), null_mut());
        let no_waits = CAPTURE.write().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the caller's promise. The capture is always ended, and its graph destroyed.
        unsafe {
            call!(cuStreamBeginCapture_v2(
                stream.raw(),
                CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
            ))?;
            let launched = arrays.run(&stream, argument, step.width());
            call!(cuStreamEndCapture(stream.raw(), &mut graph))?;
            drop(no_waits);
            let made =
                launched.and_then(|()| call!(cuGraphInstantiateWithFlags(&mut instance, graph, 0)));
            code!(cuGraphDestroy(graph));
            made?;
        }
        let mut buffers = step.owners().map(|owner| owner.cloned());
        buffers.sort_by_key(|buffer| buffer.as_ref().map(|buffer| buffer.address));
        Ok(Self {
            device: queue.device().clone(),
            instance: instance as usize,
            arrays: arrays.clone(),
            buffers,
            width: step.width(),
            reads_set_pairs: matches!(step.pairs, Pairs::Host(_)),
        })
    }

    /// The queue must be that of the sampler that made the graph.
    pub(super) fn launch(&self, queue: &Open) -> Result<()> {
        // Another thread may be writing a buffer, since the graph does not borrow them.
        let _locks = self.buffers.each_ref().map(|buffer| {
            let in_use = &buffer.as_ref()?.in_use;
            Some(in_use.lock().unwrap_or_else(PoisonError::into_inner))
        });
        // SAFETY: the graph keeps its memory alive, or the caller has promised to.
        unsafe {
            call!(cuGraphLaunch(
                self.instance as CUgraphExec,
                queue.stream().raw()
            ))
        }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let _current = self.device.enter();
        // SAFETY: the instance is ours. The driver lets a running one finish.
        unsafe { code!(cuGraphExecDestroy(self.instance as CUgraphExec)) };
    }
}

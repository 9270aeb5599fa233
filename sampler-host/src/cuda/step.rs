//! What one enqueued step reads and writes.

use std::sync::Arc;

use sampler_kernels::launch::{self, Address};
use sampler_kernels::plan::Task;

use super::arrays::Arrays;
use super::buffer::RawSpan;
use super::memory::Allocation;
use super::{Device, DeviceLogits, DeviceSpan};
use crate::error::{check_capacity, check_room};
use crate::{Error, Pair, Result};

/// The most arrays of the caller's that a step names.
pub(super) const MOST_SPANS: usize = 4;

/// The inputs and outputs of [`enqueue`](super::CudaSampler::enqueue) or
/// [`capture`](super::CudaSampler::capture).
#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    pub(super) logits: DeviceLogits<'a>,
    pub(super) pairs: Pairs<'a>,
    tokens: Option<RawSpan<'a>>,
    statuses: Option<RawSpan<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Pairs<'a> {
    Host(&'a [Pair]),
    Device(RawSpan<'a>),
}

impl<'a> Step<'a> {
    /// A step whose pairs are checked on the host, and uploaded if they differ from the last.
    pub fn new(logits: DeviceLogits<'a>, pairs: &'a [Pair]) -> Self {
        Self {
            logits,
            pairs: Pairs::Host(pairs),
            tokens: None,
            statuses: None,
        }
    }

    /// A step whose pairs lie on the device. A bad pair then gives a [`RowError`](crate::RowError).
    pub fn with_device_pairs(
        logits: DeviceLogits<'a>,
        pairs: impl Into<DeviceSpan<'a, Pair>>,
    ) -> Self {
        Self {
            pairs: Pairs::Device(pairs.into().raw),
            ..Self::new(logits, &[])
        }
    }

    /// Writes each pair's token here, instead of to the sampler's [own](super::CudaSampler::tokens).
    #[must_use]
    pub fn tokens_into(self, tokens: impl Into<DeviceSpan<'a, u32>>) -> Self {
        Self {
            tokens: Some(tokens.into().raw),
            ..self
        }
    }

    /// Writes each pair's status here, instead of to the sampler's
    /// [own](super::CudaSampler::statuses).
    #[must_use]
    pub fn statuses_into(self, statuses: impl Into<DeviceSpan<'a, u32>>) -> Self {
        Self {
            statuses: Some(statuses.into().raw),
            ..self
        }
    }

    /// How many pairs there are.
    pub(super) fn width(&self) -> usize {
        match self.pairs {
            Pairs::Host(pairs) => pairs.len(),
            Pairs::Device(span) => span.len,
        }
    }

    /// Each array that the caller may supply, with its name.
    fn arrays(&self) -> [(&'static str, Option<RawSpan<'a>>); MOST_SPANS] {
        let pairs = if let Pairs::Device(span) = self.pairs {
            Some(span)
        } else {
            None
        };
        [
            ("logits", Some(self.logits.span)),
            ("pairs", pairs),
            ("tokens", self.tokens),
            ("statuses", self.statuses),
        ]
    }

    /// The device memory that the caller supplied.
    pub(super) fn spans(&self) -> impl Iterator<Item = (&'static str, RawSpan<'a>)> + Clone {
        let arrays = self.arrays().into_iter();
        arrays.filter_map(|(field, span)| Some((field, span?)))
    }

    /// The buffers that this memory lies in, each once.
    pub(super) fn owners(&self) -> [Option<&'a Arc<Allocation>>; MOST_SPANS] {
        let owners = self.arrays().map(|(_, span)| span?.owner);
        std::array::from_fn(|index| {
            let mut earlier = owners[..index].iter().flatten();
            owners[index].filter(|owner| !earlier.any(|other| Arc::ptr_eq(other, owner)))
        })
    }

    /// The buffers that the tokens and the statuses lie in.
    pub(super) fn output_owners(&self) -> [Option<&'a Arc<Allocation>>; 2] {
        [self.tokens, self.statuses].map(|span| span?.owner)
    }

    /// Checks all but the host's pairs, and builds the kernels' argument.
    pub(super) fn argument(&self, arrays: &Arrays, device: &Device) -> Result<launch::StepArgs> {
        self.argument_for(arrays.capacity.vocab, arrays, device)
    }

    /// The same, where a row must have `logits` of them.
    pub(super) fn argument_for(
        &self,
        logits: usize,
        arrays: &Arrays,
        device: &Device,
    ) -> Result<launch::StepArgs> {
        check_capacity("batch", self.width(), arrays.capacity.max_batch())?;
        for (field, span) in self.spans() {
            span.check_device(field, device)?;
            if field != "logits" {
                check_room(field, span.len, self.width())?;
            }
        }
        let tokens = self
            .tokens
            .map_or(arrays.tokens.span().address(), |span| span.address);
        let statuses = self
            .statuses
            .map_or(arrays.statuses.span().address(), |span| span.address);
        if tokens.abs_diff(statuses) < (self.width() * size_of::<u32>()) as u64 {
            return Err(Error::invalid("statuses", "overlap `tokens`"));
        }
        let (pairs, checks_duplicates) = match self.pairs {
            Pairs::Host(_) => (arrays.pairs.start(), 0),
            Pairs::Device(span) => (Address::new(span.address), 1),
        };
        let step = arrays.step(Task::Draw, self.logits.check(device, logits)?);
        Ok(launch::StepArgs {
            pairs,
            checks_duplicates,
            tokens: Address::new(tokens),
            statuses: Address::new(statuses),
            ..step
        })
    }
}

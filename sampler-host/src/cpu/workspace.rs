//! One thread's means of doing a step.

use std::fmt;

use sampler_kernels::edit::{BANNED, EditPoint, Edits};
use sampler_kernels::outcome::TopToken;
use sampler_kernels::plan::{self, Job, LIST_CAPACITY, Report, Task};
use sampler_kernels::rank::{Key, Span};
use sampler_kernels::slot::Slot;

use super::isa::{InstructionSet, with_simd};
use super::overlay::Overlay;
use super::row::CpuRow;
use super::shard::SliceRoom;
use super::source::{GROUP, Source};
use super::weigh::Bin;
use crate::batch::{Described, Values};

/// The rows that one pair reads.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub model: Values<'a>,
    /// What the processors made of it.
    pub processed: Option<Values<'a>>,
    /// The draft model's row.
    pub draft: Option<Values<'a>>,
}

impl<'a> Input<'a> {
    pub fn new(model: Values<'a>) -> Self {
        Self {
            model,
            processed: None,
            draft: None,
        }
    }
}

/// 64 KiB, 21 bytes for each group of 64 logits, and 8 for each entry.
#[derive(Clone, Default)]
pub(super) struct Scratch {
    vocab: usize,
    pub maxima: Vec<f32>,
    pub edited_maxima: Vec<f32>,
    pub overlay: Overlay,
    pub luck: Vec<u8>,
    /// The sum of each group's shares, from which top-p's floor is found.
    pub shares: Vec<u32>,
    pub list: Vec<Key>,
    /// Where the list goes between the passes of a sort.
    pub spare_list: Vec<Key>,
    pub bins: Vec<Bin>,
    #[cfg(test)]
    pub guesses: super::tests::Guesses,
}

impl Scratch {
    fn new(vocab: usize, entries: usize) -> Self {
        let groups = vocab.div_ceil(GROUP).next_multiple_of(64);
        Self {
            vocab,
            maxima: vec![BANNED; groups],
            edited_maxima: vec![BANNED; groups],
            overlay: Overlay::new(groups, entries),
            luck: vec![0; groups],
            shares: vec![0; groups],
            list: vec![Key(0); LIST_CAPACITY as usize],
            spare_list: vec![Key(0); LIST_CAPACITY as usize],
            bins: vec![Bin::default(); Span::BINS as usize],
            #[cfg(test)]
            guesses: Default::default(),
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Workspace {
    pub instruction_set: InstructionSet,
    pub(super) scratch: Scratch,
    pub(super) slice_room: SliceRoom,
}

impl Workspace {
    /// One that needs no more memory for slots with up to `entries` entries.
    pub fn new(vocab: usize, entries: usize) -> Self {
        Self {
            instruction_set: InstructionSet::default(),
            scratch: Scratch::new(vocab, entries),
            slice_room: SliceRoom::default(),
        }
    }

    /// Makes the scratch large enough for a slot's step.
    #[inline(always)]
    pub(super) fn fit(&mut self, vocab: usize, slot: Slot) {
        let entries = slot.max_entries() as usize;
        if self.scratch.vocab != vocab || self.scratch.overlay.max_entries() < entries {
            self.scratch = Scratch::new(vocab, entries);
        }
    }

    /// Does a job, without recording its token. `top` takes the most likely tokens.
    pub fn step(&mut self, input: Input, slot: Slot, job: &Job, top: &mut [TopToken]) -> Report {
        self.fit(input.model.len(), slot);
        let scratch = &mut self.scratch;
        with_simd!(self.instruction_set, simd => {
            let mut row = CpuRow::new(simd, input, slot, scratch, top);
            plan::step(&mut row, slot, job).unwrap_or_else(Report::failed)
        })
    }

    pub fn describe(&mut self, model: Values, slot: Slot) -> Described {
        let Report { outcome, kept } =
            self.step(Input::new(model), slot, &Job::new(Task::Describe), &mut []);
        let edits = Edits::described(slot, &kept);
        let mut edited = vec![0.0; model.len()];
        edit_row(EditPoint::Edited, model, &edits, &mut edited);
        Described {
            outcome,
            kept,
            edited,
        }
    }
}

/// Fills `row` with the model's logits as they are at `point`.
pub(super) fn edit_row(point: EditPoint, model: Values, edits: &Edits, row: &mut [f32]) {
    let source = Source::unedited(model);
    for (value, id) in row.iter_mut().zip(0..) {
        *value = edits.value_at(point, source.unedited_logit(id), id, || *value);
    }
}

impl fmt::Debug for Workspace {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.instruction_set.fmt(formatter)
    }
}

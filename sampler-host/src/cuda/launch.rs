//! Building the kernels' arguments and launching them.

use sampler_kernels::edit::EditPoint;
use sampler_kernels::launch::{
    Address, MAP_THREADS, Rows, Staging, StepArgs, padded_groups, scan_blocks,
};
use sampler_kernels::plan::Task;

use super::Stream;
use super::arrays::Arrays;
use super::queue::Open;
use crate::Result;
use crate::batch::Schedule;

impl Arrays {
    /// A step over `call_pairs`, with nothing optional.
    pub fn step(&self, task: Task, logits: Rows) -> StepArgs {
        StepArgs {
            logits,
            pairs: self.call_pairs.start(),
            processed: self.staged.start(),
            processed_rows: Address::NULL,
            given: Address::NULL,
            earlier: Address::NULL,
            draft_logits: Rows::EMPTY,
            draft_pairs: Address::NULL,
            slots: self.slots(),
            summaries: self.summaries(),
            kept: self.kept.start(),
            tokens: Address::NULL,
            statuses: Address::NULL,
            outcomes: self.outcomes.start(),
            top: self.top.start(),
            top_pitch: self.capacity.logprobs.max(1) as u32,
            vocab: self.capacity.vocab as u32,
            groups: padded_groups(self.capacity.vocab as u32),
            task,
            position: 0,
            score_top: 0,
            checks_duplicates: 0,
        }
    }

    fn staged_rows(&self) -> Rows {
        let count = self.capacity.processed_rows.max(1) as u32;
        Rows::staged(self.staged.start(), self.capacity.vocab as u32, count)
    }

    /// Launches a step for `pairs` pairs. Only the second launch changes any slot.
    ///
    /// # Safety
    ///
    /// The context must be current, the arrays of `step` must have that many elements, and its rows
    /// must be readable. Pairs that the host has not checked need `checks_duplicates`.
    pub unsafe fn run(&self, stream: &Stream, step: StepArgs, pairs: usize) -> Result<()> {
        if pairs == 0 {
            return Ok(());
        }
        let blocks = scan_blocks(step.vocab, self.layout.max_entries);
        // SAFETY: the caller's promise.
        unsafe {
            self.scan.launch(stream, [blocks, pairs as u32], step)?;
            self.finish.launch(stream, [pairs as u32, 1], step)
        }
    }

    /// Writes a staged row for each of the first `rows` of `call_pairs`.
    ///
    /// # Safety
    ///
    /// Those must be checked pairs over `logits`, and no more than there are staged rows.
    pub unsafe fn stage_rows(
        &self,
        queue: &Open,
        point: EditPoint,
        logits: Rows,
        rows: usize,
    ) -> Result<()> {
        if rows == 0 {
            return Ok(());
        }
        let staging = Staging {
            logits,
            pairs: self.call_pairs.start(),
            slots: self.slots(),
            output: self.staged_rows(),
            kept: self.kept.start(),
            vocab: self.capacity.vocab as u32,
            point,
        };
        // SAFETY: the caller's promise.
        unsafe {
            self.stage_rows.launch(
                queue.stream(),
                [staging.vocab.div_ceil(MAP_THREADS), rows as u32],
                staging,
            )
        }
    }

    /// Launches a verification, position by position. `draft` selects rejection sampling.
    ///
    /// # Safety
    ///
    /// The schedule must have been planned for these rows, with `width` drafts.
    pub unsafe fn verify(
        &self,
        queue: &mut Open,
        schedule: &Schedule,
        width: usize,
        target: Rows,
        draft: Option<Rows>,
    ) -> Result<()> {
        let first = self.step(draft.map_or(Task::Draw, |_| Task::Reject), target);
        // SAFETY: the caller's promise. A schedule is within the capacity that sized the arrays.
        unsafe {
            queue.upload(self.call_pairs.start().cast(), &schedule.pairs)?;
            queue.upload(self.draft_pairs.start().cast(), &schedule.draft_pairs)?;
            queue.upload(self.given.start(), &schedule.given)?;
            queue.all_or_poison(|queue| {
                for position in 0..schedule.positions {
                    let start = position * width;
                    let step = StepArgs {
                        pairs: first.pairs.offset(start),
                        draft_pairs: self.draft_pairs.start().offset(start),
                        draft_logits: draft.unwrap_or(Rows::EMPTY),
                        given: self.given.start().offset(start),
                        earlier: start
                            .checked_sub(width)
                            .map_or(Address::NULL, |earlier| first.outcomes.offset(earlier)),
                        outcomes: first.outcomes.offset(start),
                        top: first.top.offset(start * first.top_pitch as usize),
                        position: position as u32,
                        ..first
                    };
                    if let Some(logits) = draft.filter(|_| position + 1 < schedule.positions) {
                        self.run(
                            queue.stream(),
                            StepArgs {
                                task: Task::Describe,
                                logits,
                                pairs: step.draft_pairs,
                                given: Address::NULL,
                                ..step
                            },
                            width,
                        )?;
                    }
                    self.run(queue.stream(), step, width)?;
                }
                Ok(())
            })
        }
    }
}

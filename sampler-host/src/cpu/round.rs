//! Taking every pair of a call through one step.

use sampler_kernels::NONE;
use sampler_kernels::outcome::Kept;
use sampler_kernels::plan::{Job, Task};

use super::Input;
use super::threads::Workers;
use crate::batch::{HostRows, RowStore, Values};
use crate::state::{HostSlot, Registry};
use crate::{DeviceRows, Draws, Pair, Result};

/// The rows that go through the caller's processor.
#[derive(Debug)]
pub(super) struct Staged {
    pub values: Vec<f32>,
    pub vocab: usize,
    /// Each pair's row in `values`, or `NONE`.
    pub rows: Vec<u32>,
}

impl RowStore for Staged {
    fn on_host(&mut self) -> Result<std::slice::ChunksExactMut<'_, f32>> {
        Ok(self.values.chunks_exact_mut(self.vocab))
    }

    fn on_device(&mut self) -> Result<Option<DeviceRows>> {
        Ok(None)
    }
}

/// A step for each pair of a call: all of `sample`, or one position of `verify`.
pub(super) struct Round<'a> {
    pub task: Task,
    pub position: usize,
    pub logits: HostRows<'a>,
    pub pairs: &'a [Pair],
    /// A token for each pair, or empty.
    pub given: &'a [u32],
    pub draft: Option<(HostRows<'a>, &'a [Pair])>,
    pub staged: Option<&'a Staged>,
}

impl<'a> Round<'a> {
    pub fn draw(logits: HostRows<'a>, pairs: &'a [Pair]) -> Self {
        Self {
            task: Task::Draw,
            position: 0,
            logits,
            pairs,
            given: &[],
            draft: None,
            staged: None,
        }
    }

    /// Threads only read the slots. The tokens are recorded afterwards, which is quick.
    pub fn run(
        &self,
        slots: &mut Registry<HostSlot>,
        workers: &mut Workers,
        draws: &mut Draws,
    ) -> Result<()> {
        let (width, start) = (self.pairs.len(), self.position * self.pairs.len());
        let (earlier, outcomes) = draws.outcomes[..start + width].split_at_mut(start);
        let earlier = &earlier[start.saturating_sub(width)..];
        let goes_on = |index: usize| {
            earlier
                .get(index)
                .is_none_or(|outcome| outcome.is_accepted != 0)
        };
        let slot_of = |index: usize| self.pairs[index].slot().filter(|_| goes_on(index));
        let job = Job {
            position: self.position as u32,
            ..Job::new(self.task)
        };

        let top = draws.top[start * draws.top_pitch..].chunks_exact_mut(draws.top_pitch);
        workers.for_each(
            outcomes.iter_mut().zip(top).enumerate(),
            |workspace, (index, (outcome, top))| {
                let Some(Ok(slot)) = slot_of(index).map(|id| slots.get(id)) else {
                    return;
                };
                let input = self.input(index);
                let describe = |row| {
                    workspace
                        .step(
                            Input::new(row),
                            slot.view(),
                            &Job::new(Task::Describe),
                            &mut [],
                        )
                        .kept
                };
                let draft = input.draft.map_or(Kept::nothing(), describe);
                let job = Job {
                    given: self.given.get(index).copied().unwrap_or(NONE),
                    draft,
                    ..job
                };
                *outcome = workspace.step(input, slot.view(), &job, top).outcome;
            },
        );
        for (index, outcome) in outcomes.iter().enumerate() {
            if let Some(id) = slot_of(index) {
                slots.get_mut(id)?.commit(&job, outcome);
            }
        }
        Ok(())
    }

    fn input(&self, index: usize) -> Input<'a> {
        let staged = self.staged.filter(|staged| staged.rows[index] != NONE);
        let draft = self.draft.filter(|(_, pairs)| pairs[index] != Pair::SKIP);
        Input {
            model: self.logits.row(self.pairs[index].row()),
            processed: staged.map(
                |Staged {
                     values,
                     vocab,
                     rows,
                 }| Values::F32(values).slice(rows[index] as usize * vocab, *vocab),
            ),
            draft: draft.map(|(logits, pairs)| logits.row(pairs[index].row())),
        }
    }
}

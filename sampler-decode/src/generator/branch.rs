//! A branch: one sequence that is being decoded, with its slot in the sampler and its caches in
//! the models.

use sampler_host::{Logits, SlotId};

use super::backend::Backend;
use crate::lookahead::Lookahead;
use crate::{Error, Input, Model, Result, SequenceId};

/// The parts of a generator that requests draw on.
pub(super) struct Resources<'a> {
    pub model: &'a mut dyn Model,
    pub draft_model: Option<&'a mut dyn Model>,
    pub backend: &'a mut Backend,
    pub next_sequence: &'a mut u64,
}

impl Resources<'_> {
    pub fn new_sequence(&mut self) -> SequenceId {
        *self.next_sequence += 1;
        SequenceId(*self.next_sequence - 1)
    }

    pub fn release(&mut self, branch: Branch) {
        // Only a device that has failed refuses this, and it then fails the next draw as well.
        _ = self.backend.call(|sampler| sampler.remove(branch.slot));
        self.model.release(branch.sequence);
        if let Some(draft_model) = &mut self.draft_model {
            draft_model.release(branch.sequence);
        }
    }
}

pub(super) struct Branch {
    /// Which of its request's completions, or live beams, it follows.
    pub index: usize,
    pub slot: SlotId,
    /// Its name in the model and in the draft model.
    pub sequence: SequenceId,
    /// How many tokens the model has cached for it.
    pub cached: usize,
    /// How many the draft model has.
    pub draft_cached: usize,
    /// How many tokens it has drawn, counting a stop id that its output leaves out.
    pub drawn: usize,
    pub lookahead: Option<Lookahead>,
}

impl Branch {
    pub fn new(index: usize, slot: SlotId, sequence: SequenceId) -> Self {
        Self {
            index,
            slot,
            sequence,
            cached: 0,
            draft_cached: 0,
            drawn: 0,
            lookahead: None,
        }
    }

    /// Starts its caches as copies of another branch's.
    pub fn inherit(&mut self, parent: &Self, resources: &mut Resources) -> Result<()> {
        (self.cached, self.draft_cached) = (parent.cached, parent.draft_cached);
        (resources.model.fork(parent.sequence, self.sequence)).map_err(Error::model)?;
        if let (Some(model), true) = (&mut resources.draft_model, self.draft_cached > 0) {
            (model.fork(parent.sequence, self.sequence)).map_err(Error::model)?;
        }
        Ok(())
    }

    /// Drops from the caches whatever lies past the first `len` tokens: a rejected draft.
    pub fn truncate(&mut self, len: usize, resources: &mut Resources) -> Result<()> {
        if self.cached > len {
            self.cached = len;
            (resources.model.truncate(self.sequence, len)).map_err(Error::model)?;
        }
        if let (Some(model), true) = (&mut resources.draft_model, self.draft_cached > len) {
            self.draft_cached = len;
            model.truncate(self.sequence, len).map_err(Error::model)?;
        }
        Ok(())
    }
}

/// Calls a model, and checks that it gave the rows that were asked for.
pub(super) fn forward<'m>(
    model: &'m mut dyn Model,
    inputs: &[Input],
    vocab: usize,
) -> Result<Logits<'m>> {
    let logits = model.forward(inputs).map_err(Error::model)?;
    let rows: usize = inputs.iter().map(Input::rows).sum();
    match (logits.rows(), logits.vocab()) {
        shape if shape == (rows, vocab) => Ok(logits),
        (found, width) => Err(Error::model(format!(
            "it gave {found} rows of {width} logits instead of {rows} rows of {vocab}"
        ))),
    }
}

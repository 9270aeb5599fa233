//! A request from its submission to its end.

use std::time::Instant;

use sampler_host::{Logits, Sequence, SlotId};

use super::backend::{Backend, Demand};
use super::branch::{Branch, Resources};
use super::completion::Completion;
use super::plan::Plan;
use super::prepare::{PreparedRequest, continue_from};
use super::prompt::{PromptReport, check_ids};
use super::transcript::{AdditionalRow, Segment};
use crate::lookahead::Lookahead;
use crate::{BeamSearch, Error, Model, PerfMetrics, RequestId, Result, SequenceId, Unenforced};

pub(super) struct Request {
    pub id: RequestId,
    pub plan: Plan,
    pub prompt: PromptReport,
    pub unenforced: Vec<Unenforced>,
    pub outputs: Outputs,
    /// The sequences that can go on, in the order of their indices. The first reads the prompt for
    /// all.
    pub branches: Vec<Branch>,
    /// Whether the model has yet to read some of the prompt.
    pub is_reading: bool,
    pub metrics: PerfMetrics,
    /// The most tokens that a branch has drawn.
    pub longest: usize,
    /// The model calls that tokens were drawn from.
    pub drawing_calls: usize,
    pub submitted: Instant,
    /// Once set, the rest of the step passes the request by.
    pub failure: Option<Error>,
    /// The work on masks that the steps so far have not paid for.
    pub mask_debt: u64,
    pub results: Results,
    /// How many tokens each of its slots can hold.
    room: usize,
    /// The first branch's name, until it takes it. An encoder has already seen it.
    first_sequence: Option<SequenceId>,
    /// What each branch's lookahead starts as, until they do.
    lookahead: Option<Lookahead>,
}

pub(super) enum Outputs {
    /// While the request waits, one empty output stands for all.
    Unstarted(Box<Completion>),
    Sampled(Vec<Completion>),
    Beams(BeamSearch<Completion>),
}

impl Outputs {
    pub fn get(&self, index: usize) -> &Completion {
        match self {
            Self::Unstarted(empty) => empty,
            Self::Sampled(completions) => &completions[index],
            Self::Beams(search) => &search.beams()[index].state,
        }
    }
}

/// Takes a request's results from the model, and keeps account of their size.
pub(super) struct Results {
    bytes: usize,
    /// This step's cells for additional outputs, each with its row.
    unfilled: Vec<(usize, AdditionalRow)>,
}

impl Results {
    /// Charges for a token that was drawn from `row`, and adds what the request wants of that row.
    pub fn record(
        &mut self,
        segment: &mut Segment,
        logits: Logits,
        row: usize,
        plan: &Plan,
    ) -> Result<()> {
        charge(&mut self.bytes, plan.token_bytes(), plan)?;
        if plan.params.return_generation_logits {
            segment.push_logits(&logits.row_to_vec(row)?);
        }
        if !plan.params.additional_model_outputs.is_empty() {
            let cell = segment.additional.push_mut(AdditionalRow::default());
            self.unfilled.push((row, cell.clone()));
        }
        Ok(())
    }

    /// Asks the model for the additional outputs of this step's tokens.
    pub fn fill(&mut self, model: &mut dyn Model, plan: &Plan) -> Result<()> {
        for (row, cell) in self.unfilled.drain(..) {
            let mut outputs = Vec::new();
            for name in &plan.params.additional_model_outputs {
                let values = model.additional_output(name, row).map_err(Error::model)?;
                charge(&mut self.bytes, size_of_val(&values[..]), plan)?;
                outputs.push(values);
            }
            _ = cell.set(outputs);
        }
        Ok(())
    }
}

fn charge(total: &mut usize, bytes: usize, plan: &Plan) -> Result<()> {
    *total = total.saturating_add(bytes);
    plan.budget.check_result_bytes(*total)
}

impl Request {
    pub fn new(
        id: RequestId,
        mut prepared: PreparedRequest,
        resources: &mut Resources,
    ) -> Result<Self> {
        let sequence = resources.new_sequence();
        let encoded_bytes = match prepared.setup.info.has_encoder {
            true => encode(&mut prepared, sequence, resources.model)
                .inspect_err(|_| resources.model.release(sequence))?,
            false => 0,
        };
        let plan = prepared.plan;
        Ok(Self {
            id,
            prompt: prepared.prompt,
            unenforced: prepared.unenforced,
            outputs: Outputs::Unstarted(Box::new(prepared.empty)),
            branches: Vec::new(),
            is_reading: true,
            metrics: PerfMetrics::default(),
            longest: 0,
            drawing_calls: 0,
            submitted: prepared.received,
            failure: None,
            mask_debt: 0,
            results: Results {
                bytes: plan.prompt_result_bytes().saturating_add(encoded_bytes),
                unfilled: Vec::new(),
            },
            room: plan.room_for(0),
            first_sequence: Some(sequence),
            lookahead: prepared.lookahead,
            plan,
        })
    }

    /// Opens the branches, in a sampler that meets the request's [`demand`](Self::demand).
    pub fn start(&mut self, resources: &mut Resources) -> Result<()> {
        let (params, empty) = (&self.plan.params, self.outputs.get(0).clone());
        // A beam search starts from one beam.
        let branches = if params.use_beam_search {
            1
        } else {
            params.sequences()
        };
        self.outputs = match params.use_beam_search {
            true => Outputs::Beams(BeamSearch::new(params, empty)?),
            false => Outputs::Sampled(vec![empty; branches]),
        };
        let mut first =
            Sequence::new(self.plan.sampling.clone()).with_prompt(&self.plan.prompt[..]);
        if let Some(mask) = self.plan.padding_mask() {
            first = first.with_mask(mask);
        }
        let lookahead = self.lookahead.take();
        for index in 0..branches {
            let slot = resources
                .backend
                .call(|sampler| match self.branches.first() {
                    Some(first) => sampler.fork(first.slot, index as u32),
                    None => sampler.insert_with_room(&first, self.room),
                })?;
            let sequence = (self.first_sequence.take()).unwrap_or_else(|| resources.new_sequence());
            self.branches.push(Branch {
                lookahead: lookahead.clone(),
                ..Branch::new(index, slot, sequence)
            });
        }
        Ok(())
    }

    pub fn demand(&self) -> Demand {
        self.plan.demand(self.room)
    }

    /// The slots of some requests, each with its room.
    pub fn slots(requests: &mut [Self]) -> impl Iterator<Item = (&mut SlotId, usize)> {
        requests.iter_mut().flat_map(|Self { branches, room, .. }| {
            branches.iter_mut().map(|branch| (&mut branch.slot, *room))
        })
    }

    /// More room for the slots, if the next step could fill them. Fails if the state has outgrown
    /// the budget.
    pub fn room_wanted(&self) -> Result<Option<usize>> {
        let is_short = self.plan.room_needed(self.longest) > self.room;
        let wanted = is_short.then(|| self.plan.room_for(self.longest));
        let lookaheads = self.branches.iter().flat_map(|branch| &branch.lookahead);
        let ngram_bytes: usize = lookaheads.map(Lookahead::own_bytes).sum();
        if is_short || ngram_bytes > 0 {
            let bytes = self.plan.state_bytes(wanted.unwrap_or(self.room));
            (self.plan.budget).check_state_bytes(bytes.saturating_add(ngram_bytes))?;
        }
        Ok(wanted)
    }

    /// Moves each branch to a slot with that much room, which the sampler's history must allow.
    pub fn set_room(&mut self, room: usize, backend: &mut Backend) -> Result<()> {
        self.room = room;
        for branch in &mut self.branches {
            branch.slot = backend.call(|sampler| {
                let sequence = sampler.save(branch.slot)?;
                sampler.remove(branch.slot)?;
                sampler.insert_with_room(&sequence, room)
            })?;
        }
        Ok(())
    }

    pub fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Does some work unless the request has failed. An error fails this request alone.
    pub fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        if self.has_failed() {
            return None;
        }
        work(self).map_err(|error| self.fail(error)).ok()
    }

    pub fn is_over(&self) -> bool {
        self.has_failed() || self.branches.is_empty()
    }

    /// The output that a branch follows.
    pub fn completion(&self, branch: usize) -> &Completion {
        self.outputs.get(self.branches[branch].index)
    }

    /// Gives every branch the caches of the first, which has just read the prompt.
    pub fn share_prompt(&mut self, resources: &mut Resources) -> Result<()> {
        let (first, others) = self.branches.split_at_mut(1);
        (others.iter_mut()).try_for_each(|branch| branch.inherit(&first[0], resources))
    }

    /// Frees the branches whose outputs have ended.
    pub fn release_finished(&mut self, resources: &mut Resources) {
        let is_finished = |branch: &mut Branch| self.outputs.get(branch.index).is_finished();
        let finished = self.branches.extract_if(.., is_finished);
        finished.for_each(|branch| resources.release(branch));
    }

    /// Frees all that the request holds in the sampler and the models.
    pub fn release(&mut self, resources: &mut Resources) {
        (self.branches.drain(..)).for_each(|branch| resources.release(branch));
        if let Some(sequence) = self.first_sequence.take() {
            resources.model.release(sequence);
        }
    }
}

/// Runs the encoder, and returns the bytes of its output that the request keeps.
fn encode(
    request: &mut PreparedRequest,
    sequence: SequenceId,
    model: &mut dyn Model,
) -> Result<usize> {
    let encoded = (model.encode(sequence, &request.prompt.token_ids)).map_err(Error::model)?;
    check_ids(&encoded.decoder_prompt, 1, &request.setup.info)
        .map_err(|problem| Error::model(format!("its decoder prompt {problem}")))?;
    request.lookahead = continue_from(encoded.decoder_prompt, &mut request.plan, &request.setup)?;
    if !request.plan.params.return_encoder_output {
        return Ok(0);
    }
    let bytes = size_of_val(&encoded.hidden_states.values[..]);
    request.plan.budget.check_result_bytes(bytes)?;
    request.prompt.encoder_output = Some(encoded.hidden_states);
    Ok(bytes)
}

//! A request from its submission to its end.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use sampler_host::{Logits, Sequence};

use super::completion::{Completion, RowRecord};
use super::lane::{Lane, Resources};
use super::plan::{Plan, Planner};
use super::prompt::{Prompt, PromptReport, check_ids};
use crate::lookahead::Lookahead;
use crate::{
    BeamSearch, Error, GenerationParams, Model, PerfMetrics, RequestId, Result, SequenceId,
};

pub(super) struct Request {
    pub id: RequestId,
    pub plan: Plan,
    pub prompt: PromptReport,
    pub outputs: Outputs,
    /// The sequences that can go on. The first reads the prompt for all.
    pub lanes: Vec<Lane>,
    /// Whether the model has yet to read some of the prompt.
    pub is_reading: bool,
    pub metrics: PerfMetrics,
    /// The most tokens that a lane has drawn.
    pub longest: usize,
    /// The model calls that tokens were drawn from.
    pub drawing_calls: usize,
    pub submitted: Instant,
    /// Once set, the rest of the step passes the request by.
    pub failure: Option<Error>,
    /// The first lane's name, until it takes it. An encoder has already seen it.
    first_sequence: Option<SequenceId>,
    /// This step's records that lack their additional outputs, each with its row.
    open_records: Vec<(usize, Arc<RowRecord>)>,
}

pub(super) enum Outputs {
    Sampled(Vec<Completion>),
    Beams(BeamSearch<Completion>),
}

impl Outputs {
    pub fn get(&self, index: usize) -> &Completion {
        match self {
            Self::Sampled(completions) => &completions[index],
            Self::Beams(search) => &search.beams()[index].state,
        }
    }
}

impl Request {
    pub fn new(
        id: RequestId,
        prompt: Prompt,
        params: &GenerationParams,
        planner: &mut Planner,
        resources: &mut Resources,
    ) -> Result<Self> {
        let submitted = Instant::now();
        planner.check(params)?;
        let ids = prompt.into_ids(params, planner)?;
        let sequence = resources.new_sequence();
        let prepare = || -> Result<Self> {
            let (mut continued, mut states) = (ids.clone(), None);
            if planner.info.has_encoder {
                let encoded = (resources.model.encode(sequence, &ids)).map_err(Error::model)?;
                (continued, states) = (encoded.decoder_prompt, Some(encoded.hidden_states));
                check_ids(&continued, 1, &planner.info)
                    .map_err(|problem| Error::model(format!("its decoder prompt {problem}")))?;
            }
            let plan = planner.plan(continued, params)?;
            let empty = Completion::new(&plan, planner.grammar(&plan)?)?;
            Ok(Self {
                id,
                outputs: match params.use_beam_search {
                    true => Outputs::Beams(BeamSearch::new(&plan.params, empty)?),
                    false => Outputs::Sampled(vec![empty; params.sequences()]),
                },
                plan,
                prompt: PromptReport::new(ids, states, params),
                lanes: Vec::new(),
                is_reading: true,
                metrics: PerfMetrics::default(),
                longest: 0,
                drawing_calls: 0,
                submitted,
                failure: None,
                first_sequence: Some(sequence),
                open_records: Vec::new(),
            })
        };
        prepare().inspect_err(|_| resources.model.release(sequence))
    }

    /// Opens the lanes, in a sampler that has room for them.
    pub fn start(&mut self, resources: &mut Resources) -> Result<()> {
        let Plan {
            params,
            prompt,
            sampling,
            ..
        } = &self.plan;
        let lanes = if params.use_beam_search {
            1
        } else {
            params.sequences()
        };
        let lookahead = (params.lookahead_config).map(|config| Lookahead::new(&config, prompt));
        for index in 0..lanes {
            let slot = resources.backend.call(|sampler| match self.lanes.first() {
                Some(first) => sampler.fork(first.slot, index as u32),
                None => sampler.insert(&Sequence::new(sampling.clone()).with_prompt(&prompt[..])),
            })?;
            let sequence = (self.first_sequence.take()).unwrap_or_else(|| resources.new_sequence());
            self.lanes.push(Lane {
                lookahead: lookahead.clone(),
                ..Lane::new(index, slot, sequence)
            });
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
        self.has_failed() || self.lanes.is_empty()
    }

    /// What a lane follows.
    pub fn completion(&self, lane: usize) -> &Completion {
        self.outputs.get(self.lanes[lane].index)
    }

    /// Keeps what the request wants of a row from which a token is drawn.
    pub fn record(&mut self, logits: Logits, row: usize) -> Result<Option<Arc<RowRecord>>> {
        let params = &self.plan.params;
        if !params.return_generation_logits && params.additional_model_outputs.is_empty() {
            return Ok(None);
        }
        let wanted = params.return_generation_logits;
        let values = wanted.then(|| logits.row_to_vec(row)).transpose()?;
        let record = Arc::new(RowRecord {
            logits: values.unwrap_or_default(),
            additional: OnceLock::new(),
        });
        self.open_records.push((row, record.clone()));
        Ok(Some(record))
    }

    /// Adds the additional outputs to this step's records.
    pub fn close_records(&mut self, model: &mut dyn Model) -> Result<()> {
        for (row, record) in self.open_records.drain(..) {
            let names = self.plan.params.additional_model_outputs.iter();
            let values = names.map(|name| model.additional_output(name, row).map_err(Error::model));
            _ = record.additional.set(values.collect::<Result<_>>()?);
        }
        Ok(())
    }

    /// Gives every lane the cache of the first, which has just read the prompt.
    pub fn share_prompt(&mut self, resources: &mut Resources) -> Result<()> {
        let (parent, cached) = (self.lanes[0].sequence, self.lanes[0].cached);
        let mut others = self.lanes[1..].iter_mut();
        others.try_for_each(|lane| lane.inherit(parent, cached, resources))
    }

    /// Frees the lanes whose outputs have ended, and cuts the others' caches to their outputs.
    pub fn tidy_lanes(&mut self, resources: &mut Resources) -> Result<()> {
        let is_finished = |lane: &mut Lane| self.outputs.get(lane.index).is_finished();
        let finished = self.lanes.extract_if(.., is_finished);
        finished.for_each(|lane| resources.release(lane));
        self.lanes.iter_mut().try_for_each(|lane| {
            // The model has not seen the last token, even if it saw another in its place.
            let seen = self.outputs.get(lane.index).len(&self.plan) - 1;
            lane.truncate(seen, resources)
        })
    }

    /// Frees all that the request holds in the sampler and the models.
    pub fn release(&mut self, resources: &mut Resources) {
        self.lanes
            .drain(..)
            .for_each(|lane| resources.release(lane));
        if let Some(sequence) = self.first_sequence.take() {
            resources.model.release(sequence);
        }
    }
}

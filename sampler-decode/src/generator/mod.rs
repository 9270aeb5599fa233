//! The decoding loop.
//!
//! A [`Request`] holds a *lane* for each sequence that it follows: a slot in the sampler and a cache
//! in the model. A step gives each lane a *turn*, and runs the turns of all requests together.

mod backend;
mod beams;
mod builder;
mod completion;
mod draft;
mod draw;
mod lane;
mod plan;
mod prompt;
mod report;
mod request;
mod step;

use std::collections::VecDeque;
use std::fmt;
use std::ops::ControlFlow;

pub use builder::GeneratorBuilder;
pub use draft::DraftRule;
pub use prompt::Prompt;

use crate::{Delta, Event, GenerationParams, Model, RequestId, RequestOutput, Result, Tokenizer};
use backend::Backend;
use draft::Drafter;
use lane::Resources;
use plan::Planner;
use request::Request;
use step::Step;

/// Generates text with a [`Model`], for any number of requests at once.
///
/// [`generate`](Self::generate), [`stream`](Self::stream) and [`generate_all`](Self::generate_all)
/// run requests to their end. A server instead calls [`submit`](Self::submit) whenever a request
/// arrives, and [`step`](Self::step) in a loop. Either way, a request's output depends neither on
/// its neighbours nor on the back end.
///
/// ```
/// use sampler_decode::sampler_host::Logits;
/// use sampler_decode::*;
///
/// /// Follows each of three tokens with the next one. It needs no cache.
/// struct Cycle(Vec<f32>);
///
/// impl Model for Cycle {
///     fn info(&self) -> ModelInfo {
///         ModelInfo::new(3, 100)
///     }
///     fn forward(&mut self, inputs: &[Input<'_>]) -> Result<Logits<'_>, ModelError> {
///         let scored = inputs.iter().flat_map(|i| &i.tokens[i.tokens.len() - i.scored_tokens..]);
///         let row = |token: &u32| [0, 1, 2].map(|next| f32::from(next == (token + 1) % 3));
///         self.0 = scored.flat_map(row).collect();
///         Ok(Logits::new(&self.0, 3)?)
///     }
///     fn fork(&mut self, _: SequenceId, _: SequenceId) -> Result<(), ModelError> {
///         Ok(())
///     }
///     fn truncate(&mut self, _: SequenceId, _: usize) -> Result<(), ModelError> {
///         Ok(())
///     }
///     fn release(&mut self, _: SequenceId) {}
/// }
///
/// let tokenizer = Tokenizer::from_pieces(["do ", "re ", "mi "].map(Piece::text));
/// let mut generator = Generator::new(Cycle(Vec::new()), tokenizer)?;
/// let output = generator.generate("do ", &GenerationParams::default().stop([" do"]))?;
/// assert_eq!(output.outputs[0].text, "re mi");
/// # Ok::<(), Error>(())
/// ```
pub struct Generator<M: Model> {
    model: M,
    draft: Option<(M, Drafter)>,
    planner: Planner,
    backend: Backend,
    max_sequences: usize,
    prompt_chunk: usize,
    waiting: VecDeque<Request>,
    running: Vec<Request>,
    /// What has happened but has not been handed out.
    events: Vec<Event>,
    next_request: u64,
    next_sequence: u64,
}

impl<M: Model> Generator<M> {
    /// A generator that samples on the CPU.
    pub fn new(model: M, tokenizer: Tokenizer) -> Result<Self> {
        Self::builder(model, tokenizer).build()
    }

    /// Starts a generator with another back end, a draft model or a batched processor.
    pub fn builder(model: M, tokenizer: Tokenizer) -> GeneratorBuilder<M> {
        GeneratorBuilder::new(model, tokenizer)
    }

    /// The model.
    pub fn model(&self) -> &M {
        &self.model
    }

    /// Runs one request to its end.
    pub fn generate(
        &mut self,
        prompt: impl Into<Prompt>,
        params: &GenerationParams,
    ) -> Result<RequestOutput> {
        self.stream(prompt, params, |_| ControlFlow::Continue(()))
    }

    /// Runs one request to its end, showing each delta as it comes. `Break` cancels the request.
    pub fn stream(
        &mut self,
        prompt: impl Into<Prompt>,
        params: &GenerationParams,
        on_delta: impl FnMut(&Delta) -> ControlFlow<()>,
    ) -> Result<RequestOutput> {
        let id = self.submit(prompt, params)?;
        self.wait_for(id, on_delta)
    }

    /// Runs several requests together. The results are in the order of the requests.
    pub fn generate_all<'p, P: Into<Prompt>>(
        &mut self,
        requests: impl IntoIterator<Item = (P, &'p GenerationParams)>,
    ) -> Vec<Result<RequestOutput>> {
        let submit = |(prompt, params)| self.submit(prompt, params);
        let ids: Vec<_> = requests.into_iter().map(submit).collect();
        let wait = |id: Result<_>| self.wait_for(id?, |_| ControlFlow::Continue(()));
        ids.into_iter().map(wait).collect()
    }

    /// Checks a request and queues it. A refusal changes nothing.
    ///
    /// This tokenises the prompt, compiles the grammar and runs the model's encoder, if any.
    pub fn submit(
        &mut self,
        prompt: impl Into<Prompt>,
        params: &GenerationParams,
    ) -> Result<RequestId> {
        let id = RequestId(self.next_request);
        let (planner, mut resources) = self.resources();
        let request = Request::new(id, prompt.into(), params, planner, &mut resources)?;
        self.waiting.push_back(request);
        self.next_request += 1;
        Ok(id)
    }

    /// Calls the model once for all running requests, and returns what has happened since the last
    /// step. Queued requests join as room allows.
    pub fn step(&mut self) -> Vec<Event> {
        self.advance();
        std::mem::take(&mut self.events)
    }

    /// Ends a request where it stands. The next step reports it as finished, with
    /// [`FinishReason::Cancelled`](crate::FinishReason). Returns whether it was still under way.
    pub fn cancel(&mut self, id: RequestId) -> bool {
        let is_it = |request: &Request| request.id == id;
        let request = match self.running.iter().position(is_it) {
            Some(place) => Some(self.running.remove(place)),
            None => (self.waiting.iter().position(is_it)).and_then(|at| self.waiting.remove(at)),
        };
        request.map(|request| self.retire(request)).is_some()
    }

    /// Whether [`step`](Self::step) has nothing to do and nothing to report.
    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty() && self.events.is_empty()
    }

    /// Steps until a request ends. The events of other requests stay for a later step.
    fn wait_for(
        &mut self,
        id: RequestId,
        mut on_delta: impl FnMut(&Delta) -> ControlFlow<()>,
    ) -> Result<RequestOutput> {
        let (mut seen, mut is_wanted) = (0, true);
        loop {
            let own = |event: &mut Event| event.request_id() == id;
            let events: Vec<_> = self.events.extract_if(seen.., own).collect();
            seen = self.events.len();
            for event in events {
                match event {
                    Event::Delta(delta) => is_wanted = is_wanted && on_delta(&delta).is_continue(),
                    Event::Finished(output) => return Ok(output),
                    Event::Failed(_, error) => return Err(error),
                }
            }
            match is_wanted {
                true => self.advance(),
                false => _ = self.cancel(id),
            }
        }
    }

    fn advance(&mut self) {
        self.admit();
        let mut running = std::mem::take(&mut self.running);
        let prompt_chunk = self.prompt_chunk;
        let drafter = self.draft.as_ref().map(|draft| draft.1);
        Step::run(&mut running, &mut self.resources().1, drafter, prompt_chunk);
        for mut request in running {
            if request.is_over() {
                self.retire(request);
            } else {
                request.stream(&mut self.events);
                self.running.push(request);
            }
        }
    }

    /// Starts queued requests, in order, while their sequences fit. A wide one may run alone.
    fn admit(&mut self) {
        while let Some(mut request) = self.waiting.pop_front() {
            let requests = self.running.iter().chain([&request]);
            let sequences = requests.map(|r| r.plan.params.sequences()).sum();
            if sequences > self.max_sequences && !self.running.is_empty() {
                return self.waiting.push_front(request);
            }
            let lanes = self.running.iter_mut().flat_map(|other| &mut other.lanes);
            let slots = lanes.map(|lane| &mut lane.slot).collect();
            let room = self.backend.make_room(&request.plan, sequences, slots);
            match room.and_then(|()| request.start(&mut self.resources().1)) {
                Ok(()) => self.running.push(request),
                Err(error) => {
                    request.fail(error);
                    self.retire(request);
                }
            }
        }
    }

    fn retire(&mut self, mut request: Request) {
        request.release(&mut self.resources().1);
        request.conclude(&mut self.events);
    }

    fn resources(&mut self) -> (&mut Planner, Resources<'_>) {
        let resources = Resources {
            model: &mut self.model,
            draft_model: self.draft.as_mut().map(|draft| &mut draft.0 as _),
            backend: &mut self.backend,
            next_sequence: &mut self.next_sequence,
        };
        (&mut self.planner, resources)
    }
}

/// The model may be borrowed, and so outlive the generator.
impl<M: Model> Drop for Generator<M> {
    fn drop(&mut self) {
        let running = std::mem::take(&mut self.running);
        for mut request in running.into_iter().chain(std::mem::take(&mut self.waiting)) {
            request.release(&mut self.resources().1);
        }
    }
}

impl<M: Model> fmt::Debug for Generator<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generator")
            .field("running", &self.running.len())
            .field("waiting", &self.waiting.len())
            .finish_non_exhaustive()
    }
}

//! The decoding loop.
//!
//! A request has a *branch* for each sequence that it follows: a slot in the sampler and a cache in
//! the model. A step gives each branch a *turn*, and runs the turns of all requests together.
//! `docs/generation.md` has a map of these modules.

mod backend;
mod beams;
mod branch;
mod builder;
mod completion;
mod cost;
mod draft;
mod draw;
mod follower;
mod forced;
mod masks;
mod plan;
mod prepare;
mod prompt;
mod report;
mod request;
mod setup;
mod step;
mod transcript;
mod turn;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

pub use builder::GeneratorBuilder;
pub use prepare::{PreparedRequest, Preparer};
pub use prompt::Prompt;
pub use setup::DraftRule;

use crate::{
    Delta, Error, Event, GenerationParams, Model, RequestId, RequestOutput, Result, Tokenizer,
};
use backend::{Backend, Demand};
use branch::Resources;
use request::Request;

/// Generates text with a [`Model`], for any number of requests at once.
///
/// [`generate`](Self::generate), [`stream`](Self::stream) and [`generate_all`](Self::generate_all)
/// run requests to their end. A server instead calls [`submit`](Self::submit) whenever a request
/// arrives, and [`step`](Self::step) in a loop. Either way, a request's output depends neither on
/// its neighbours nor on the back end, and a [`Budget`](crate::Budget) bounds what it costs them.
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
    draft_model: Option<M>,
    preparer: Preparer,
    backend: Backend,
    max_sequences: usize,
    prompt_chunk: usize,
    /// Ids rise, so this is a queue from which any request can also be taken quickly.
    waiting: BTreeMap<RequestId, Request>,
    running: Vec<Request>,
    /// What has happened but has not been handed out.
    events: Vec<Event>,
    next_request: u64,
    next_sequence: u64,
}

impl<M: Model> Generator<M> {
    /// A generator that samples on the CPU.
    ///
    /// # Errors
    ///
    /// As for [`GeneratorBuilder::build`].
    pub fn new(model: M, tokenizer: Tokenizer) -> Result<Self> {
        Self::builder(model, tokenizer).build()
    }

    /// Starts a generator with options, such as another back end or a draft model.
    pub fn builder(model: M, tokenizer: Tokenizer) -> GeneratorBuilder<M> {
        GeneratorBuilder::new(model, tokenizer)
    }

    /// The model.
    pub fn model(&self) -> &M {
        &self.model
    }

    /// Runs one request to its end.
    ///
    /// # Errors
    ///
    /// Those of [`submit`](Self::submit), or whatever fails the request as it runs: the model, a
    /// processor, a row of logits, its grammar or its budget.
    pub fn generate(
        &mut self,
        prompt: impl Into<Prompt>,
        params: &GenerationParams,
    ) -> Result<RequestOutput> {
        self.stream(prompt, params, |_| ControlFlow::Continue(()))
    }

    /// Runs one request to its end, showing each delta as it comes. `Break` cancels the request.
    ///
    /// # Errors
    ///
    /// As for [`generate`](Self::generate).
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
        let (mut results, mut places) = (Vec::new(), HashMap::new());
        for (place, (prompt, params)) in requests.into_iter().enumerate() {
            match self.submit(prompt, params) {
                Ok(id) => _ = places.insert(id, place),
                Err(error) => results.push((place, Err(error))),
            }
        }
        let count = results.len() + places.len();
        while results.len() < count {
            let seen = self.events.len();
            self.advance();
            let own = |event: &mut Event| places.contains_key(&event.request_id());
            for event in self.events.extract_if(seen.., own) {
                let place = places[&event.request_id()];
                match event {
                    Event::Delta(_) => {}
                    Event::Finished(output) => results.push((place, Ok(output))),
                    Event::Failed(_, error) => results.push((place, Err(error))),
                }
            }
        }
        results.sort_by_key(|&(place, _)| place);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// Checks a request and queues it. A refusal changes nothing.
    ///
    /// This tokenises the prompt, compiles the grammar and runs the model's encoder, if any. To
    /// keep the first two off the thread that steps, use a [`preparer`](Self::preparer).
    ///
    /// # Errors
    ///
    /// Those of [`Preparer::prepare`] and [`submit_prepared`](Self::submit_prepared).
    pub fn submit(
        &mut self,
        prompt: impl Into<Prompt>,
        params: &GenerationParams,
    ) -> Result<RequestId> {
        self.submit_prepared(self.preparer.prepare(prompt, params)?)
    }

    /// A handle with which other threads prepare requests while this one steps.
    pub fn preparer(&self) -> Preparer {
        self.preparer.clone()
    }

    /// Queues a prepared request, after running the model's encoder, if any. A refusal changes
    /// nothing.
    ///
    /// # Errors
    ///
    /// If the request was prepared for another generator, if the encoder fails, or if what the
    /// encoder gives is over the budget.
    pub fn submit_prepared(&mut self, request: PreparedRequest) -> Result<RequestId> {
        if !Arc::ptr_eq(&request.setup, &self.preparer.setup) {
            return Err(Error::Prompt("was prepared for another generator".into()));
        }
        let id = RequestId(self.next_request);
        let request = Request::new(id, request, &mut self.resources())?;
        self.waiting.insert(id, request);
        self.next_request += 1;
        Ok(id)
    }

    /// Calls the model once for all running requests, and returns what has happened since the last
    /// step. Queued requests join as room allows, and one whose grammar is slow may sit steps out.
    pub fn step(&mut self) -> Vec<Event> {
        self.advance();
        std::mem::take(&mut self.events)
    }

    /// Ends a request where it stands. The next step reports it as finished, with
    /// [`FinishReason::Cancelled`](crate::FinishReason). Returns whether it was still under way.
    pub fn cancel(&mut self, id: RequestId) -> bool {
        // Requests start in the order of their ids.
        let request = match self.running.binary_search_by_key(&id, |request| request.id) {
            Ok(place) => Some(self.running.remove(place)),
            Err(_) => self.waiting.remove(&id),
        };
        request.map(|request| self.retire(request)).is_some()
    }

    /// Whether [`step`](Self::step) has nothing to do and nothing to report.
    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty() && self.events.is_empty()
    }

    /// Steps until a request that was just submitted ends.
    /// The events of other requests stay for a later step.
    fn wait_for(
        &mut self,
        id: RequestId,
        mut on_delta: impl FnMut(&Delta) -> ControlFlow<()>,
    ) -> Result<RequestOutput> {
        let (mut seen, mut is_wanted) = (self.events.len(), true);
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
                false => {
                    self.cancel(id);
                    self.shrink_sampler();
                }
            }
        }
    }

    fn advance(&mut self) {
        self.make_room();
        self.admit();
        let mut running = std::mem::take(&mut self.running);
        let (prompt_chunk, rows) = (self.prompt_chunk, self.preparer.budget.rows);
        step::run(&mut running, &mut self.resources(), prompt_chunk, rows);
        for mut request in running {
            if request.is_over() {
                self.retire(request);
            } else {
                request.stream(&mut self.events);
                self.running.push(request);
            }
        }
        self.shrink_sampler();
    }

    /// Gives larger slots to the running requests that could fill theirs in the next step.
    fn make_room(&mut self) {
        for place in 0..self.running.len() {
            let Some(Some(room)) = self.running[place].attempt(|request| request.room_wanted())
            else {
                continue;
            };
            let demand = Demand {
                history: room,
                ..Demand::default()
            };
            let grown = self.backend.grow(demand, Request::slots(&mut self.running));
            self.running[place].attempt(|request| {
                grown?;
                request.set_room(room, &mut self.backend)
            });
        }
    }

    /// Starts queued requests, in order, while their sequences fit. A wide one may run alone.
    fn admit(&mut self) {
        let mut demand = self.demand();
        while let Some(next) = self.waiting.first_entry() {
            let with_next = demand.and(next.get().demand());
            if with_next.sequences > self.max_sequences && !self.running.is_empty() {
                return;
            }
            let mut request = next.remove();
            let grown = (self.backend).grow(with_next, Request::slots(&mut self.running));
            match grown.and_then(|()| request.start(&mut self.resources())) {
                Ok(()) => {
                    self.running.push(request);
                    demand = with_next;
                }
                Err(error) => {
                    request.fail(error);
                    self.retire(request);
                }
            }
        }
    }

    fn shrink_sampler(&mut self) {
        let is_idle = self.running.is_empty() && self.waiting.is_empty();
        (self.backend).shrink(self.demand(), is_idle, Request::slots(&mut self.running));
    }

    fn demand(&self) -> Demand {
        (self.running.iter().map(Request::demand)).fold(Demand::default(), Demand::and)
    }

    fn retire(&mut self, mut request: Request) {
        request.release(&mut self.resources());
        request.conclude(&mut self.events);
    }

    fn resources(&mut self) -> Resources<'_> {
        Resources {
            model: &mut self.model,
            draft_model: self.draft_model.as_mut().map(|model| model as _),
            backend: &mut self.backend,
            next_sequence: &mut self.next_sequence,
        }
    }
}

/// The model may be borrowed, and so outlive the generator.
impl<M: Model> Drop for Generator<M> {
    fn drop(&mut self) {
        let running = std::mem::take(&mut self.running);
        let waiting = std::mem::take(&mut self.waiting);
        for mut request in running.into_iter().chain(waiting.into_values()) {
            request.release(&mut self.resources());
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

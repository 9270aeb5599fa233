//! One branch's share of a step: what the model reads for it, and which rows it draws from.

use sampler_host::{Draw, Logits, TokenLogprob};

use super::request::{Outputs, Request};
use crate::lookahead::Proposal;
use crate::{Input, Result, TokenLogprobs};

/// A drawn token, and what the sampler reported with it.
pub(super) struct Choice {
    pub token: u32,
    pub logprobs: Option<TokenLogprobs>,
    pub kept: Option<usize>,
}

impl From<Draw<'_>> for Choice {
    fn from(draw: Draw) -> Self {
        Self {
            token: draw.token(),
            logprobs: draw.logprob().map(|_| TokenLogprobs::of(draw)),
            kept: draw.kept(),
        }
    }
}

/// The requests of a step, and the turns of those that take part in it.
pub(super) struct Batch<'a> {
    pub requests: &'a mut [Request],
    /// Request by request, in the order of the branches.
    pub turns: Vec<Turn>,
}

#[derive(Default)]
pub(super) struct Turn {
    /// Places in [`Batch::requests`] and in that request's branches.
    pub request: usize,
    pub branch: usize,
    /// What the model appends to the branch's cache. Empty while the request's first branch reads
    /// the prompt for it.
    pub tokens: Vec<u32>,
    /// How many rows come before `row`, all of them for the prompt.
    pub prompt_rows: usize,
    /// The row that follows the branch's text. The rows of the guesses come next.
    pub row: usize,
    /// Lookahead's tree, or a draft as a chain.
    pub proposal: Proposal,
    /// The draft model's tokens, which unlike a tree enter the model's cache.
    pub draft: Vec<u32>,
    /// Under rejection sampling, the rows that they were drawn from.
    pub draft_logits: Vec<f32>,
    /// The guess that the branch has reached by drawing it.
    node: Option<usize>,
    /// Whether the branch has a row to draw from.
    pub is_open: bool,
    /// How many tokens it has drawn.
    pub drawn: usize,
    /// A beam takes no token by itself. It offers these, best first.
    pub offer: Option<Vec<TokenLogprob>>,
}

impl Turn {
    /// The turn of a branch of the request at `place`. The request may have `spare_rows` for its
    /// prompt or for lookahead.
    pub fn new(
        request: &mut Request,
        place: usize,
        branch: usize,
        prompt_chunk: usize,
        spare_rows: usize,
    ) -> Self {
        let mut turn = Self {
            request: place,
            branch,
            is_open: true,
            ..Self::default()
        };
        let plan = &request.plan;
        if request.is_reading {
            let unread = &plan.prompt[request.branches[0].cached..];
            let mut len = unread.len().min(prompt_chunk);
            if request.prompt.needs_every_row() {
                len = len.min(spare_rows.clamp(1, plan.budget.rows));
                turn.prompt_rows = len - 1;
            }
            turn.is_open = len == unread.len();
            if branch == 0 {
                turn.tokens = unread[..len].to_vec();
            }
            return turn;
        }
        let branch = &mut request.branches[branch];
        let completion = request.outputs.get(branch.index);
        turn.tokens = completion.since(branch.cached, plan);
        if let Some(lookahead) = &mut branch.lookahead {
            let max_guesses = plan.guesses_within(spare_rows);
            turn.proposal = lookahead.propose(completion.room_for_guesses(plan), max_guesses);
        }
        turn
    }

    /// The row of the next draw.
    pub fn next_row(&self) -> usize {
        self.node.map_or(self.row, |node| self.row + 1 + node)
    }

    /// Appends a token that was drawn from the next row to the branch's output. If the token was
    /// guessed, the row that follows it is there too, and the turn stays open.
    pub fn accept(&mut self, request: &mut Request, choice: Choice, logits: Logits) -> Result<()> {
        let (plan, branch) = (&request.plan, &mut request.branches[self.branch]);
        let Outputs::Sampled(completions) = &mut request.outputs else {
            unreachable!("beams move on together");
        };
        let completion = &mut completions[branch.index];
        if let Some(logprobs) = &choice.logprobs {
            completion.cumulative_logprob += f64::from(logprobs.token.logprob);
        }
        if completion.push(choice.token, plan) {
            let (latest, params) = (&mut completion.transcript.latest, &plan.params);
            (request.results).record(latest, logits, self.next_row(), plan)?;
            (latest.logprobs).extend(choice.logprobs.filter(|_| params.logprobs.is_some()));
            latest
                .kept
                .extend(choice.kept.filter(|_| params.count_kept));
        }
        if let Some(lookahead) = &mut branch.lookahead {
            lookahead.accept(choice.token);
        }
        self.node = self.proposal.find(self.node, choice.token);
        self.is_open = self.node.is_some() && !completion.is_finished();
        self.drawn += 1;
        request.metrics.accepted_tokens += usize::from(self.node.is_some());
        Ok(())
    }
}

impl Batch<'_> {
    /// Numbers the rows that the model will give, and returns what it is to read.
    pub fn inputs(&mut self) -> Vec<Input<'_>> {
        let (mut rows, mut row) = (0, 0);
        for turn in &mut self.turns {
            if !turn.tokens.is_empty() {
                turn.tokens.extend(&turn.draft);
                row = rows + turn.prompt_rows;
                rows = row + 1 + turn.proposal.guesses.len();
            }
            turn.row = row;
        }
        let turns = self.turns.iter().filter(|turn| !turn.tokens.is_empty());
        let inputs = turns.map(|turn| {
            let request = &self.requests[turn.request];
            Input {
                sequence: request.branches[turn.branch].sequence,
                tokens: &turn.tokens,
                scored_tokens: turn.prompt_rows + 1 + turn.draft.len(),
                guesses: &turn.proposal.guesses[turn.draft.len()..],
                additional_outputs: &request.plan.params.additional_model_outputs,
            }
        });
        inputs.collect()
    }

    /// Does some work for each request that takes part. An error fails that request alone.
    pub fn for_each_request(
        &mut self,
        mut work: impl FnMut(&mut Request, &mut [Turn]) -> Result<()>,
    ) {
        for turns in self.turns.chunk_by_mut(|a, b| a.request == b.request) {
            self.requests[turns[0].request].attempt(|request| work(request, turns));
        }
    }
}

//! The bookkeeping of beam search, apart from any model or sampler.

use crate::{GenerationParams, Result};

/// A token that might extend a beam.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    /// The token.
    pub token: u32,
    /// Its log-probability after that beam.
    pub logprob: f32,
}

/// A beam's state after one more token.
#[derive(Clone, Debug)]
pub enum Extended<S> {
    /// The sequence can go on.
    Live(S),
    /// The token ended the sequence.
    Ended(S),
}

/// One hypothesis of a [`BeamSearch`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Beam<S> {
    /// What the caller keeps for it, such as its tokens.
    pub state: S,
    /// The index of the beam that it grew from, among the live beams of the step before.
    pub parent: usize,
    /// The sum of its candidates' log-probabilities.
    pub logprob: f64,
    /// `logprob / length.powf(length_penalty)`, where the length leaves out the prompt.
    pub score: f64,
}

/// The beams that a step would leave.
pub(crate) struct Selection<S> {
    live: Vec<Beam<S>>,
    ended: Vec<Beam<S>>,
    /// For each beam, how many of its candidates the search had no need to look past.
    untried: Vec<usize>,
}

impl<S> Selection<S> {
    /// Whether further candidates of a beam, worse than those given, might have been chosen.
    pub fn wants_more_of(&self, beam: usize) -> bool {
        self.untried[beam] == 0
    }

    /// The states that were kept, live or ended, each with its parent's index.
    pub fn states_mut(&mut self) -> impl Iterator<Item = (usize, &mut S)> {
        let beams = self.live.iter_mut().chain(&mut self.ended);
        beams.map(|beam| (beam.parent, &mut beam.state))
    }
}

/// A beam search over states of the caller's choosing.
///
/// Each step ranks the candidates of all live beams. One that ends its sequence joins the finished
/// hypotheses if it ranks within the width, and the best of the others become the next beams.
///
/// ```
/// use sampler_decode::{BeamSearch, Candidate, Extended, GenerationParams};
///
/// let params = GenerationParams::default().use_beam_search(true).best_of(2).max_tokens(2);
/// let mut search = BeamSearch::new(&params, Vec::new())?;
/// while !search.beams().is_empty() {
///     // Token 0 is likelier at first, but token 1 leads to a near certainty.
///     let candidates: Vec<_> = search.beams().iter().map(|beam| {
///         let p: f32 = if beam.state == [1] { 0.99 } else { 0.55 };
///         [(0, p), (1, 1.0 - p)].map(|(token, p)| Candidate { token, logprob: p.ln() })
///     }).collect();
///     search.step(&candidates, |tokens: &Vec<u32>, _, next| {
///         Ok(Extended::Live([&tokens[..], &[next.token]].concat()))
///     })?;
/// }
/// assert_eq!(search.into_best()[0].state, [1, 0]);
/// # Ok::<(), sampler_decode::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct BeamSearch<S> {
    /// The width of each step. The last one repeats.
    widths: Vec<usize>,
    /// How many finished hypotheses are kept.
    capacity: usize,
    max_tokens: usize,
    length_penalty: f64,
    diversity_rate: f64,
    early_stopping: u32,
    steps: usize,
    live: Vec<Beam<S>>,
    /// Best first.
    finished: Vec<Beam<S>>,
}

impl<S> BeamSearch<S> {
    /// Starts from one beam in state `root`. Follows `max_tokens` and the beam fields of `params`.
    ///
    /// # Errors
    ///
    /// [`Error::Param`](crate::Error::Param) if one of those fields is out of its range.
    pub fn new(params: &GenerationParams, root: S) -> Result<Self> {
        params.check_counts()?;
        params.check_beam_ranges()?;
        let capacity = params.sequences();
        let widths = params.beam_width_array.clone();
        let root = Beam {
            state: root,
            parent: 0,
            logprob: 0.0,
            score: 0.0,
        };
        Ok(Self {
            widths: widths.unwrap_or_else(|| vec![capacity]),
            capacity,
            max_tokens: params.max_tokens,
            length_penalty: params.length_penalty.unwrap_or(0.0).into(),
            diversity_rate: params.beam_search_diversity_rate.unwrap_or(0.0).into(),
            early_stopping: params.early_stopping.unwrap_or(1),
            steps: 0,
            live: vec![root],
            finished: Vec::new(),
        })
    }

    /// The beams that the next step extends. The search is over when there are none.
    pub fn beams(&self) -> &[Beam<S>] {
        &self.live
    }

    /// How many beams the next step keeps. Each beam should offer that many candidates that do not
    /// end it, besides those that do.
    pub fn width(&self) -> usize {
        self.widths[self.steps.min(self.widths.len() - 1)]
    }

    /// Moves on by one token. `candidates[i]` belongs to beam `i`; a beam with none dies out.
    ///
    /// `extend` gets a beam's state, its index and a candidate, for the leading candidates only.
    ///
    /// # Errors
    ///
    /// The first error of `extend`. The search is then unchanged.
    pub fn step(
        &mut self,
        candidates: &[impl AsRef<[Candidate]>],
        mut extend: impl FnMut(&S, usize, Candidate) -> Result<Extended<S>>,
    ) -> Result<()> {
        let selection = self.select(candidates, |state, parent, next, _| {
            extend(state, parent, next).map(Some)
        })?;
        self.advance(selection);
        Ok(())
    }

    /// The first half of a step, which changes nothing. `extend` also learns whether the candidate
    /// ranks high enough to be kept if it ends its beam, and may skip it with `None`.
    pub(crate) fn select(
        &self,
        candidates: &[impl AsRef<[Candidate]>],
        mut extend: impl FnMut(&S, usize, Candidate, bool) -> Result<Option<Extended<S>>>,
    ) -> Result<Selection<S>> {
        let width = self.width();
        let mut selection = Selection {
            live: Vec::new(),
            ended: Vec::new(),
            untried: candidates.iter().map(|list| list.as_ref().len()).collect(),
        };
        for (rank, (parent, candidate)) in self.rank(candidates).into_iter().enumerate() {
            let logprob = self.live[parent].logprob + f64::from(candidate.logprob);
            let beam = |state| Beam {
                state,
                parent,
                logprob,
                score: self.score(logprob, self.steps + 1),
            };
            match extend(&self.live[parent].state, parent, candidate, rank < width)? {
                Some(Extended::Live(state)) => selection.live.push(beam(state)),
                Some(Extended::Ended(state)) if rank < width => selection.ended.push(beam(state)),
                Some(Extended::Ended(_)) | None => {}
            }
            if selection.live.len() == width {
                break;
            }
            selection.untried[parent] -= 1;
        }
        Ok(selection)
    }

    /// The second half of a step.
    pub(crate) fn advance(&mut self, selection: Selection<S>) {
        let (mut live, mut ended, len) = (selection.live, selection.ended, self.steps + 1);
        if len >= self.max_tokens {
            ended.append(&mut live);
        }
        // The diversity term takes a beam's index for its standing, so keep the best first.
        live.sort_by(|a, b| b.logprob.total_cmp(&a.logprob));
        self.live = live;
        self.steps = len;
        self.keep(ended);
        if self.is_settled() {
            self.live.clear();
        }
    }

    /// The states of the live beams.
    pub(crate) fn states_mut(&mut self) -> impl Iterator<Item = &mut S> {
        self.live.iter_mut().map(|beam| &mut beam.state)
    }

    /// The best hypotheses, best first. Beams that are still live compete as they stand.
    pub fn into_best(mut self) -> Vec<Beam<S>> {
        let live = std::mem::take(&mut self.live);
        self.keep(live);
        self.finished
    }

    /// Whether every beam died out before any had finished.
    pub fn is_empty(&self) -> bool {
        self.live.is_empty() && self.finished.is_empty()
    }

    /// Every possible candidate with its beam's index, best first. Ties keep the given order.
    fn rank(&self, candidates: &[impl AsRef<[Candidate]>]) -> Vec<(usize, Candidate)> {
        let lists = candidates.iter().take(self.live.len()).enumerate();
        let mut ranked: Vec<_> = lists
            .flat_map(|(parent, list)| list.as_ref().iter().map(move |&next| (parent, next)))
            .filter(|(_, next)| next.logprob.is_finite())
            .collect();
        let merit = |&(parent, next): &(usize, Candidate)| {
            let bonus = self.diversity_rate * parent as f64;
            self.live[parent].logprob + f64::from(next.logprob) + bonus
        };
        ranked.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
        ranked
    }

    fn score(&self, logprob: f64, len: usize) -> f64 {
        logprob / (len as f64).powf(self.length_penalty)
    }

    fn keep(&mut self, beams: Vec<Beam<S>>) {
        self.finished.extend(beams);
        self.finished.sort_by(|a, b| b.score.total_cmp(&a.score));
        self.finished.truncate(self.capacity);
    }

    /// Whether `early_stopping` says that the live beams are not worth following.
    fn is_settled(&self) -> bool {
        let (Some(best), Some(worst)) = (self.live.first(), self.finished.get(self.capacity - 1))
        else {
            return false;
        };
        match self.early_stopping {
            1 => true,
            0 => worst.score >= best.score,
            _ => worst.score >= self.score(best.logprob, self.max_tokens),
        }
    }
}

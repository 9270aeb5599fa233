//! One sequence's place in its grammar and its reasoning together.

use std::sync::Arc;

use super::Allowed;
use super::reasoning::{Markers, Phase};
use super::wait::Wait;
use crate::grammar::Grammar;
use crate::{Error, GrammarLimits, Result, Unenforced};

/// A clone costs a few words, however long the output is.
#[derive(Clone)]
pub(crate) enum Cursor {
    /// Nothing restricts the output.
    Free,
    /// There is a grammar, and no reasoning can come.
    Grammar(Grammar),
    /// There is a budget for reasoning, and no grammar.
    Reasoning(Reasoning),
    /// The grammar sees only the text outside reasoning.
    Both(Box<Both>),
}

#[derive(Clone)]
pub(crate) struct Reasoning {
    markers: Arc<Markers>,
    phase: Phase,
}

#[derive(Clone)]
pub(crate) struct Both {
    grammar: Grammar,
    reasoning: Reasoning,
    wait: Arc<Wait>,
    opening: Option<Opening>,
}

/// A grammar that holds from the first token must still let the model open its reasoning. This
/// lasts while the output is a part of the start marker.
#[derive(Clone)]
struct Opening {
    len: usize,
    /// The grammar after that part, in case it turns out to begin the answer.
    answer: Option<Grammar>,
}

impl Cursor {
    pub(super) fn new(
        grammar: Option<Grammar>,
        markers: Option<Markers>,
        prompt: &[u32],
        end_ids: &[u32],
        limits: &GrammarLimits,
    ) -> Self {
        let Some(markers) = markers.map(Arc::new) else {
            return grammar.map_or(Self::Free, Self::Grammar);
        };
        let (phase, is_closed) = Phase::after_prompt(prompt, &markers);
        let reasoning = Reasoning { markers, phase };
        let Some(grammar) = grammar else {
            return Self::Reasoning(reasoning);
        };
        let holds_now = reasoning.phase.is_outside() && !grammar.is_free();
        Self::Both(Box::new(Both {
            opening: (holds_now && !is_closed).then(|| Opening {
                len: 0,
                answer: Some(grammar.clone()),
            }),
            wait: Arc::new(Wait::new(&reasoning.markers, end_ids, limits)),
            grammar,
            reasoning,
        }))
    }

    /// What may come next. Its cost is added to `work`.
    pub fn allowed(&mut self, work: &mut u64) -> Result<Allowed> {
        let mask = match (self.forced(), self) {
            (Some(token), _) => return Ok(Allowed::Forced(token)),
            (_, Self::Free | Self::Reasoning(_)) => return Ok(Allowed::Any),
            (_, Self::Grammar(grammar)) => mask_of(grammar, work)?,
            (_, Self::Both(both)) => both.mask(work)?,
        };
        Ok(Allowed::Among(mask.into()))
    }

    /// Moves past a token of the vocabulary. An error changes nothing.
    pub fn accept(&mut self, token: u32) -> Result<()> {
        let is_allowed = self.forced().is_none_or(|forced| forced == token)
            && match self {
                Self::Free => true,
                Self::Grammar(grammar) => grammar.try_accept(token)?,
                Self::Reasoning(reasoning) => {
                    reasoning.push(token);
                    true
                }
                Self::Both(both) => both.try_accept(token)?,
            };
        is_allowed
            .then_some(())
            .ok_or_else(|| Error::not_allowed(token))
    }

    /// Whether the text so far is a whole sentence of the grammar, if there is one.
    pub fn is_complete(&mut self) -> Result<bool> {
        match self {
            Self::Free | Self::Reasoning(_) => Ok(true),
            Self::Grammar(grammar) => grammar.is_complete(),
            Self::Both(both) => match &mut both.opening {
                Some(opening) => (opening.answer.as_mut()).map_or(Ok(false), Grammar::is_complete),
                None => both.grammar.is_complete(),
            },
        }
    }

    pub fn is_reasoning(&self) -> bool {
        self.phase().is_some_and(|phase| !phase.is_outside())
    }

    pub fn unenforced(&self) -> &[Unenforced] {
        match self {
            Self::Free | Self::Reasoning(_) => &[],
            Self::Grammar(grammar) => grammar.unenforced(),
            Self::Both(both) => both.grammar.unenforced(),
        }
    }

    fn forced(&self) -> Option<u32> {
        self.phase()?.forced()
    }

    fn phase(&self) -> Option<&Phase> {
        match self {
            Self::Free | Self::Grammar(_) => None,
            Self::Reasoning(reasoning) => Some(&reasoning.phase),
            Self::Both(both) => Some(&both.reasoning.phase),
        }
    }
}

impl Reasoning {
    fn push(&mut self, token: u32) {
        self.phase.push(token, &self.markers);
    }

    /// The start marker from an offset on.
    fn start_from(&self, offset: usize) -> &[u8] {
        &self.markers.start().unwrap_or_default().as_bytes()[offset..]
    }
}

impl Both {
    fn mask(&mut self, work: &mut u64) -> Result<Vec<u32>> {
        let (reasoning, markers) = (&self.reasoning, &*self.reasoning.markers);
        if let Phase::Inside(block) = &reasoning.phase {
            return (self.wait).mask(markers, block.seen, self.grammar.is_complete()?, work);
        }
        let Some(opening) = &mut self.opening else {
            return mask_of(&mut self.grammar, work);
        };
        let mut mask = match &mut opening.answer {
            Some(answer) => mask_of(answer, work)?,
            None => vec![0; markers.vocab.div_ceil(32)],
        };
        (self.wait).allow_opening(markers, reasoning.start_from(opening.len), &mut mask, work);
        Ok(mask)
    }

    fn try_accept(&mut self, token: u32) -> Result<bool> {
        match &self.reasoning.phase {
            Phase::Closing(..) => {}
            Phase::Inside(block) => {
                let may_end = self.grammar.is_complete()?;
                if !(self.wait).allows(&self.reasoning.markers, block.seen, may_end, token) {
                    return Ok(false);
                }
            }
            Phase::Outside(_) => match self.opening.clone() {
                Some(opening) => return self.try_open(opening, token),
                None => {
                    let was_free = self.grammar.is_free();
                    if !self.grammar.try_accept(token)? {
                        return Ok(false);
                    }
                    // A marker within the grammar's own text, as in a JSON string, opens nothing.
                    if !(was_free && self.grammar.is_free()) {
                        self.reasoning.phase = Phase::OUTSIDE;
                        return Ok(true);
                    }
                }
            },
        }
        self.reasoning.push(token);
        Ok(true)
    }

    fn try_open(&mut self, Opening { len, mut answer }: Opening, token: u32) -> Result<bool> {
        if let Some(grammar) = &mut answer
            && !grammar.try_accept(token)?
        {
            answer = None;
        }
        let (markers, rest) = (&self.reasoning.markers, self.reasoning.start_from(len));
        if self.wait.opens(markers, rest, token) {
            let read = markers.bytes(token).len();
            let is_unfinished = read < rest.len();
            self.reasoning.push(token);
            let len = len + read;
            let goes_on = is_unfinished && self.reasoning.phase.is_outside();
            self.opening = goes_on.then_some(Opening { len, answer });
            return Ok(true);
        }
        let Some(answer) = answer else {
            return Ok(false);
        };
        (self.grammar, self.opening) = (answer, None);
        self.reasoning.phase = Phase::OUTSIDE;
        Ok(true)
    }
}

fn mask_of(grammar: &mut Grammar, work: &mut u64) -> Result<Vec<u32>> {
    let mask = grammar.mask()?;
    *work = work.saturating_add(grammar.last_mask_work());
    Ok(mask)
}

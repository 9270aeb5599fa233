//! Lookahead decoding (Fu et al., 2024): guesses from an n-gram pool, which a window of Jacobi
//! iterations keeps filling. Guesses decide only how many tokens a model call yields, never which.

use std::collections::HashMap;
use std::sync::Arc;

use crate::{Guess, LookaheadConfig};

/// One sequence's pool and window. Clones share the n-grams of the prompt.
#[derive(Clone, Debug)]
pub(crate) struct Lookahead {
    ngram_size: usize,
    pool: Pool,
    /// Row `j` guesses at the text from `j` positions after the last token onwards.
    window: Vec<Vec<u32>>,
    /// The last `ngram_size` tokens of the text.
    recent: Vec<u32>,
}

/// The guesses for one model call.
#[derive(Debug, Default)]
pub(crate) struct Proposal {
    pub guesses: Vec<Guess>,
    /// Where each row of the window ends: at a guess, or at the text's last token.
    pub window_ends: Vec<Option<usize>>,
}

impl Proposal {
    /// A draft: each guess follows the one before.
    pub fn chain(tokens: &[u32]) -> Self {
        let guess = |(at, &token): (usize, &u32)| Guess {
            token,
            parent: at.checked_sub(1),
        };
        Self {
            guesses: tokens.iter().enumerate().map(guess).collect(),
            window_ends: Vec::new(),
        }
    }

    /// The guess that `token` follows `parent`, if it was made.
    pub fn find(&self, parent: Option<usize>, token: u32) -> Option<usize> {
        let guess = Guess { token, parent };
        self.guesses.iter().position(|&other| other == guess)
    }

    /// Merges a path into the tree and returns its last node, unless the tree reaches `max_guesses`
    /// before the path ends.
    fn insert(
        &mut self,
        path: impl IntoIterator<Item = u32>,
        max_guesses: usize,
    ) -> Result<Option<usize>, TreeIsFull> {
        let mut parent = None;
        for token in path {
            parent = Some(match self.find(parent, token) {
                Some(node) => node,
                None if self.guesses.len() == max_guesses => return Err(TreeIsFull),
                None => {
                    self.guesses.push(Guess { token, parent });
                    self.guesses.len() - 1
                }
            });
        }
        Ok(parent)
    }
}

struct TreeIsFull;

impl Lookahead {
    /// `prompt` is not empty.
    pub fn new(config: &LookaheadConfig, prompt: &[u32]) -> Self {
        let rows = match config.max_verification_set_size {
            0 => 0,
            _ => config.max_window_size,
        };
        let ngram_size = config.max_ngram_size;
        Self {
            ngram_size,
            pool: Pool::new(config.max_verification_set_size, prompt.windows(ngram_size)),
            // Any start will do, and tokens spread over the prompt need no random numbers.
            window: (0..rows)
                .map(|row| vec![prompt[row * prompt.len() / rows]])
                .collect(),
            recent: prompt[prompt.len().saturating_sub(ngram_size)..].to_vec(),
        }
    }

    /// About how much memory the n-grams take that no clone shares.
    pub fn own_bytes(&self) -> usize {
        self.pool.own_bytes
    }

    /// Records the text's next token.
    pub fn accept(&mut self, token: u32) {
        if self.recent.len() == self.ngram_size {
            self.recent.remove(0);
        }
        self.recent.push(token);
        if self.recent.len() == self.ngram_size {
            self.pool.insert(&self.recent);
        }
    }

    /// The tree to score next, with no path longer than `max_depth` and at most `max_guesses` nodes.
    pub fn propose(&mut self, max_depth: usize, max_guesses: usize) -> Proposal {
        let mut proposal = Proposal::default();
        _ = self.fill(&mut proposal, max_depth, max_guesses);
        proposal
    }

    fn fill(
        &mut self,
        proposal: &mut Proposal,
        max_depth: usize,
        max_guesses: usize,
    ) -> Result<(), TreeIsFull> {
        let last = self.recent[self.recent.len() - 1];
        for ngram in self.pool.starting_with(last).chunks(self.ngram_size) {
            proposal.insert(ngram[1..].iter().copied().take(max_depth), max_guesses)?;
        }
        if let Some(first) = self.window.first_mut() {
            first[0] = last;
        }
        for (index, row) in self.window.iter().enumerate() {
            if index + row.len() - 1 > max_depth {
                break;
            }
            // A row follows the first tokens of the rows before it, and the very first is no guess.
            let heads = self.window[..index].iter().map(|row| row[0]);
            let end = proposal.insert(heads.chain(row.iter().copied()).skip(1), max_guesses)?;
            proposal.window_ends.push(end);
        }
        Ok(())
    }

    /// One Jacobi iteration: `predictions` are the model's choices at [`Proposal::window_ends`].
    pub fn iterate(&mut self, predictions: impl IntoIterator<Item = u32>) {
        for (row, prediction) in self.window.iter_mut().zip(predictions) {
            row.push(prediction);
            if row.len() >= self.ngram_size {
                self.pool.insert(row);
                row.remove(0);
            }
        }
    }
}

/// For each token, the newest few n-grams that start with it: newest first, and end to end.
type Ngrams = HashMap<u32, Vec<u32>>;

#[derive(Clone, Debug)]
struct Pool {
    /// How many n-grams are kept for each token.
    capacity: usize,
    of_prompt: Arc<Ngrams>,
    /// Takes the place of `of_prompt` for the tokens that have had a new n-gram since.
    own: Ngrams,
    own_bytes: usize,
}

impl Pool {
    fn new<'a>(capacity: usize, ngrams: impl Iterator<Item = &'a [u32]>) -> Self {
        let mut of_prompt = Ngrams::new();
        for ngram in ngrams {
            put_first(of_prompt.entry(ngram[0]).or_default(), ngram, capacity);
        }
        Self {
            capacity,
            of_prompt: Arc::new(of_prompt),
            own: Ngrams::new(),
            own_bytes: 0,
        }
    }

    fn starting_with(&self, token: u32) -> &[u32] {
        let list = self.own.get(&token).or(self.of_prompt.get(&token));
        list.map_or(&[], Vec::as_slice)
    }

    fn insert(&mut self, ngram: &[u32]) {
        let bytes = |list: &Vec<u32>| size_of::<(u32, Vec<u32>)>() + 4 * list.capacity();
        let mut list = match self.own.remove(&ngram[0]) {
            Some(list) => {
                self.own_bytes -= bytes(&list);
                list
            }
            None => self.starting_with(ngram[0]).to_vec(),
        };
        put_first(&mut list, ngram, self.capacity);
        self.own_bytes += bytes(&list);
        self.own.insert(ngram[0], list);
    }
}

/// Moves or adds an n-gram to the front of a list, which keeps `capacity` of them.
fn put_first(list: &mut Vec<u32>, ngram: &[u32], capacity: usize) {
    let size = ngram.len();
    match list.chunks(size).position(|known| known == ngram) {
        Some(place) => list[..(place + 1) * size].rotate_right(size),
        None if capacity == 0 => {}
        None => {
            list.truncate((capacity - 1) * size);
            list.splice(..0, ngram.iter().copied());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(proposal: &Proposal) -> Vec<Vec<u32>> {
        let mut paths: Vec<Vec<u32>> = Vec::new();
        for guess in &proposal.guesses {
            let mut path = guess.parent.map_or(Vec::new(), |at| paths[at].clone());
            path.push(guess.token);
            paths.push(path);
        }
        paths
    }

    #[test]
    fn the_pool_keeps_the_newest_continuations_and_a_repeat_is_new_again() {
        let prompt = [0, 1, 0, 2, 0, 1, 0, 3, 0];
        let mut lookahead = Lookahead::new(&LookaheadConfig::new(1, 2, 2), &prompt);
        assert_eq!(paths(&lookahead.propose(9, 99)), [[3], [1]]);
    }

    #[test]
    fn the_window_finds_an_ngram_that_the_text_never_had() {
        // The model counts upwards. The second row starts from 20.
        let mut lookahead = Lookahead::new(&LookaheadConfig::new(2, 3, 4), &[10, 20]);
        for token in [7, 20] {
            let proposal = lookahead.propose(9, 99);
            let last = *lookahead.recent.last().unwrap();
            let ends = proposal.window_ends.iter();
            lookahead
                .iterate(ends.map(|end| end.map_or(last, |at| proposal.guesses[at].token) + 1));
            lookahead.accept(token);
        }
        assert!(paths(&lookahead.propose(9, 99)).contains(&vec![21, 22]));
    }

    #[test]
    fn a_tree_stays_within_the_published_size_and_the_depth_given() {
        let (w, n, g) = (5, 4, 3);
        let prompt: Vec<u32> = (0..200).map(|i| i * i % 23).collect();
        let mut lookahead = Lookahead::new(&LookaheadConfig::new(w, n, g), &prompt);
        for step in 0..40 {
            let max_depth = [9, 9, 2, 0][step as usize % 4];
            let proposal = lookahead.propose(max_depth, 99);
            assert!(proposal.guesses.len() <= (n - 2) + (w - 1 + g) * (n - 1));
            assert!(paths(&proposal).iter().all(|path| path.len() <= max_depth));
            lookahead.iterate((step..).take(proposal.window_ends.len()));
            lookahead.accept(step * step % 23);
        }
    }
}

//! Lookahead decoding (Fu et al., 2024): guesses from an n-gram pool, which a window of Jacobi
//! iterations keeps filling. Guesses decide only how many tokens a model call yields, never which.

use std::collections::{HashMap, VecDeque};

use crate::{Guess, LookaheadConfig};

/// One sequence's pool and window.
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
    /// The guess that `token` follows `parent`, if it was made.
    pub fn find(&self, parent: Option<usize>, token: u32) -> Option<usize> {
        let guess = Guess { token, parent };
        self.guesses.iter().position(|&other| other == guess)
    }

    /// Merges a path into the tree, and returns its last node.
    pub fn insert(&mut self, path: impl IntoIterator<Item = u32>) -> Option<usize> {
        path.into_iter().fold(None, |parent, token| {
            self.find(parent, token).or_else(|| {
                self.guesses.push(Guess { token, parent });
                Some(self.guesses.len() - 1)
            })
        })
    }
}

impl Lookahead {
    /// `prompt` is not empty.
    pub fn new(config: &LookaheadConfig, prompt: &[u32]) -> Self {
        let rows = match config.max_verification_set_size {
            0 => 0,
            _ => config.max_window_size,
        };
        let mut lookahead = Self {
            ngram_size: config.max_ngram_size,
            pool: Pool {
                capacity: config.max_verification_set_size,
                continuations: HashMap::new(),
            },
            // Any start will do, and tokens spread over the prompt need no generator.
            window: (0..rows)
                .map(|row| vec![prompt[row * prompt.len() / rows]])
                .collect(),
            recent: Vec::new(),
        };
        prompt.iter().for_each(|&token| lookahead.accept(token));
        lookahead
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

    /// The tree to score next, with no path longer than `max_depth`.
    pub fn propose(&mut self, max_depth: usize) -> Proposal {
        let mut proposal = Proposal::default();
        let Some(&last) = self.recent.last() else {
            return proposal;
        };
        for continuation in self.pool.continuations.get(&last).into_iter().flatten() {
            proposal.insert(continuation.iter().copied().take(max_depth));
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
            let end = proposal.insert(heads.chain(row.iter().copied()).skip(1));
            proposal.window_ends.push(end);
        }
        proposal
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

/// The newest few continuations of each token.
#[derive(Clone, Debug)]
struct Pool {
    capacity: usize,
    continuations: HashMap<u32, VecDeque<Vec<u32>>>,
}

impl Pool {
    fn insert(&mut self, ngram: &[u32]) {
        let (first, rest) = (ngram[0], &ngram[1..]);
        let known = self.continuations.entry(first).or_default();
        known.retain(|continuation| continuation != rest);
        known.push_front(rest.to_vec());
        known.truncate(self.capacity);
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
        assert_eq!(paths(&lookahead.propose(9)), [[3], [1]]);
    }

    #[test]
    fn the_window_finds_an_ngram_that_the_text_never_had() {
        // The model counts upwards. The second row starts from 20.
        let mut lookahead = Lookahead::new(&LookaheadConfig::new(2, 3, 4), &[10, 20]);
        for token in [7, 20] {
            let proposal = lookahead.propose(9);
            let last = *lookahead.recent.last().unwrap();
            let ends = proposal.window_ends.iter();
            lookahead
                .iterate(ends.map(|end| end.map_or(last, |at| proposal.guesses[at].token) + 1));
            lookahead.accept(token);
        }
        assert!(paths(&lookahead.propose(9)).contains(&vec![21, 22]));
    }

    #[test]
    fn a_tree_stays_within_the_published_size_and_the_depth_given() {
        let (w, n, g) = (5, 4, 3);
        let prompt: Vec<u32> = (0..200).map(|i| i * i % 23).collect();
        let mut lookahead = Lookahead::new(&LookaheadConfig::new(w, n, g), &prompt);
        for step in 0..40 {
            let max_depth = [9, 9, 2, 0][step as usize % 4];
            let proposal = lookahead.propose(max_depth);
            assert!(proposal.guesses.len() <= (n - 2) + (w - 1 + g) * (n - 1));
            assert!(paths(&proposal).iter().all(|path| path.len() <= max_depth));
            lookahead.iterate((step..).take(proposal.window_ends.len()));
            lookahead.accept(step * step % 23);
        }
    }
}

//! A walk through a trie of tokens.

use llguidance::toktrie::{Recognizer, SimpleVob, TokTrie};

use crate::grammar::work::Limit;

/// Adds to `mask` the tokens whose every byte `step` takes. It gives up at the first limit.
pub(super) fn allow_spelt<P>(
    tries: &[&TokTrie],
    mask: &mut SimpleVob,
    from: P,
    step: impl FnMut(&P, u8) -> Result<Option<P>, Limit>,
) -> Result<(), Limit> {
    let mut walk = Walk {
        step,
        path: vec![from],
        outcome: Ok(()),
    };
    for trie in tries {
        trie.add_bias(&mut walk, mask, &[]);
    }
    walk.outcome
}

struct Walk<P, F> {
    step: F,
    /// The place before each byte of the current token, and after the last.
    path: Vec<P>,
    outcome: Result<(), Limit>,
}

impl<P, F: FnMut(&P, u8) -> Result<Option<P>, Limit>> Recognizer for Walk<P, F> {
    #[inline]
    fn try_push_byte(&mut self, byte: u8) -> bool {
        if let (Ok(()), Some(from)) = (&self.outcome, self.path.last()) {
            match (self.step)(from, byte) {
                Ok(Some(place)) => {
                    self.path.push(place);
                    return true;
                }
                Ok(None) => {}
                Err(limit) => self.outcome = Err(limit),
            }
        }
        false
    }

    #[inline]
    fn pop_bytes(&mut self, count: usize) {
        self.path.truncate(self.path.len() - count);
    }

    fn collapse(&mut self) {}

    fn trie_finished(&mut self) {
        self.path.truncate(1);
    }
}

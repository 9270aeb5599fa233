//! Finds the tokens within which no trigger can match. They are nearly all, and need no closer look.
//!
//! A set of threads, without their places in the grammar, becomes a state of a table that is filled
//! in as it is used. So most bytes cost one look-up.

use llguidance::HashMap;
use llguidance::toktrie::SimpleVob;

use super::search::{Found, Search, Thread, Threads};
use super::walk::allow_spelt;
use crate::grammar::vocabulary::Vocabulary;
use crate::grammar::work::{Limit, Meter, for_bytes};

const PER_KNOWN_BYTE: u64 = 6;
const PER_TOKEN: u64 = 10;
/// A table that has grown past this is dropped after its mask.
const BYTES_KEPT: u64 = 1 << 20;

type StateId = u32;
const UNKNOWN: StateId = StateId::MAX;
const MATCHES: StateId = StateId::MAX - 1;

#[derive(Default)]
pub(super) struct Sieve {
    states: Vec<(Threads, [StateId; 256])>,
    ids: HashMap<Threads, StateId>,
    bytes: u64,
}

impl Sieve {
    /// The tokens after which the text is surely still free.
    pub fn plain_tokens(
        &mut self,
        search: &Search,
        threads: &[Thread],
        vocabulary: &Vocabulary,
        meter: &mut Meter,
    ) -> Result<SimpleVob, Limit> {
        let from = self.state(threads, meter)?;
        let mut plain = vocabulary.empty_set();
        allow_spelt(&[&vocabulary.text], &mut plain, from, |&state, byte| {
            self.step(search, state, byte, meter)
        })?;
        // The trie lacks the special tokens, whose names can be triggers too.
        let mut others = vocabulary.real.clone();
        others.sub(&plain);
        for token in others.iter() {
            meter.charge(PER_TOKEN)?;
            let mut state = Some(from);
            for &byte in vocabulary.bytes_of(token) {
                let Some(before) = state else { break };
                state = self.step(search, before, byte, meter)?;
            }
            plain.set(token as usize, state.is_some());
        }
        if self.bytes > BYTES_KEPT {
            *self = Self::default();
        }
        Ok(plain)
    }

    /// `None` if a trigger could match at this byte.
    #[inline]
    fn step(
        &mut self,
        search: &Search,
        from: StateId,
        byte: u8,
        meter: &mut Meter,
    ) -> Result<Option<StateId>, Limit> {
        meter.charge(PER_KNOWN_BYTE)?;
        let (threads, table) = &self.states[from as usize];
        let mut next = table[usize::from(byte)];
        if next == UNKNOWN {
            let threads = search.advance(threads, byte, meter, |_, _| Ok(None))?;
            next = match search.found_at_end(&threads, meter)? {
                Found::Nothing => self.state(&threads, meter)?,
                Found::Trigger(_) => MATCHES,
            };
            self.states[from as usize].1[usize::from(byte)] = next;
        }
        Ok((next != MATCHES).then_some(next))
    }

    fn state(&mut self, threads: &[Thread], meter: &mut Meter) -> Result<StateId, Limit> {
        meter.charge(for_bytes(size_of_val(threads) as u64))?;
        let mut threads: Vec<_> = threads.iter().copied().map(Thread::without_place).collect();
        threads.sort_unstable_by_key(|thread| thread.state);
        if let Some(&id) = self.ids.get(&threads[..]) {
            return Ok(id);
        }
        // The list of states doubles as it grows.
        let bytes = (size_of_val(&threads[..]) + 2 * size_of::<[StateId; 256]>()) as u64;
        meter.charge(for_bytes(bytes))?;
        self.bytes += bytes;
        let (threads, id) = (Threads::from(threads), self.states.len() as StateId);
        self.states.push((threads.clone(), [UNKNOWN; 256]));
        self.ids.insert(threads, id);
        Ok(id)
    }
}

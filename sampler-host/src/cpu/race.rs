//! The passes that make noise and score tokens.
//!
//! Scoring a token takes three logarithms, so tokens are ruled out in three rounds. A group's luck
//! leaves the *hopefuls*. A *heat* looks at their own random words, a vector at a time, and leaves
//! the *finalists*. Only those are scored.

use fearless_simd::prelude::*;
use sampler_kernels::edit::BANNED;
use sampler_kernels::noise::Luck;
use sampler_kernels::plan::Prospects;
use sampler_kernels::race::{Race, Runner};
use sampler_kernels::rank::Key;

use super::scan::largest;
use super::source::{GROUP, Source, Spare, at_least, set_bits};
use super::view::View;
use super::weigh::add_rough;

/// Tokens whose noise is made together.
const HEAT: usize = 16;

/// The best of `best` and the listed tokens. `draft` is the draft's row in a redraw.
#[inline(always)]
pub(super) fn race_list(
    keys: &[Key],
    race: &Race,
    draft: Option<&Source>,
    mut best: Runner,
) -> Runner {
    for keys in keys.chunks(4 * HEAT) {
        let (mut ids, mut noise, padded) = (
            [0; 4 * HEAT],
            [0.0; 4 * HEAT],
            keys.len().next_multiple_of(HEAT),
        );
        ids.iter_mut()
            .zip(keys)
            .for_each(|(id, key)| *id = key.id());
        // All noise comes first, so that its long chains of multiplications overlap.
        for (noise, ids) in noise[..padded]
            .as_chunks_mut::<HEAT>()
            .0
            .iter_mut()
            .zip(ids.as_chunks::<HEAT>().0)
        {
            for (noise, &id) in noise.iter_mut().zip(ids) {
                *noise = race.noise.ln_exponential(id);
            }
        }
        for (&key, &noise) in keys.iter().zip(&noise) {
            let runner = race.runner(key, noise, || {
                draft.map_or(BANNED, |draft| draft.logit(key.id()))
            });
            if runner.high >= best.high {
                best = best.better(runner);
            }
        }
    }
    best
}

impl<S: Simd> View<'_, S> {
    /// Writes the luck of every chunk of 64 groups that has a runner.
    #[inline(always)]
    pub fn prospects(&self, race: &Race, luck: &mut [u8]) -> Prospects {
        let (simd, mut best_lead) = (self.simd, BANNED);
        let mut weights = [S::f32s::splat(simd, 0.0); 2];
        // All noise comes first, so that its long chains of multiplications overlap.
        for (chunk, luck) in luck.as_chunks_mut::<64>().0.iter_mut().enumerate() {
            if self.reaching(chunk, race.cut) != 0 {
                let mut packed = [0; 16];
                for (quad, packed) in (16 * chunk as u32..).zip(&mut packed) {
                    *packed = Luck::of_quad(race.noise.high_words(quad));
                }
                for (luck, packed) in luck.as_chunks_mut().0.iter_mut().zip(packed) {
                    *luck = packed.to_le_bytes();
                }
            }
        }
        let chunks = self
            .maxima
            .as_chunks::<64>()
            .0
            .iter()
            .zip(luck.as_chunks::<64>().0);
        for (chunk, (maxima, luck)) in chunks.enumerate() {
            let running = self.reaching(chunk, race.cut);
            if running == 0 {
                continue;
            }
            let mut leads = [0.0; 64];
            for ((lead, &max), &luck) in leads.iter_mut().zip(maxima).zip(luck) {
                let possible = race.best_lead(max, Luck(luck));
                *lead = if max >= race.cut.logit() {
                    possible
                } else {
                    BANNED
                };
            }
            best_lead = best_lead.max(largest(simd, &leads));
            add_rough(simd, &mut weights, race.weigher, maxima, self.max, running);
        }
        Prospects {
            best_lead,
            weight: weights[0].reduce_sum(),
        }
    }

    /// Races the tokens whose group's luck could give them `lead`.
    #[inline(always)]
    pub fn race_from(
        &self,
        mut lead: f32,
        race: &Race,
        luck: &[u8],
        draft: Option<&Source>,
    ) -> Runner {
        let (simd, mut best, mut spare) = (self.simd, Runner::NOBODY, Spare::new());
        let (mut hopefuls, mut finalists) = (Queue::new(), Queue::new());
        let chunks = self
            .maxima
            .as_chunks::<64>()
            .0
            .iter()
            .zip(luck.as_chunks::<64>().0);
        for (chunk, (maxima, luck)) in chunks.enumerate() {
            let mut slack = [0.0; 64];
            for ((slack, &max), &luck) in slack.iter_mut().zip(maxima).zip(luck) {
                *slack = if max >= race.least_logit(lead, Luck(luck)) {
                    0.0
                } else {
                    BANNED
                };
            }
            for offset in set_bits(at_least(simd, &slack, 0.0) & self.reaching(chunk, race.cut)) {
                let group = 64 * chunk + offset;
                let logits = self.group(group, &mut spare);
                let hopeful = at_least(simd, logits, race.least_logit(lead, Luck(luck[offset])));
                for member in set_bits(hopeful) {
                    hopefuls.push(logits[member], (group * GROUP + member) as u32);
                }
                while hopefuls.len >= HEAT {
                    hopefuls.run_heat(lead, race, &mut finalists);
                    if finalists.len >= HEAT {
                        best = finalists.run_final(race, draft, best);
                        // Whoever cannot reach the best so far need not run.
                        lead = lead.max(race.lead(&best));
                    }
                }
            }
        }
        if hopefuls.len + finalists.len > HEAT {
            hopefuls.run_heat(lead, race, &mut finalists);
        }
        for place in 0..hopefuls.len {
            finalists.push(hopefuls.logits[place], hopefuls.ids[place]);
        }
        finalists.run_final(race, draft, best)
    }
}

/// Tokens that wait until there are enough to fill a vector.
struct Queue {
    logits: [f32; GROUP + HEAT],
    ids: [u32; GROUP + HEAT],
    len: usize,
}

impl Queue {
    #[inline(always)]
    fn new() -> Self {
        Self {
            logits: [0.0; _],
            ids: [0; _],
            len: 0,
        }
    }

    #[inline(always)]
    fn push(&mut self, logit: f32, id: u32) {
        (self.logits[self.len], self.ids[self.len]) = (logit, id);
        self.len += 1;
    }

    /// Takes the last tokens out, and passes on the few that may reach `lead`.
    #[inline(always)]
    fn run_heat(&mut self, lead: f32, race: &Race, finalists: &mut Self) {
        let start = self.len.saturating_sub(HEAT);
        let (logits, ids) = (&self.logits[start..][..HEAT], &self.ids[start..][..HEAT]);
        let mut passes = [0; HEAT];
        for lane in 0..HEAT {
            passes[lane] = u32::from(race.may_reach(lead, logits[lane], ids[lane])) << lane;
        }
        for lane in
            set_bits(u64::from(passes.iter().sum::<u32>()) & ((1 << (self.len - start)) - 1))
        {
            finalists.push(logits[lane], ids[lane]);
        }
        self.len = start;
    }

    /// Takes all tokens out, and scores those that run.
    #[inline(always)]
    fn run_final(&mut self, race: &Race, draft: Option<&Source>, best: Runner) -> Runner {
        let (mut keys, mut len) = ([Key(0); 2 * HEAT], 0);
        for place in 0..std::mem::take(&mut self.len) {
            keys[len] = Key::new(self.logits[place], self.ids[place]);
            // So far only logits were compared, which lets through some that tie with the cut.
            len += usize::from(keys[len] >= race.cut);
        }
        race_list(&keys[..len], race, draft, best)
    }
}

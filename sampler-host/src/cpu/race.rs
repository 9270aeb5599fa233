//! The passes that make noise and score tokens.

use fearless_simd::prelude::*;
use sampler_kernels::edit::BANNED;
use sampler_kernels::noise::Luck;
use sampler_kernels::plan::Prospects;
use sampler_kernels::race::{Race, Runner};
use sampler_kernels::rank::Key;

use super::scan::largest;
use super::source::{GROUP, Source, at_least, kept_by, set_bits};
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
    for heat in keys.chunks(HEAT) {
        let mut ids = [0; HEAT];
        ids.iter_mut()
            .zip(heat)
            .for_each(|(id, key)| *id = key.id());
        let mut noise = [0.0; HEAT];
        for (noise, &id) in noise.iter_mut().zip(&ids) {
            *noise = race.noise.ln_exponential(id);
        }
        for (&key, &noise) in heat.iter().zip(&noise) {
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
        let chunks = self
            .maxima
            .as_chunks::<64>()
            .0
            .iter()
            .zip(luck.as_chunks_mut::<64>().0);
        for (chunk, (maxima, luck)) in chunks.enumerate() {
            let running = self.reaching(chunk, race.cut);
            if running == 0 {
                continue;
            }
            let mut packed = [0; 16];
            for (quad, packed) in (16 * chunk as u32..).zip(&mut packed) {
                *packed = Luck::of_quad(race.noise.high_words(quad));
            }
            for (luck, packed) in luck.as_chunks_mut().0.iter_mut().zip(packed) {
                *luck = packed.to_le_bytes();
            }
            let mut leads = [0.0; 64];
            for ((lead, &max), &luck) in leads.iter_mut().zip(maxima).zip(&*luck) {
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
        let (simd, mut best, mut spare) = (self.simd, Runner::NOBODY, [0.0; GROUP]);
        let (mut queue, mut queued) = ([Key(0); GROUP + HEAT], 0);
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
                let logits = self.source.group(group, &mut spare);
                let hopeful = at_least(simd, logits, race.least_logit(lead, Luck(luck[offset])));
                for member in set_bits(hopeful & kept_by(simd, logits, group, race.cut)) {
                    queue[queued] = Key::new(logits[member], (group * GROUP + member) as u32);
                    queued += 1;
                }
                if queued >= HEAT {
                    let left = queued % HEAT;
                    best = race_list(&queue[left..queued], race, draft, best);
                    // Whoever cannot reach the best so far need not run.
                    (lead, queued) = (lead.max(race.lead(&best)), left);
                }
            }
        }
        race_list(&queue[..queued], race, draft, best)
    }
}

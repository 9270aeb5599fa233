//! Finding a race's winner while scoring few tokens.
//!
//! Naively: make the noise of every kept token, score each, and take the best. Here one random word
//! for each group bounds the scores of all its members. So we guess a lead that the winner will
//! reach, and score only the tokens whose bound allows it. If one of them does reach it, no other
//! token can win. If none does, the guess is lowered. The noise is fixed, so the winner is the same.

use super::{Job, Prospects, Row};
use crate::math::{exp, ln};
use crate::noise::Noise;
use crate::outcome::Kept;
use crate::race::{Race, Runner};
use crate::rank::Key;

/// Runs the race. If `listed` is not 0, the runners are that many first tokens of the row's list.
#[inline(always)]
pub(super) fn draw<R: Row>(row: &mut R, listed: u32, mut race: Race) -> Key {
    loop {
        let winner = if listed != 0 {
            row.race_list(listed, &race)
        } else {
            let prospects = row.prospects(&race);
            race_lazily(row, &race, prospects)
        };
        if winner.is_somebody() {
            return winner.key;
        }
        // Nobody ran: after rounding, no token is likelier in the target than in the draft. Then the
        // redraw is from the target itself.
        race.residual = None;
    }
}

/// Races the tokens that could reach some lead, and lowers that lead until one of them does.
#[inline(always)]
pub fn race_lazily<R: Row>(row: &mut R, race: &Race, prospects: Prospects) -> Runner {
    /// Above this weight of maxima a row may be so flat that a low lead would admit most of it.
    const FLAT: f32 = 32.0;
    // The winner's lead is the logarithm of the total weight, plus a Gumbel value.
    let likely = ln(prospects.weight.max(1.0)) - R::PATIENCE;
    let mut lead = if prospects.weight > FLAT {
        likely.max(prospects.best_lead - 1.0)
    } else {
        likely
    };
    loop {
        let best = row.race_from(lead, race);
        let best_lead = race.lead(&best);
        if best_lead >= lead {
            return best;
        }
        // The best token so far is sure to be found again, so its lead ends the search at the latest.
        lead = if lead > likely {
            best_lead.max(likely)
        } else {
            best_lead
        };
    }
}

/// The test of rejection sampling: true with probability `min(1, p / q)`, and never where `p = 0`.
#[inline(always)]
pub(super) fn accepts<R: Row>(row: &R, job: &Job, target: &Kept, noise: Noise) -> bool {
    let id = job.given;
    let ln_p = target.ln_probability(Key::new(row.logit(id), id));
    let ln_q = job
        .draft
        .ln_probability(Key::new(row.draft_logit(id, &job.draft), id));
    if ln_p == f64::NEG_INFINITY || ln_p >= ln_q {
        return ln_p != f64::NEG_INFINITY;
    }
    noise.passes(exp((ln_p - ln_q) as f32))
}

//! Finding a race's winner while scoring few tokens. The noise is fixed, so every shortcut here
//! gives the token that scoring all of them would.

use super::filter::Field;
use super::{Prospects, Row};
use crate::math::ln;
use crate::race::{Race, Runner};
use crate::rank::Key;

/// Draws from the field.
#[inline(always)]
pub(super) fn draw<R: Row>(row: &mut R, field: &Field, mut race: Race) -> Key {
    loop {
        let winner = if field.listed != 0 {
            row.race_list(field.listed, &race)
        } else {
            let prospects = row.prospects(&race);
            race_lazily(row, &race, prospects)
        };
        if winner.is_somebody() {
            return winner.key;
        }
        // The draft covers the target everywhere, to within rounding, so nothing is left over.
        race.residual = None;
    }
}

/// Races the tokens that could reach some lead, and lowers that lead until one of them does.
#[inline(always)]
pub(super) fn race_lazily<R: Row>(row: &mut R, race: &Race, prospects: Prospects) -> Runner {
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
        lead = if lead > likely {
            best_lead.max(likely)
        } else {
            best_lead
        };
    }
}

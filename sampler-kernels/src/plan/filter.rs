//! The filters, in the slot's order.
//!
//! Naively: sort the row, and let each filter strike tokens out, given the softmax of those that are
//! left. Each leaves a band of the ranking, so here it only moves one end of the [`Field`], or both.

use core::f64::consts::LN_2;

use super::field::{Field, cut_at_gap};
use super::{Job, Row, mirostat, nucleus, typical};
use crate::NONE;
use crate::edit::BANNED;
use crate::mass::{Weigher, ln_total};
use crate::math::{divide, exp, ln_f64, uniform};
use crate::noise::Purpose;
use crate::rank::Key;
use crate::slot::{Filter, Filters, Order, Slot};
use crate::spread::{Depths, Ruler};

/// What the filters leave.
pub(super) struct Filtered {
    pub field: Field,
    /// The draw's token, if the last filter found it without its own cut. Otherwise [`NONE`].
    pub winner: u32,
}

/// Stage 3.
///
/// On the GPU each call of a pass is a copy of its code. So filters that need the same pass share
/// one call: the sums come first, and the two costly changes to the field last.
#[inline(always)]
pub(super) fn filter<R: Row>(row: &mut R, slot: Slot, job: &Job) -> Filtered {
    let settings = &slot.header.settings;
    let (filters, mut field, mut next) = (&settings.filters, Field::ALL, settings.filters.order);
    while uniform(!next.is_empty()) {
        let order = next;
        next = next.rest();
        let rests = order.is_at(Filter::TopP) && slot.top_p() == 1.0
            || order.is_at(Filter::Xtc) && !slot.noise(Purpose::Coin).passes(filters.xtc_probability);
        if uniform(rests) {
            continue;
        }
        let mut sums = Depths {
            mass: 0,
            depth_mass: 0,
        };
        if order.is_at_any([Filter::Typical, Filter::Eta, Filter::DynamicTemperature]) {
            sums = row.depths(field.cut, field.weigher);
        } else if order.is_at_any([Filter::Epsilon, Filter::Xtc, Filter::Mirostat]) {
            sums.mass = field.mass(row);
        }

        // A filter narrows the field, or names how many tokens it keeps, or the first of them.
        let (before, mut first, mut ceiling, mut least) = (field, NONE, Key::ABOVE_ALL, 1);
        if order.is_at(Filter::First) {
            first = 1;
        } else if order.is_at(Filter::TopK) {
            first = settings.top_k;
        } else if order.is_at_any([Filter::Temperature, Filter::DynamicTemperature]) {
            let mut temperature = filters.temperature;
            if order.is_at(Filter::DynamicTemperature) {
                temperature = dynamic_temperature(filters, &sums, field.count(row));
            }
            if temperature > 0.0 {
                field.weigher = Weigher::new(temperature);
            } else {
                first = 1;
            }
        } else if order.is_at(Filter::TopP) {
            // Min-p does not depend on what top-p drops, so its cut may shorten the search.
            let is_bounded = next.is_at(Filter::MinP) & (filters.min_keep == 1);
            let mut bound = Key::FINITE;
            if is_bounded {
                (bound, next) = (
                    cut_at_gap(row.max(), min_p_gap(filters, field)),
                    next.rest(),
                );
            }
            // Top-p's cut is dear in a whole row, and a bare token can usually do without it.
            let is_bare = next.is_empty() & (filters.min_keep == 1) & !job.task.describes(settings);
            if is_bare & (field.cut == Key::FINITE) {
                let race = field.unlisted(bound).race(row, slot.noise(Purpose::Draw));
                if let Some(key) = nucleus::draw(row, race, slot.top_p()) {
                    let winner = key.id();
                    return Filtered { field, winner };
                }
            }
            (field, least) = (field.top_p(row, slot.top_p(), bound), filters.min_keep);
        } else if order.is_at(Filter::Typical) {
            let band = typical::band(row, field, &sums, filters);
            (field, ceiling) = (field.unlisted(band.low.max(field.cut)), band.high);
        } else {
            let gap = least_gap(row, slot, order, field, &sums);
            let cut = cut_at_gap(row.max(), gap.min(0.0));
            if order.is_at(Filter::Xtc) {
                if gap <= 0.0 {
                    ceiling = xtc_ceiling(row, field, cut, filters.min_keep);
                }
            } else if gap > 0.0 {
                first = filters.min_keep;
            } else {
                field = field.within(row, cut);
                least = if order.is_at(Filter::TopNSigma) {
                    1
                } else {
                    filters.min_keep
                };
            }
        }

        if least > 1 && field.count(row) < least {
            (field, first) = (before, least);
        }
        if first != NONE {
            field = field.first(row, first);
        }
        if ceiling < Key::new(row.max(), 0) {
            field = field.behind(row, ceiling);
        }
    }
    Filtered {
        field,
        winner: NONE,
    }
}

#[inline(always)]
fn min_p_gap(filters: &Filters, field: Field) -> f64 {
    f64::from(field.weigher.temperature()) * ln_f64(filters.min_p.into())
}

/// The least `x - max` that passes a filter with a threshold. Above 0, no token does.
#[inline(always)]
fn least_gap<R: Row>(row: &mut R, slot: Slot, order: Order, field: Field, sums: &Depths) -> f64 {
    let filters = &slot.header.settings.filters;
    if order.is_at(Filter::MinP) {
        return min_p_gap(filters, field);
    }
    if order.is_at(Filter::TopNSigma) {
        return -f64::from(filters.top_n_sigma) * deviation(row, field);
    }
    let ln_probability = if order.is_at(Filter::Mirostat) {
        -LN_2 * mirostat::mu(slot)
    } else {
        let probability = if order.is_at(Filter::Epsilon) {
            filters.epsilon
        } else if order.is_at(Filter::Eta) {
            filters.eta
        } else {
            filters.xtc_threshold
        };
        if probability == 0.0 {
            return BANNED.into();
        }
        let ln = ln_f64(probability.into());
        if order.is_at(Filter::Eta) {
            ln.min(0.5 * ln - sums.entropy())
        } else {
            ln
        }
    };
    f64::from(field.weigher.temperature()) * (ln_probability + ln_total(sums.mass))
}

/// The standard deviation of the field's logits.
#[inline(always)]
fn deviation<R: Row>(row: &mut R, field: Field) -> f64 {
    let least = field.last(row).logit();
    if least == row.max() {
        return 0.0;
    }
    let ruler = Ruler::new(least, row.max());
    ruler.deviation(&row.ticks(field.cut, ruler))
}

/// The last of the tokens that `cut` keeps, unless fewer than `min_keep` lie from there on.
#[inline(always)]
fn xtc_ceiling<R: Row>(row: &mut R, field: Field, cut: Key, min_keep: u32) -> Key {
    let likely = field.within(row, cut);
    if min_keep > 1 && field.count(row) - likely.count(row) + 1 < min_keep {
        return Key::ABOVE_ALL;
    }
    likely.last(row)
}

/// The temperature of `count` tokens: the lowest where one is certain, and the highest where all are
/// equally likely.
#[inline(always)]
fn dynamic_temperature(filters: &Filters, sums: &Depths, count: u32) -> f32 {
    let low = (filters.temperature - filters.dynatemp_range).max(0.0);
    let high = (filters.temperature + filters.dynatemp_range).min(f32::MAX);
    let entropy = sums.entropy();
    let rise = if filters.dynatemp_exponent == 0.0 {
        1.0
    } else if entropy > 0.0 {
        // A single token has no entropy, so there are at least two.
        let relative = divide(entropy, ln_f64(count.into())).min(1.0);
        exp((f64::from(filters.dynatemp_exponent) * ln_f64(relative)) as f32)
    } else {
        0.0
    };
    (low + (high - low) * rise).min(high)
}

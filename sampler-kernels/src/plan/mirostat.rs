//! Mirostat 2, which keeps the tokens whose surprise is at most `mu`, and moves `mu` after each draw.
//!
//! A slot holds `mu` as its *shift* from the start, `2 * tau`. So a history that Mirostat did not draw
//! has a table of zeros, whatever the parameters.

use core::f64::consts::LOG2_E;

use crate::slot::Slot;

/// The greatest surprise that the next draw allows, in bits.
#[inline(always)]
pub fn mu(slot: Slot) -> f64 {
    mu_at(slot.header.settings.filters.mirostat_tau, slot.mu_shift())
}

/// `mu`, from its shift.
#[inline(always)]
pub fn mu_at(tau: f32, shift: f32) -> f64 {
    2.0 * f64::from(tau) + f64::from(shift)
}

/// The shift after drawing a token that had this logarithm of its probability among those kept.
#[inline(always)]
pub(super) fn next_shift(slot: Slot, ln_probability: f64) -> f32 {
    let filters = &slot.header.settings.filters;
    let excess = -LOG2_E * ln_probability - f64::from(filters.mirostat_tau);
    let shift = f64::from(slot.mu_shift()) - f64::from(filters.mirostat_eta) * excess;
    (shift as f32).clamp(f32::MIN, f32::MAX)
}

//! Counts work against a limit.
//!
//! Prices are in units of about a nanosecond. Where a piece of work takes more memory than time, it
//! is priced by [`for_bytes`], so that a limit on work bounds memory too.

use std::fmt;

use super::GrammarLimits;
use crate::Error;

/// The price of holding some bytes while compiling.
pub(super) const fn for_bytes(bytes: u64) -> u64 {
    bytes.saturating_mul(3)
}

/// The price of one unit of "fuel", which is how llguidance's lexer counts its own work.
pub(super) const FUEL: u64 = 80;

/// A field of [`GrammarLimits`] that a grammar has passed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limit {
    name: &'static str,
    value: u64,
    /// How much of it went to tokenising the request's prompt.
    for_prompt: u64,
}

impl Limit {
    fn new(name: &'static str, value: u64) -> Self {
        Self {
            name,
            value,
            for_prompt: 0,
        }
    }

    pub fn state_bytes(limits: &GrammarLimits) -> Self {
        Self::new("state_bytes", limits.state_bytes)
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Named by its path from `Budget`, which has a `state_bytes` of its own.
        let Self { name, value, .. } = self;
        write!(f, "it passes the limit `grammar.{name}` of {value}")?;
        match self.for_prompt {
            0 => Ok(()),
            taken => write!(f, ", of which the prompt takes {taken}"),
        }
    }
}

impl From<Limit> for Error {
    fn from(limit: Limit) -> Self {
        Self::Grammar(limit.to_string())
    }
}

/// The work done so far on one task.
pub(super) struct Meter {
    spent: u64,
    limit: Limit,
}

impl Meter {
    /// The prompt's work counts too, but leaves a tenth, so that an ordinary grammar fits beside any.
    pub fn for_compiling(limits: &GrammarLimits, prompt_work: u64) -> Self {
        let mut limit = Limit::new("compile_work", limits.compile_work);
        let spent = prompt_work.min(limit.value / 10 * 9);
        limit.for_prompt = spent;
        Self { spent, limit }
    }

    pub fn for_mask(limits: &GrammarLimits) -> Self {
        let limit = Limit::new("mask_work", limits.mask_work);
        Self { spent: 0, limit }
    }

    #[inline]
    pub fn charge(&mut self, work: u64) -> Result<(), Limit> {
        self.spent = self.spent.saturating_add(work);
        match self.spent > self.limit.value {
            true => Err(self.limit),
            false => Ok(()),
        }
    }

    #[inline]
    pub fn charge_each(&mut self, count: usize, price: u64) -> Result<(), Limit> {
        self.charge(price.saturating_mul(count as u64))
    }

    /// Fails if that much more would pass the limit, but charges nothing.
    pub fn check_room(&self, work: u64) -> Result<(), Limit> {
        Self { ..*self }.charge(work)
    }

    pub fn spent(&self) -> u64 {
        self.spent
    }

    /// What is left, as fuel for llguidance's lexer.
    pub fn fuel(&self) -> u64 {
        self.limit.value.saturating_sub(self.spent) / FUEL + 1
    }

    pub fn limit(&self) -> Limit {
        self.limit
    }
}

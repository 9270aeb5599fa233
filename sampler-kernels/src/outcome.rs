//! What a step leaves behind, laid out the same on the host and on the device.

use crate::NONE;
use crate::math::divide;
use crate::rank::Key;

/// The token of a row that gave none. It is in every vocabulary.
pub const PLACEHOLDER_TOKEN: u32 = 0;

/// Why a pair did or did not give a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Status {
    /// It gave one.
    Ok = 0,
    /// The pair was padding, or lies past a rejected draft token.
    Skipped = 1,
    /// The row holds NaN or +inf.
    InvalidLogit = 2,
    /// Every token is banned.
    NothingAllowed = 3,
    /// The slot cannot record another token.
    HistoryFull = 4,
    /// The pair names a row that the logits do not have.
    NoSuchRow = 5,
    /// The pair names a slot that is not in use.
    NoSuchSlot = 6,
    /// Another pair names the same slot.
    DuplicateSlot = 7,
    /// The device could not carry out an earlier push or roll-back.
    RefusedUpdate = 8,
    /// The draft's row is invalid or has nothing allowed.
    InvalidDraft = 9,
    /// A sorted row's `kept` is below 1 or beyond the stride.
    InvalidKept = 10,
    /// A sorted row's probabilities are all 0, or one is negative, infinite or NaN.
    InvalidProbability = 11,
    /// Rejection sampling was asked of a slot with Mirostat.
    MirostatUnderRejection = 12,
    /// The messages between shards cannot carry this draw.
    NeedsWholeRow = 13,
    /// Those messages had a fault, which [`Outcome::kept`] holds.
    FailedExchange = 14,
}

/// The result of one pair at one position. It takes two stores of 16 bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, align(16))]
pub struct Outcome {
    /// The token, or [`PLACEHOLDER_TOKEN`].
    pub token: u32,
    /// A [`Status`]. It crosses the bus, so it is a plain integer.
    pub status: u32,
    /// The token's logprob, if it has a rank.
    pub logprob: f32,
    /// The token's rank from 1, or 0 without logprobs.
    pub rank: u32,
    /// How many [`TopToken`]s were written for the most likely tokens.
    pub top_len: u16,
    /// How many follow those, for the tokens that the parameters name.
    pub named_len: u16,
    /// How many tokens the filters kept, or 0 if nobody counted.
    pub kept: u32,
    /// 1 if the token is the draft's, so that verification goes on.
    pub is_accepted: u32,
    /// Under Mirostat, the [shift](crate::slot::Slot::mu_shift) that follows the token.
    pub mu_shift: f32,
}

impl Outcome {
    /// A bare token.
    #[inline(always)]
    pub const fn of(token: u32) -> Self {
        Self {
            token,
            status: Status::Ok as u32,
            logprob: 0.0,
            rank: 0,
            top_len: 0,
            named_len: 0,
            kept: 0,
            is_accepted: 0,
            mu_shift: 0.0,
        }
    }

    /// No token.
    #[inline(always)]
    pub const fn failed(status: Status) -> Self {
        Self {
            status: status as u32,
            ..Self::of(PLACEHOLDER_TOKEN)
        }
    }

    /// Whether this has the given status.
    #[inline(always)]
    pub const fn is(&self, status: Status) -> bool {
        self.status == status as u32
    }
}

/// One of the most likely tokens, or one that the parameters name.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct TopToken {
    /// Its id.
    pub id: u32,
    /// Its logprob.
    pub logprob: f32,
}

/// A filtered distribution, short of the logits themselves.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Kept {
    /// The first token kept, or a place ahead of it.
    pub ceiling: Key,
    /// The last token kept, or a place just behind it.
    pub cut: Key,
    /// The logarithm of the kept mass, in units of the top token's.
    pub ln_total: f64,
    /// The largest logit that is kept.
    pub max: f32,
    /// The temperature.
    pub temperature: f32,
    /// How many tokens are kept: 0 for a failed row, [`NONE`] if nobody counted.
    pub count: u32,
    /// 1 if `min_tokens` banned the end and stop ids.
    pub holds_end: u32,
}

impl Kept {
    /// What a failed row keeps.
    #[inline(always)]
    pub const fn nothing() -> Self {
        Self {
            ceiling: Key::ABOVE_ALL,
            cut: Key::ABOVE_ALL,
            ln_total: 0.0,
            max: 0.0,
            temperature: 1.0,
            count: 0,
            holds_end: 0,
        }
    }

    /// A whole row at temperature 1.
    #[inline(always)]
    pub fn unfiltered(max: f32, ln_total: f64) -> Self {
        Self {
            cut: Key::FINITE,
            ln_total,
            max,
            count: NONE,
            ..Self::nothing()
        }
    }

    /// Whether a token is kept.
    #[inline(always)]
    pub fn contains(&self, key: Key) -> bool {
        (key >= self.cut) & (key <= self.ceiling)
    }

    /// The logarithm of a token's probability: -inf if it is not kept.
    #[inline(always)]
    pub fn ln_probability(&self, key: Key) -> f64 {
        if !self.contains(key) {
            return f64::NEG_INFINITY;
        }
        divide(
            f64::from(key.logit()) - f64::from(self.max),
            self.temperature.into(),
        ) - self.ln_total
    }

    /// A token with its [logprob](Self::logprob).
    #[inline(always)]
    pub fn report(&self, key: Key) -> TopToken {
        TopToken {
            id: key.id(),
            logprob: self.logprob(key),
        }
    }

    /// [`ln_probability`](Self::ln_probability) as an f32, which is finite for every kept token.
    #[inline(always)]
    pub fn logprob(&self, key: Key) -> f32 {
        let logprob = self.ln_probability(key) as f32;
        if !self.contains(key) {
            logprob
        } else {
            logprob.max(f32::MIN)
        }
    }
}

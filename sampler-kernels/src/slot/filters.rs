//! The order of a slot's filters, and the values that only the general plan reads.

use crate::math::uniform;

/// What a step can do between the edits and the draw.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Filter {
    /// Keeps the first token alone.
    First = 1,
    /// Sets the temperature, which is 1 until then.
    Temperature,
    /// The same, from the entropy.
    DynamicTemperature,
    /// Top-n-sigma.
    TopNSigma,
    /// Top-k.
    TopK,
    /// Top-p.
    TopP,
    /// Min-p.
    MinP,
    /// Typical-p.
    Typical,
    /// The epsilon cutoff.
    Epsilon,
    /// The eta cutoff.
    Eta,
    /// XTC.
    Xtc,
    /// Mirostat 2.
    Mirostat,
}

/// Up to 16 [`Filter`]s, as the digits of a word, with the next in the lowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::NoUninit))]
#[repr(transparent)]
pub struct Order(u64);

impl Order {
    const DIGIT_BITS: u32 = 4;

    /// Packs a list.
    pub fn new(filters: &[Filter]) -> Self {
        let prepend = |rest: u64, &filter: &Filter| rest << Self::DIGIT_BITS | filter as u64;
        Self(filters.iter().rev().fold(0, prepend))
    }

    /// Whether no filter is left.
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether the next filter is this one. On a GPU, the whole warp must ask.
    #[inline(always)]
    pub fn is_at(self, filter: Filter) -> bool {
        self.is_at_any([filter])
    }

    /// Whether it is one of these.
    #[inline(always)]
    pub fn is_at_any<const N: usize>(self, filters: [Filter; N]) -> bool {
        let set = filters.iter().fold(0u32, |set, &filter| set | 1 << filter as u32);
        uniform(set >> (self.0 % (1 << Self::DIGIT_BITS)) & 1 != 0)
    }

    /// The filters after the next.
    #[inline(always)]
    pub fn rest(self) -> Self {
        Self(self.0 >> Self::DIGIT_BITS)
    }

    /// Whether top-k is the first filter to look at the tokens, so that nothing behind it matters.
    #[inline(always)]
    pub fn starts_with_top_k(self) -> bool {
        self.is_at(Filter::TopK) | self.is_at(Filter::Temperature) & self.rest().is_at(Filter::TopK)
    }
}

/// The part of [`Settings`](super::Settings) that no shortcut reads. A value counts only if its
/// filter is in the order.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::NoUninit))]
#[repr(C)]
pub struct Filters {
    /// Those that have an effect.
    pub order: Order,
    /// Above 0, unless it is dynamic.
    pub temperature: f32,
    /// How far a dynamic temperature can move either way.
    pub dynatemp_range: f32,
    /// The power of the relative entropy that moves it.
    pub dynatemp_exponent: f32,
    /// From 1 to [`MAX_VOCAB`](crate::MAX_VOCAB).
    pub min_keep: u32,
    /// Above 0.
    pub min_p: f32,
    /// Above 0 and below 1.
    pub typical_p: f32,
    /// Above 0.
    pub top_n_sigma: f32,
    /// Above 0.
    pub epsilon: f32,
    /// Above 0.
    pub eta: f32,
    /// Above 0.
    pub xtc_probability: f32,
    /// At most a half.
    pub xtc_threshold: f32,
    /// In bits.
    pub mirostat_tau: f32,
    /// Mirostat's rate of learning.
    pub mirostat_eta: f32,
    /// How many tokens are [named](super::Slot::named_token) for their logprobs.
    pub named_tokens: u32,
}

impl Filters {
    /// No filter.
    pub const NONE: Self = Self {
        order: Order(0),
        temperature: 1.0,
        dynatemp_range: 0.0,
        dynatemp_exponent: 1.0,
        min_keep: 1,
        min_p: 0.0,
        typical_p: 1.0,
        top_n_sigma: 0.0,
        epsilon: 0.0,
        eta: 0.0,
        xtc_probability: 0.0,
        xtc_threshold: 0.0,
        mirostat_tau: 0.0,
        mirostat_eta: 0.0,
        named_tokens: 0,
    };
}

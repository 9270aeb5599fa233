//! The fixed-size part of a slot.

use super::Filters;
use crate::NONE;
use crate::mass::Weigher;

/// A switch in [`Settings::features`].
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Feature {
    /// Only rank 1 is kept.
    Greedy = 1,
    /// The slot holds a bias for every token.
    DenseBias = 1 << 1,
    /// Top-p changes with each token.
    TopPDecay = 1 << 2,
    /// Logprobs of the model's own row are reported.
    RawLogprobs = 1 << 3,
    /// Logprobs of the distribution drawn from are reported.
    ProcessedLogprobs = 1 << 4,
    /// The number of kept tokens is reported.
    KeptCount = 1 << 5,
    /// Top-p may be below 1.
    TopP = 1 << 6,
    /// Top-k keeps less than the whole row.
    TopK = 1 << 7,
    /// N-grams may not repeat.
    NgramBan = 1 << 8,
    /// Only the tokens of a list are allowed.
    AllowedIds = 1 << 9,
    /// Tokens that would continue an earlier run are penalised.
    Dry = 1 << 10,
    /// No shortcut knows all that the request asks for.
    NeedsPlan = 1 << 16,
    /// Top-p weighs its tokens at temperature 1.
    LateTemperature = 1 << 17,
    /// A filter of the plan may start from the mass of the whole row.
    WeighsRow = 1 << 18,
    /// Each draw moves Mirostat's `mu`.
    Mirostat = 1 << 19,
    /// XTC acts on some steps and not on others.
    Coin = 1 << 20,
}

/// Validated parameters, in the form that a step reads. Only the host writes them.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::NoUninit))]
#[repr(C)]
pub struct Settings {
    /// These come first, so that the rest of a header can be loaded in one piece without them.
    pub filters: Filters,
    /// The key of the noise.
    pub seed: u64,
    /// For shortcuts: `T * ln(min_p)` at the temperature that min-p sees, or -inf.
    pub min_p_gap: f64,
    /// A set of [`Feature`]s.
    pub features: u32,
    /// The temperature of a shortcut's race, and the one at which `scan` weighs the row.
    pub weigher: Weigher,
    /// [`NONE`] keeps all.
    pub top_k: u32,
    /// Before any decay.
    pub top_p: f32,
    /// The factor by which top-p falls after each token.
    pub top_p_decay: f32,
    /// The floor of that decay.
    pub top_p_min: f32,
    /// The token that restores top-p, or [`NONE`].
    pub top_p_reset_id: u32,
    /// Divides or multiplies a seen token's logit.
    pub repetition_penalty: f32,
    /// Subtracted for each counted occurrence.
    pub frequency_penalty: f32,
    /// Subtracted once from a counted token.
    pub presence_penalty: f32,
    /// How many of the latest tokens the penalties see. 0 if there are none.
    pub penalty_window: u32,
    /// Prompt tokens that are seen but not counted.
    pub prompt_ignore_length: u32,
    /// The length of n-grams that may not repeat, or 0.
    pub ngram_size: u32,
    /// The output length from which the end and stop ids are allowed.
    pub min_tokens: u32,
    /// How many of the most likely tokens to report with the logprobs.
    pub top_logprobs: u32,
    /// Makes the padding explicit, so that every byte sent to a device is initialised.
    pub reserved: u32,
}

impl Settings {
    /// Temperature 1 and nothing else.
    pub const PLAIN: Self = Self {
        filters: Filters::NONE,
        seed: 0,
        min_p_gap: f64::NEG_INFINITY,
        features: 0,
        weigher: Weigher::UNIT,
        top_k: NONE,
        top_p: 1.0,
        top_p_decay: 1.0,
        top_p_min: 0.0,
        top_p_reset_id: NONE,
        repetition_penalty: 1.0,
        frequency_penalty: 0.0,
        presence_penalty: 0.0,
        penalty_window: 0,
        prompt_ignore_length: 0,
        ngram_size: 0,
        min_tokens: 0,
        top_logprobs: 0,
        reserved: 0,
    };

    /// Whether a feature is on.
    #[inline(always)]
    pub fn has(&self, feature: Feature) -> bool {
        self.features & feature as u32 != 0
    }

    /// The temperature at which a shortcut's top-p weighs.
    #[inline(always)]
    pub fn top_p_weigher(&self) -> Weigher {
        if self.has(Feature::LateTemperature) {
            Weigher::UNIT
        } else {
            self.weigher
        }
    }

    /// Whether the tokens of the history get entries, as they do under a penalty.
    #[inline(always)]
    pub fn tracks_tokens(&self) -> bool {
        self.penalty_window != 0
    }
}

/// Where a sequence stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::NoUninit))]
#[repr(C)]
pub struct State {
    /// The id by which pairs name the slot, or [`NONE`] while it is free.
    pub id: u32,
    /// How many [`Entry`](super::Entry)s there are.
    pub entries: u32,
    /// 1 while the allowed-token mask applies.
    pub has_mask: u32,
    /// The index among a request's sequences.
    pub sequence: u32,
    /// The position that addresses the noise.
    pub step: u32,
    /// Tokens of prompt and output.
    pub len: u32,
    /// Tokens of prompt.
    pub prompt_len: u32,
    /// 1 from an update that could not be made until a step has reported it.
    pub has_refused: u32,
    /// Names the last `ngram_size - 1` tokens while their followers are banned, and is otherwise 0.
    pub context: u32,
    /// How many words of [`Layout::followers`](super::Layout::followers) are in use.
    pub follower_words: u32,
    /// How many tokens DRY is penalising.
    pub dry_tokens: u32,
    /// As [`Settings::reserved`].
    pub reserved: u32,
}

/// Parameters and counters.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::NoUninit))]
#[repr(C, align(16))]
pub struct Header {
    /// The parameters.
    pub settings: Settings,
    /// The counters.
    pub state: State,
}

impl Header {
    /// Tokens of output.
    #[inline(always)]
    pub fn output_len(&self) -> u32 {
        self.state.len - self.state.prompt_len
    }

    /// Whether the output is still shorter than `min_tokens`.
    #[inline(always)]
    pub fn is_short_of_min_tokens(&self) -> bool {
        self.output_len() < self.settings.min_tokens
    }
}

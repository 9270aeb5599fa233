//! Checked sampling parameters.

#[macro_use]
mod fields;

mod builder;
mod declare;
mod digest;
mod dry;
mod effect;
mod order;
mod range;
mod rules;
mod settings;
mod stage;
mod stored;

use std::fmt;
use std::sync::{Arc, OnceLock};

use sampler_kernels::NONE;
use sampler_kernels::slot::{Feature, Filter, Settings};
use serde::{Deserialize, Serialize, Serializer};

pub use declare::SamplingParamsBuilder;
use rules::Rules;
pub use stage::Stage;

use crate::{Error, Result};

/// Which distribution logprobs describe.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LogprobsMode {
    /// The model's own row at temperature 1, before any edit or filter.
    #[default]
    Raw,
    /// The distribution that the token is really drawn from.
    Processed,
}

/// How one sequence's tokens are chosen. The values have been checked, and a clone is cheap.
///
/// [`SamplingParamsBuilder`] describes the fields. The default is greedy.
///
/// ```
/// use sampler_host::SamplingParams;
///
/// let params = SamplingParams::builder().temperature(0.7).top_p(0.9).seed(42).build()?;
/// assert_eq!(params, serde_json::from_str(r#"{"temperature":0.7,"top_p":0.9,"seed":42}"#)?);
///
/// let refusal = SamplingParams::builder().top_p(1.5).build().unwrap_err();
/// assert_eq!(refusal.to_string(), "`top_p` must be from 0 to 1, not 1.5");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Deserialize)]
#[serde(try_from = "SamplingParamsBuilder")]
pub struct SamplingParams(Arc<Checked>);

struct Checked {
    fields: SamplingParamsBuilder,
    settings: Settings,
    rules: Rules,
    /// Only a shard asks for it.
    digest: OnceLock<u32>,
}

impl SamplingParams {
    /// Starts from the defaults.
    pub fn builder() -> SamplingParamsBuilder {
        SamplingParamsBuilder::default()
    }

    /// The values as they were given. Clone them to build a variation.
    pub fn fields(&self) -> &SamplingParamsBuilder {
        &self.0.fields
    }

    /// The seed in use, which is how to read back a random one.
    pub fn seed(&self) -> u64 {
        self.0.settings.seed
    }

    /// Whether the most likely token is always chosen: with no sampling field set, or with
    /// `temperature` 0, `top_k` 1, `top_p` 0 or `min_p` 1, unless typical-p or XTC comes before that
    /// stage or `min_keep` overrules it.
    pub fn is_greedy(&self) -> bool {
        self.0.settings.filters.order.is_at(Filter::First)
    }

    /// How many token ids `logit_bias`, `bad_token_ids`, `bad_token_sequences` and
    /// `logprob_token_ids` name, with the end and stop ids if `min_tokens` is set, and those of the
    /// breakers of several tokens if DRY is on. They count against [`Capacity`](crate::Capacity).
    pub fn rule_id_count(&self) -> usize {
        self.0.rules.ids
    }

    /// Checks that every token id, and the length of `embedding_bias`, fit a vocabulary.
    ///
    /// # Errors
    ///
    /// [`Error::TokenOutOfRange`] or [`Error::WrongLength`] names the first field that does not.
    pub fn check_vocab(&self, vocab: usize) -> Result<()> {
        self.fields().check_vocab(vocab)
    }

    /// How many tokens a draw reports beside its own.
    pub(crate) fn top_logprobs(&self) -> usize {
        self.0.settings.top_logprobs as usize + self.fields().logprob_token_ids.len()
    }

    /// Whether the same penalties and filters run, in the same order.
    pub(crate) fn has_order_of(&self, other: &Self) -> bool {
        let order = |settings: &Settings| (settings.tracks_tokens(), settings.filters.order);
        order(&self.0.settings) == order(&other.0.settings)
    }

    pub(crate) fn has_mirostat(&self) -> bool {
        self.0.settings.has(Feature::Mirostat)
    }

    pub(crate) fn settings(&self, vocab: usize) -> Settings {
        let mut settings = self.0.settings;
        if (settings.top_k as usize) < vocab {
            settings.features |= Feature::TopK as u32;
        } else {
            settings.top_k = NONE;
            // Only the shortcuts for top-k can weigh and race at different temperatures.
            if settings.has(Feature::LateTemperature) {
                settings.features |= Feature::NeedsPlan as u32;
            }
        }
        settings
    }

    pub(crate) fn digest(&self) -> u32 {
        *self.0.digest.get_or_init(|| digest::digest(self.fields()))
    }

    pub(crate) fn rules(&self) -> &Rules {
        &self.0.rules
    }

    /// Whether a slot's tables, built for these parameters, serve `other` as they are.
    pub(crate) fn has_tables_of(&self, other: &Self) -> bool {
        self.fields().has_tables_of(other.fields())
    }
}

impl TryFrom<SamplingParamsBuilder> for SamplingParams {
    type Error = Error;

    fn try_from(fields: SamplingParamsBuilder) -> Result<Self> {
        fields.check_ranges()?;
        order::check_edits_come_first(&fields)?;
        range::check_logprob_count(&fields)?;
        let (settings, rules) = (settings::settings(&fields), Rules::new(&fields)?);
        Ok(Self(Arc::new(Checked {
            fields,
            settings,
            rules,
            digest: OnceLock::new(),
        })))
    }
}

impl Default for SamplingParams {
    fn default() -> Self {
        Self::builder().build().expect("the defaults are in range")
    }
}

impl PartialEq for SamplingParams {
    fn eq(&self, other: &Self) -> bool {
        self.fields() == other.fields()
    }
}

impl fmt::Debug for SamplingParams {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_tuple("SamplingParams")
            .field(self.fields())
            .finish()
    }
}

impl Serialize for SamplingParams {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.fields().serialize(serializer)
    }
}

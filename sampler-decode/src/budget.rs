//! What one request may use.

use crate::{Error, GrammarLimits, Result};

/// What one request may use, so that it cannot hold up the others or exhaust the memory.
///
/// It counts work and bytes, never time, so a request fares the same on every machine. One that is
/// plainly over budget is refused when it is submitted. Any other is charged as it runs, and fails
/// alone once it passes a limit: a `max_tokens` that it never reaches costs nothing.
///
/// ```
/// use sampler_decode::Budget;
///
/// let for_evaluation = Budget::default().result_bytes(8 << 30);
/// # assert_eq!(for_evaluation.rows, 512);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Budget {
    /// The bytes of its tokens, logprobs, logits and additional outputs. The default is 1 GiB.
    pub result_bytes: usize,
    /// The bytes that its sequences take in the sampler and in lookahead: their histories, bans,
    /// biases and penalty counts. The default is 192 MiB.
    pub state_bytes: usize,
    /// Its rows of logits in one call of the model. The default is 512.
    ///
    /// Each sequence needs one. Guesses and the rows of a prompt are cut down to fit the rest, which
    /// changes no output. Lookahead and prompts also keep to four times this over a whole batch.
    pub rows: usize,
    /// The words of a prompt that is text, where each digit and punctuation mark counts as one.
    /// A tokenizer's time and memory follow these more than the bytes. The default is 300,000.
    pub prompt_words: usize,
    /// The bytes of all its `bad` words, each of which is tokenised four ways. The default is 64 KiB.
    pub bad_bytes: usize,
    /// The work on its grammar's masks in an average step, in the unit of
    /// [`GrammarLimits::mask_work`]. The default is 10 million.
    ///
    /// A request that does more is not failed. It sits out steps while the others go on.
    pub mask_work_per_step: u64,
    /// The work of compiling its grammar, and of making a mask.
    pub grammar: GrammarLimits,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            result_bytes: 1 << 30,
            state_bytes: 192 << 20,
            rows: 512,
            prompt_words: 300_000,
            bad_bytes: 64 << 10,
            mask_work_per_step: 10_000_000,
            grammar: GrammarLimits::default(),
        }
    }
}

macro_rules! setters {
    ($($name:ident: $type:ty),*) => {$(
        #[doc = concat!("Sets [the field](#structfield.", stringify!($name), ").")]
        #[must_use]
        pub fn $name(self, $name: $type) -> Self {
            Self { $name, ..self }
        }
    )*};
}

impl Budget {
    /// No budget: only the fixed [limits](crate::limits) hold. For requests that you trust.
    pub const UNLIMITED: Self = Self {
        result_bytes: usize::MAX,
        state_bytes: usize::MAX,
        rows: usize::MAX,
        prompt_words: usize::MAX,
        bad_bytes: usize::MAX,
        mask_work_per_step: u64::MAX,
        grammar: GrammarLimits::UNLIMITED,
    };

    setters!(
        result_bytes: usize, state_bytes: usize, rows: usize, prompt_words: usize,
        bad_bytes: usize, mask_work_per_step: u64, grammar: GrammarLimits
    );

    pub(crate) fn check_result_bytes(&self, needed: usize) -> Result<()> {
        check("result_bytes", needed, self.result_bytes)
    }

    pub(crate) fn check_state_bytes(&self, needed: usize) -> Result<()> {
        check("state_bytes", needed, self.state_bytes)
    }

    pub(crate) fn check_rows(&self, needed: usize) -> Result<()> {
        check("rows", needed, self.rows)
    }

    pub(crate) fn check_prompt_words(&self, needed: usize) -> Result<()> {
        check("prompt_words", needed, self.prompt_words)
    }

    pub(crate) fn check_bad_bytes(&self, needed: usize) -> Result<()> {
        check("bad_bytes", needed, self.bad_bytes)
    }

    /// For several masks that cannot be spread over steps, and so share the limit of one.
    pub(crate) fn check_mask_work(&self, needed: u64) -> Result<()> {
        let size = |work: u64| work.try_into().unwrap_or(usize::MAX);
        check(
            "grammar.mask_work",
            size(needed),
            size(self.grammar.mask_work),
        )
    }
}

fn check(limit: &'static str, needed: usize, allowed: usize) -> Result<()> {
    match needed <= allowed {
        true => Ok(()),
        false => Err(Error::OverBudget {
            limit,
            needed,
            allowed,
        }),
    }
}

//! A request's prompt, and what is reported about it.

use sampler_host::Logits;

use super::backend::Backend;
use super::plan::Plan;
use super::setup::Setup;
use crate::{Error, GenerationParams, ModelInfo, Result, Tensor, TokenLogprobs};

/// About what a Hugging Face tokenizer spends, in the unit of [`GrammarLimits`](crate::GrammarLimits).
const WORK_PER_WORD: u64 = 1200;
const WORK_PER_BYTE: u64 = 300;
/// Some 35,000 words of English, which leave a request's grammar all of its `compile_work`.
const FREE_WORK: u64 = 100_000_000;

/// What a request continues. Strings and lists of ids convert into it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Prompt {
    /// Text for the generator's tokenizer.
    Text(String),
    /// Token ids, to which nothing is added.
    Tokens(Vec<u32>),
}

macro_rules! prompts {
    ($($variant:ident: $type:ty,)*) => {$(
        impl From<$type> for Prompt {
            fn from(prompt: $type) -> Self {
                Self::$variant(prompt.to_owned())
            }
        }
    )*};
}

prompts! {
    Text: &str,
    Text: &String,
    Text: String,
    Tokens: &[u32],
    Tokens: &Vec<u32>,
    Tokens: Vec<u32>,
}

impl<const N: usize> From<[u32; N]> for Prompt {
    fn from(tokens: [u32; N]) -> Self {
        Self::Tokens(tokens.into())
    }
}

impl Prompt {
    /// Also gives the work of tokenising that counts against compiling a grammar.
    pub(super) fn into_ids(self, plan: &Plan, setup: &Setup) -> Result<(Vec<u32>, u64)> {
        let params = &plan.params;
        let (mut ids, work) = match self {
            Self::Text(text) => {
                let words = count_words(&text);
                plan.budget.check_prompt_words(words)?;
                let ids = setup.tokenizer.encode(&text, params.add_special_tokens)?;
                let work = words as u64 * WORK_PER_WORD + text.len() as u64 * WORK_PER_BYTE;
                (ids, work.saturating_sub(FREE_WORK))
            }
            Self::Tokens(ids) => (ids, 0),
        };
        let kept = params.truncate_prompt_tokens.unwrap_or(ids.len());
        ids.drain(..ids.len().saturating_sub(kept));
        ids.shrink_to_fit();
        // What an encoder reads takes no room from the output.
        let room = usize::from(!setup.info.has_encoder);
        check_ids(&ids, room, &setup.info).map_err(Error::Prompt)?;
        Ok((ids, work))
    }
}

/// About how many pieces the common tokenizers cut a text into before they look for tokens.
fn count_words(text: &str) -> usize {
    let (mut words, mut before) = (0, ['\0'; 2]);
    for next in text.chars() {
        let last = before[1];
        let continues = match next.is_alphabetic() {
            // A space belongs to the word after it. Some tokenizers also cut camelCase.
            true => {
                last == ' ' || last.is_alphabetic() && !(last.is_lowercase() && next.is_uppercase())
            }
            false => next.is_whitespace() && before == [next; 2],
        };
        words += usize::from(!continues);
        before = [last, next];
    }
    words
}

/// Says what is wrong with a prompt that has to leave `room` positions of the context free.
pub(super) fn check_ids(ids: &[u32], room: usize, info: &ModelInfo) -> Result<(), String> {
    let (len, vocab, context) = (ids.len(), info.vocab_size, info.context_length);
    if ids.is_empty() {
        Err("is empty".into())
    } else if len + room > context {
        let most = context.saturating_sub(room);
        Err(format!(
            "has {len} tokens, but the model's context of {context} has room for {most}"
        ))
    } else if let Some(id) = ids.iter().find(|&&id| id as usize >= vocab) {
        Err(format!("has id {id}, outside the vocabulary of {vocab}"))
    } else {
        Ok(())
    }
}

/// The parts of a request's output that come from its prompt.
pub(super) struct PromptReport {
    pub token_ids: Vec<u32>,
    pub logprobs: Option<Vec<TokenLogprobs>>,
    pub logits: Option<Tensor>,
    pub encoder_output: Option<Tensor>,
}

impl PromptReport {
    pub fn new(token_ids: Vec<u32>, params: &GenerationParams) -> Self {
        Self {
            token_ids,
            logprobs: params.prompt_logprobs.map(|_| Vec::new()),
            logits: params.return_context_logits.then(Tensor::no_rows),
            encoder_output: None,
        }
    }

    pub fn needs_every_row(&self) -> bool {
        self.logprobs.is_some() || self.logits.is_some()
    }

    /// Takes in the rows that follow the prompt's tokens from `position` on.
    pub fn read(
        &mut self,
        rows: Logits,
        position: usize,
        plan: &Plan,
        backend: &mut Backend,
    ) -> Result<()> {
        if let (Some(logprobs), Some(top)) = (&mut self.logprobs, plan.params.prompt_logprobs) {
            let next = &plan.prompt[position + 1..];
            let next = &next[..rows.rows().min(next.len())];
            for score in backend.score(rows, 0, next, top as usize)? {
                logprobs.push(score?);
            }
        }
        if let Some(logits) = &mut self.logits {
            (logits.values).reserve_exact((plan.prompt.len() - position) * plan.vocab);
            for row in 0..rows.rows() {
                logits.push_row(&rows.row_to_vec(row)?);
            }
        }
        Ok(())
    }
}

//! The parameters and the history of a single draw.

use sampler_decode::GenerationParams;
use sampler_host::{SamplingParams, Sequence};

use super::ParamsArgs;
use crate::failure::Failure;

/// All that decides a draw, other than the logits.
#[derive(Debug, clap::Args)]
pub struct DrawArgs {
    #[command(flatten)]
    params: ParamsArgs,
    /// The prompt, which penalties and bans look back on
    #[arg(long, value_name = "ID,ID,..", value_parser = token_ids, allow_negative_numbers = true)]
    prompt_ids: Option<TokenIds>,
    /// The tokens generated so far
    #[arg(long, value_name = "ID,ID,..", value_parser = token_ids, allow_negative_numbers = true)]
    output_ids: Option<TokenIds>,
}

/// Named, because clap takes a field of type `Vec` for a flag that is repeated.
type TokenIds = Vec<u32>;

impl DrawArgs {
    /// The parameters, which can be checked before the logits are read.
    pub fn params(&self) -> Result<SamplingParams, Failure> {
        let document = self.params.document()?;
        let named = Vec::from_iter(document.keys().cloned());
        let mut params = GenerationParams::default();
        self.params.apply(document, &mut params)?;

        // Nearly every generation_config.json says how a generation ends, under transformers' names
        // and with ids of its own vocabulary. That is no reason to refuse it.
        let is_named = |field: &str| named.iter().any(|name| name == field);
        if params.min_tokens.is_none() && is_named("eos_token_id") {
            (params.end_id, params.more_end_ids) = (None, Vec::new());
        }
        let is_idle =
            |field: &&str| is_named(field) || !["max_tokens", "pad_id", "stop"].contains(field);
        match params.loop_fields().into_iter().find(is_idle) {
            None => params.sampling_params().map_err(Failure::usage),
            Some(name @ ("n" | "best_of")) => Err(Failure::usage(format_args!(
                "`{name}` means nothing for one draw; for several, use --draws"
            ))),
            Some(name) => Err(Failure::usage(format_args!(
                "`{name}` means nothing for one draw; it is for `sampler generate`"
            ))),
        }
    }

    /// The history under `params`, with both checked against a vocabulary of `vocab` tokens.
    pub fn sequence(&self, params: SamplingParams, vocab: usize) -> Result<Sequence, Failure> {
        params.check_vocab(vocab).map_err(Failure::usage)?;
        let checked = |flag, ids: &Option<TokenIds>| {
            let ids = ids.clone().unwrap_or_default();
            match ids.iter().find(|&&id| id as usize >= vocab) {
                None => Ok(ids),
                Some(id) => Err(Failure::usage(format_args!(
                    "{flag} has token id {id}, but the vocabulary has {vocab} tokens"
                ))),
            }
        };
        Ok(Sequence::new(params)
            .with_prompt(checked("--prompt-ids", &self.prompt_ids)?)
            .with_output(checked("--output-ids", &self.output_ids)?))
    }
}

/// Reads `1,2,3`, or a list as Python and JSON print it.
fn token_ids(text: &str) -> Result<TokenIds, String> {
    let text = text.trim();
    let bare = text
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    bare.unwrap_or(text)
        .split(|c: char| c == ',' || c.is_whitespace())
        .filter(|word| !word.is_empty())
        .map(|word| {
            word.parse()
                .map_err(|_| format!("{word:?} is not a token id"))
        })
        .collect()
}

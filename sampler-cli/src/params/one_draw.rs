//! The parameters and the history of a single draw.

use sampler_decode::GenerationParams;
use sampler_host::{SamplingParams, Sequence};

use super::ParamsArgs;
use super::flags::{TokenIds, token_ids};
use crate::failure::Failure;
use crate::output;

/// All that decides a draw, other than the logits.
#[derive(Debug, clap::Args)]
pub struct DrawArgs {
    #[command(flatten)]
    params: ParamsArgs,
    /// The prompt, which penalties and bans look back on
    #[arg(long, value_name = "ID,ID,..", value_parser = token_ids, allow_negative_numbers = true)]
    #[arg(help_heading = "Parameters")]
    prompt_ids: Option<TokenIds>,
    /// The tokens generated so far
    #[arg(long, value_name = "ID,ID,..", value_parser = token_ids, allow_negative_numbers = true)]
    #[arg(help_heading = "Parameters")]
    output_ids: Option<TokenIds>,
}

/// Nearly every generation_config.json says how a generation ends, under transformers' names.
const OF_A_CONFIG: &[&str] = &["max_tokens", "pad_id", "stop"];

/// A request body also says how its text is read and written.
const OF_A_BODY: &[&str] = &[
    "add_special_tokens",
    "include_stop_str_in_output",
    "reasoning_end_str",
    "reasoning_start_str",
    "return_cumulative_logprob",
    "skip_special_tokens",
    "spaces_between_special_tokens",
];

impl DrawArgs {
    /// The parameters, which can be checked before the logits are read.
    pub fn params(&self) -> Result<SamplingParams, Failure> {
        let given = self
            .params
            .read(GenerationParams::default(), |reader| reader)?;
        let (mut params, is_body) = (given.params, given.rest.is_some());
        let is_named = |field: &str| given.keys.iter().any(|key| key == field);

        // A config's end ids are those of its own vocabulary. That is no reason to refuse it.
        if params.min_tokens.is_none() && (is_body || is_named("eos_token_id")) {
            (params.end_id, params.more_end_ids) = (None, Vec::new());
        }
        let has_dry = params.dry_multiplier.is_some_and(|factor| factor > 0.0);
        if is_body && has_dry && params.dry_sequence_breakers.is_none() {
            output::note("DRY has no sequence breakers here, since those need a tokenizer");
        }
        (params.dry_sequence_breakers).take_if(|texts| texts.is_empty() || !has_dry);
        let is_idle = |field: &&str| match is_body {
            true => !OF_A_CONFIG.contains(field) && !OF_A_BODY.contains(field),
            false => is_named(field) || !OF_A_CONFIG.contains(field),
        };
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

//! Parameters from `--params` and from flags.

mod document;
mod one_draw;

use sampler_decode::GenerationParams;
use serde_json::{Map, Value, json};

pub use self::one_draw::DrawArgs;
use crate::failure::Failure;
use crate::output;

/// Parameters by name, before they are checked.
type Fields = Map<String, Value>;

/// `--params`, and the flags that set its common fields.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Parameters")]
pub struct ParamsArgs {
    /// A JSON object of parameters, or @FILE, which may be a generation_config.json. Flags override it
    #[arg(long, value_name = "JSON|@FILE")]
    params: Option<String>,
    /// Divide the logits by this. With no temperature or filter, the likeliest token is picked
    #[arg(long, value_name = "T", value_parser = finite, allow_negative_numbers = true)]
    temperature: Option<f64>,
    /// Keep the K likeliest tokens. 0 and -1 keep all
    #[arg(long, value_name = "K", allow_negative_numbers = true)]
    top_k: Option<i64>,
    /// Keep the fewest likeliest tokens whose probabilities add up to P
    #[arg(long, value_name = "P", value_parser = finite, allow_negative_numbers = true)]
    top_p: Option<f64>,
    /// Keep the tokens that are at least P times as likely as the likeliest
    #[arg(long, value_name = "P", value_parser = finite, allow_negative_numbers = true)]
    min_p: Option<f64>,
    /// Fix the noise [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    seed: Option<u64>,
    /// Divide the positive logit of a token already seen by this, and multiply any other
    #[arg(long, value_name = "X", value_parser = finite, allow_negative_numbers = true)]
    repetition_penalty: Option<f64>,
    /// Subtract this from the logit of a token already seen
    #[arg(long, value_name = "X", value_parser = finite, allow_negative_numbers = true)]
    presence_penalty: Option<f64>,
    /// Subtract this from a token's logit for each time it was seen
    #[arg(long, value_name = "X", value_parser = finite, allow_negative_numbers = true)]
    frequency_penalty: Option<f64>,
    /// Report the logprobs of the drawn token and of the N likeliest
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    logprobs: Option<u32>,
    /// Take logprobs from the model's own row, or from the distribution that is drawn from [default: raw]
    #[arg(long, value_name = "MODE", value_parser = ["raw", "processed"])]
    logprobs_mode: Option<String>,
}

impl ParamsArgs {
    /// Sets the fields that were given. Their values are still to be checked.
    #[cfg(feature = "model")]
    pub fn apply_to(&self, params: &mut GenerationParams) -> Result<(), Failure> {
        self.apply(self.document()?, params)
    }

    fn document(&self) -> Result<Fields, Failure> {
        let fields = self.params.as_deref().map(document::read).transpose();
        Ok(fields.map_err(Failure::Usage)?.unwrap_or_default())
    }

    /// Lays `document` over `params`, and then the flags. A flag that was not given is `null`,
    /// which changes nothing.
    fn apply(&self, document: Fields, params: &mut GenerationParams) -> Result<(), Failure> {
        let flags = json!({
            "temperature": self.temperature,
            "top_k": self.top_k,
            "top_p": self.top_p,
            "min_p": self.min_p,
            "seed": self.seed,
            "repetition_penalty": self.repetition_penalty,
            "presence_penalty": self.presence_penalty,
            "frequency_penalty": self.frequency_penalty,
            "logprobs": self.logprobs,
            "logprobs_mode": self.logprobs_mode,
        });
        let document = Value::from(document);
        let unused = GenerationParams::unused_keys(&document);
        [document, flags]
            .into_iter()
            .try_for_each(|layer| params.update(layer))
            .map_err(Failure::usage)?;
        if !unused.is_empty() {
            output::note(format_args!(
                "these keys are no parameters, and were passed over: {unused:?}"
            ));
        }
        Ok(())
    }
}

/// JSON has no NaN or infinity, so such a flag would pass for one that was not given.
fn finite(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or("it must be a finite number")
}

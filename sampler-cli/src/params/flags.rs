//! The fields that are also flags. They serialise to the JSON of those fields.

use serde::Serialize;

/// Named, because clap takes a field of type `Vec` for a flag that is repeated.
pub type TokenIds = Vec<u32>;

/// Each line gives a field, its type, what `--help` calls its value, and how that is parsed.
macro_rules! flags {
    ($(#[$meta:meta])* $flags:ident {
        $($(#[$doc:meta])* $name:ident: $type:ty = $value:literal $(by $parser:expr)?,)*
    }) => {
        #[derive(Debug, clap::Args, Serialize)]
        $(#[$meta])*
        pub struct $flags {
            $(
                $(#[$doc])*
                #[arg(long, value_name = $value, allow_negative_numbers = true $(, value_parser = $parser)?)]
                pub $name: Option<$type>,
            )*
        }
    };
}

flags! {
    #[command(next_help_heading = "Parameters")]
    UsualFlags {
        /// Divide the logits by this. With no temperature or filter, the likeliest token is picked
        temperature: f64 = "T" by finite,
        /// Keep the K likeliest tokens. 0 and -1 keep all
        top_k: i64 = "K",
        /// Keep the fewest likeliest tokens whose probabilities add up to P
        top_p: f64 = "P" by finite,
        /// Keep the tokens that are at least P times as likely as the likeliest
        min_p: f64 = "P" by finite,
        /// Fix the noise [default: 0, or random with --dialect]
        seed: u64 = "N",
        /// Divide the positive logit of a token already seen by this, and multiply any other
        repetition_penalty: f64 = "X" by finite,
        /// Subtract this from the logit of a token already seen
        presence_penalty: f64 = "X" by finite,
        /// Subtract this from a token's logit for each time it was seen
        frequency_penalty: f64 = "X" by finite,
        /// Draw only from these tokens
        allowed_token_ids: TokenIds = "ID,ID,.." by token_ids,
        /// Report the logprobs of the drawn token and of the N likeliest
        logprobs: u32 = "N",
        /// Report the logprobs of these tokens
        logprob_token_ids: TokenIds = "ID,ID,.." by token_ids,
        /// Take logprobs from the model's own row, or from the distribution that is drawn from [default: raw]
        logprobs_mode: String = "MODE" by ["raw", "processed"],
    }
}

flags! {
    #[command(next_help_heading = "Further samplers (docs/parameters.md)")]
    FurtherFlags {
        /// Run the filters in llama.cpp's order, before the temperature
        #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        temperature_last: bool = "BOOL",
        /// Run only these stages, in this order, such as top_k,min_p,temperature
        samplers: Names = "NAME,NAME,.." by names,
        /// Let no filter but top-k and top-n-sigma leave fewer tokens than this
        min_keep: u32 = "N",
        /// Keep the tokens whose surprise is nearest the entropy, until their probabilities add up to P
        typical_p: f64 = "P" by finite,
        /// Keep the logits within N standard deviations of the largest
        top_n_sigma: f64 = "N" by finite,
        /// Keep the tokens with a probability of at least P
        epsilon_cutoff: f64 = "P" by finite,
        /// The same, with a threshold that falls as the entropy rises
        eta_cutoff: f64 = "P" by finite,
        /// This often, drop all but the last of the tokens that reach --xtc-threshold
        xtc_probability: f64 = "P" by finite,
        /// The probability from which XTC drops a token [default: 0.1]
        xtc_threshold: f64 = "P" by finite,
        /// Let the temperature vary by this much either way, rising with the entropy
        dynatemp_range: f64 = "X" by finite,
        /// The power of the relative entropy that it follows [default: 1]
        dynatemp_exponent: f64 = "X" by finite,
        /// 2 puts Mirostat 2 in place of the penalties, DRY and the filters
        mirostat: u32 = "VERSION",
        /// The surprise at which Mirostat aims [default: 5]
        mirostat_tau: f64 = "BITS" by finite,
        /// How quickly Mirostat corrects itself [default: 0.1]
        mirostat_eta: f64 = "X" by finite,
        /// DRY: subtract this from the logit of a token that would extend a repetition
        dry_multiplier: f64 = "X" by finite,
        /// Multiply that by this for each further token of the repetition [default: 1.75]
        dry_base: f64 = "X" by finite,
        /// The length from which a repetition counts [default: 2]
        dry_allowed_length: u32 = "N",
        /// How many of the latest tokens DRY looks at. -1 is all [default: 64]
        dry_penalty_last_n: i64 = "N",
    }
}

type Names = Vec<String>;

/// llama.cpp's own flag has semicolons.
fn names(text: &str) -> Result<Names, std::convert::Infallible> {
    let names = text.split([',', ';']).map(str::trim);
    Ok(Vec::from_iter(
        names.filter(|name| !name.is_empty()).map(str::to_owned),
    ))
}

/// JSON has no NaN or infinity, so such a flag would pass for one that was not given.
fn finite(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or("it must be a finite number")
}

/// Reads `1,2,3`, or a list as Python and JSON print it.
pub fn token_ids(text: &str) -> Result<TokenIds, String> {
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

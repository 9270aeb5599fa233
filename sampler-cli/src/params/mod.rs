//! Parameters from `--params` and from flags.

mod document;
mod flags;
mod one_draw;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use sampler_decode::{BodyReader, Dialect, GenerationParams};
use serde_json::{Map, Value, json};

use self::flags::{FurtherFlags, UsualFlags};
pub use self::one_draw::DrawArgs;
use crate::failure::Failure;
use crate::output;

/// Parameters by name, before they are checked.
pub type Fields = Map<String, Value>;

/// `--params`, and the flags that set its fields.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Parameters")]
pub struct ParamsArgs {
    /// A JSON object of parameters, or @FILE, which may be a generation_config.json. Flags override it
    #[arg(long, value_name = "JSON|@FILE")]
    params: Option<String>,
    /// Read --params as this server reads a request body, with its defaults (docs/dialects.md)
    #[arg(long, value_name = "SERVER", value_parser = dialects())]
    pub dialect: Option<Dialect>,
    /// Parameters or a generation_config.json that lie over that server's defaults, and under the body
    #[arg(long, value_name = "JSON|@FILE", requires = "dialect")]
    model_defaults: Option<String>,
    #[command(flatten)]
    usual: UsualFlags,
    #[command(flatten)]
    further: FurtherFlags,
}

/// What the user has given.
pub struct Given {
    /// Their values are still to be checked.
    pub params: GenerationParams,
    /// The keys of `--params`.
    pub keys: Vec<String>,
    /// If that is a request body, its keys of the prompt and the transport.
    pub rest: Option<Fields>,
}

impl ParamsArgs {
    /// Lays `--params` over `defaults`, or has a reader that `tell` has set up read it as a body. The
    /// flags come last.
    pub fn read(
        &self,
        defaults: GenerationParams,
        tell: impl FnOnce(BodyReader) -> BodyReader,
    ) -> Result<Given, Failure> {
        let document = read_document("--params", self.params.as_deref())?;
        let keys = Vec::from_iter(document.keys().cloned());
        let (mut params, rest, has_random_seed) = match self.dialect {
            None => (lay_over(defaults, document.into())?, None, false),
            Some(dialect) => {
                let model = read_document("--model-defaults", self.model_defaults.as_deref())?;
                let reader = BodyReader::new(dialect).model_defaults(model.into())?;
                let body = tell(reader).read(document.into())?;
                if !body.ignored.is_empty() {
                    let keys = key_names(&body.ignored);
                    output::note(format_args!("{dialect} would ignore these too: {keys:?}"));
                }
                (body.params, Some(body.rest), body.has_random_seed)
            }
        };
        // A flag that was not given is `null`, which changes nothing.
        for flags in [json!(self.usual), json!(self.further)] {
            params.update(flags).map_err(Failure::usage)?;
        }
        if has_random_seed
            && self.usual.seed.is_none()
            && let Ok(step) = params.sampling_params()
            && !step.is_greedy()
        {
            let seed = step.seed();
            output::note(format_args!("the seed is random; --seed {seed} repeats it"));
        }
        Ok(Given { params, keys, rest })
    }
}

/// The keys of a body, where those that may be ignored in part stand for their parts.
pub fn key_names(fields: &Fields) -> Vec<String> {
    let names = |(key, value): (&String, &Value)| {
        let parts: Vec<&str> = match (key.as_str(), value) {
            ("options" | "structured_outputs", Value::Object(options)) => {
                options.keys().map(String::as_str).collect()
            }
            ("samplers", Value::Array(names)) => names.iter().filter_map(Value::as_str).collect(),
            _ => return vec![key.clone()],
        };
        parts.iter().map(|part| format!("{key}.{part}")).collect()
    };
    fields.iter().flat_map(names).collect()
}

fn dialects() -> impl TypedValueParser<Value = Dialect> {
    let names = Dialect::ALL.iter().map(|dialect| dialect.name());
    PossibleValuesParser::new(names).try_map(|name| name.parse::<Dialect>())
}

fn read_document(flag: &str, argument: Option<&str>) -> Result<Fields, Failure> {
    let fields = argument.map(|argument| document::read(flag, argument));
    Ok(fields
        .transpose()
        .map_err(Failure::Usage)?
        .unwrap_or_default())
}

fn lay_over(mut params: GenerationParams, document: Value) -> Result<GenerationParams, Failure> {
    let unused = GenerationParams::unused_keys(&document);
    params.update(document).map_err(Failure::usage)?;
    if !unused.is_empty() {
        output::note(format_args!(
            "these keys are no parameters, and were passed over: {unused:?}"
        ));
    }
    Ok(params)
}

//! `sampler generate`: runs the decoding loop on a real model.

mod body;
mod guide;
mod notes;
mod printer;
mod prompt;

use anyhow::{Context, Result};
use sampler_decode::{
    BodyReader, Budget, DraftRule, GenerationParams, Generator, Model, Tokenizer,
};
use sampler_host::limits::MAX_DRAFT_LEN;

use self::guide::GuideArgs;
use self::printer::Printer;
use self::prompt::{PromptArgs, Source};
use crate::device::Device;
use crate::failure::Failure;
use crate::model::{Config, Llama, ModelFiles, chat};
use crate::output;
use crate::params::ParamsArgs;

/// The arguments of `sampler generate`.
#[derive(Debug, clap::Args)]
pub struct GenerateArgs {
    /// A Llama-family model: a folder, or its name on the Hugging Face hub
    #[arg(
        long,
        value_name = "ID|DIR",
        default_value = "HuggingFaceTB/SmolLM2-135M-Instruct"
    )]
    model: String,
    #[command(flatten)]
    prompt: PromptArgs,
    /// Put the prompt in the model's chat template, as the user's message
    #[arg(long)]
    chat: bool,
    /// The system message of --chat
    #[arg(
        long,
        value_name = "TEXT",
        requires = "chat",
        allow_hyphen_values = true
    )]
    system: Option<String>,
    /// Where tokens are drawn. The model itself runs on the CPU
    #[arg(long, value_enum, default_value_t)]
    device: Device,
    /// Print the whole result as a line of JSON
    #[arg(long)]
    json: bool,
    /// Print the speed on standard error
    #[arg(long)]
    speed: bool,
    /// Lift the budget of work and memory that a request has
    #[arg(long)]
    no_budget: bool,
    /// Allow the model's columns that lie past the tokenizer's last token. They have no text
    #[arg(long)]
    draw_padding: bool,
    #[command(flatten)]
    params: ParamsArgs,
    /// Generate at most this many tokens [default: 32]
    #[arg(long, value_name = "N", help_heading = "Parameters")]
    max_tokens: Option<usize>,
    /// End at this string. May be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    #[arg(help_heading = "Parameters")]
    stop: Vec<String>,
    /// Close the model's reasoning after this many tokens
    #[arg(long, value_name = "N", help_heading = "Parameters")]
    reasoning_budget_tokens: Option<usize>,
    /// The texts that the model writes around a call of one of a body's `tools`
    #[arg(long, num_args = 2, value_names = ["OPEN", "CLOSE"], action = clap::ArgAction::Set)]
    #[arg(requires = "dialect", help_heading = "Parameters")]
    tool_call_markers: Vec<String>,
    /// DRY sees no repetition across this text. May be repeated [default: a line break, `:`, `"` and `*`]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    dry_sequence_breaker: Vec<String>,
    #[command(flatten)]
    guide: GuideArgs,
    #[command(flatten)]
    draft: DraftArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Speculation")]
struct DraftArgs {
    /// A smaller model with the same vocabulary, which proposes tokens for the model to check
    #[arg(long, value_name = "ID|DIR")]
    draft_model: Option<String>,
    /// How many tokens it proposes at a time
    #[arg(long, value_name = "N", default_value_t = 4, requires = "draft_model")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=MAX_DRAFT_LEN as i64))]
    draft_tokens: u16,
    /// Check them by rejection sampling, which keeps the distribution but not the seed's own text
    #[arg(long, requires = "draft_model")]
    draft_rejection: bool,
}

pub fn run(args: &GenerateArgs) -> Result<(), Failure> {
    let backend = args.device.backend()?;
    // A request body may need the tokenizer. Other parameters are checked before any download.
    let is_body = args.params.dialect.is_some();
    let request = (!is_body).then(|| args.request(None)).transpose()?;

    // All that is small is read first, so that a mistake costs no download of weights.
    let model = Described::open(&args.model)?;
    let draft = args
        .draft
        .draft_model
        .as_deref()
        .map(Described::open)
        .transpose()?;
    let tokenizer =
        model.with_files(|files| Ok(Tokenizer::from_file(files.require("tokenizer.json")?)?))?;
    let (params, source) = request.map_or_else(|| args.request(Some(&tokenizer)), Ok)?;
    let prompt = model.with_files(|files| source.into_prompt(files))?;

    let model = model.load()?;
    let context = model.info().context_length;
    let mut builder = Generator::builder(model, tokenizer)
        .backend(backend)
        .draws_padding(args.draw_padding);
    if args.no_budget {
        builder = builder.budget(Budget::UNLIMITED);
    }
    if let Some(draft) = draft {
        let rule = match args.draft.draft_rejection {
            true => DraftRule::Rejection,
            false => DraftRule::Match,
        };
        builder = builder
            .draft_model(draft.load()?, args.draft.draft_tokens.into())
            .draft_rule(rule);
    }
    let mut generator = builder.build()?;

    let result = if args.json {
        let result = generator.generate(prompt, &params)?;
        output::print_json(&result)?;
        result
    } else {
        let mut printer = Printer::new(&params);
        let result = generator.stream(prompt, &params, |delta| printer.delta(delta));
        printer.finish(result)?
    };
    result.unenforced.iter().for_each(output::note);
    notes::limits(&result, &params, context);
    if args.speed || !args.json {
        notes::speed(&result);
    }
    Ok(())
}

impl GenerateArgs {
    fn request(
        &self,
        tokenizer: Option<&Tokenizer>,
    ) -> Result<(GenerationParams, Source), Failure> {
        // A chat template writes the start token itself.
        let defaults = GenerationParams::default().add_special_tokens(!self.chat);
        let given = (self.params).read(defaults, |reader| self.tell(reader, tokenizer))?;
        let mut params = self.with_flags(given.params)?;
        let (Some(dialect), Some(mut rest)) = (self.params.dialect, given.rest) else {
            return Ok((params, self.source(self.prompt.read()?)));
        };
        let source = match body::take_prompt(&mut rest, dialect)? {
            Some(Source::Text(text)) if !self.prompt.is_given() => self.source(text),
            Some(source) if !self.prompt.is_given() && self.system.is_none() => source,
            Some(_) if !self.prompt.is_given() => {
                return Err(Failure::usage("--system needs a prompt that is plain text"));
            }
            _ => self.source(self.prompt.read()?),
        };
        body::pass_over(rest)?;
        if !given.keys.iter().any(|key| key == "add_special_tokens") {
            params.add_special_tokens = !matches!(source, Source::Chat { .. });
        }
        Ok((params, source))
    }

    fn source(&self, text: String) -> Source {
        match self.chat {
            true => Source::chat(chat::conversation(self.system.as_deref(), &text)),
            false => Source::Text(text),
        }
    }

    /// Tells a reader of request bodies about the model.
    fn tell(&self, mut reader: BodyReader, tokenizer: Option<&Tokenizer>) -> BodyReader {
        if let Some(tokenizer) = tokenizer {
            reader = reader.tokenizer(tokenizer.clone());
        }
        match &self.tool_call_markers[..] {
            [open, close] => reader.tool_call_markers(open, close),
            _ => reader,
        }
    }

    /// Sets the fields whose flags only this command has, and checks the whole.
    fn with_flags(&self, mut params: GenerationParams) -> Result<GenerationParams, Failure> {
        params.max_tokens = self.max_tokens.unwrap_or(params.max_tokens);
        if !self.stop.is_empty() {
            params.stop.clone_from(&self.stop);
        }
        if !self.dry_sequence_breaker.is_empty() {
            params.dry_sequence_breakers = Some(self.dry_sequence_breaker.clone());
        }
        let budget = self.reasoning_budget_tokens;
        params.reasoning_budget_tokens = budget.or(params.reasoning_budget_tokens);
        if let Some(guide) = self.guide.read().map_err(Failure::Usage)? {
            params.guided_decoding = Some(guide);
        }
        params.return_perf_metrics |= self.speed;
        params.check()?;
        let undrafted = [
            ("use_beam_search", params.use_beam_search),
            ("lookahead_config", params.lookahead_config.is_some()),
        ];
        match undrafted
            .iter()
            .find(|(_, is_set)| *is_set && self.draft.draft_model.is_some())
        {
            Some((field, _)) => Err(Failure::usage(format_args!(
                "--draft-model cannot be combined with `{field}`"
            ))),
            None => Ok(params),
        }
    }
}

/// A model that is known to be supported, before its weights are fetched.
struct Described<'a> {
    name: &'a str,
    files: ModelFiles,
    config: Config,
}

impl<'a> Described<'a> {
    fn open(name: &'a str) -> Result<Self> {
        let files =
            ModelFiles::open(name).with_context(|| format!("cannot use the model {name}"))?;
        let config = Config::read(&files).with_context(|| unusable(name, &files))?;
        Ok(Self {
            name,
            files,
            config,
        })
    }

    fn with_files<T>(&self, read: impl FnOnce(&ModelFiles) -> Result<T>) -> Result<T> {
        read(&self.files).with_context(|| unusable(self.name, &self.files))
    }

    fn load(self) -> Result<Llama> {
        Llama::load(&self.files, self.config).with_context(|| unusable(self.name, &self.files))
    }
}

fn unusable(name: &str, files: &ModelFiles) -> String {
    match files.is_offline() {
        true => format!("cannot use what is cached of the model {name} (HF_HUB_OFFLINE is set)"),
        false => format!("cannot use the model {name}"),
    }
}

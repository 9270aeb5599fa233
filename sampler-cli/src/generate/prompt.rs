//! The prompt, from a flag, a file or standard input.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::Context;
use sampler_decode::Prompt;

use crate::failure::Failure;
use crate::model::ModelFiles;
use crate::model::chat::{self, Conversation};
use crate::text_file;

/// A prompt before the model's chat template has been applied.
#[derive(Debug, PartialEq)]
pub enum Source {
    Text(String),
    Tokens(Vec<u32>),
    Chat {
        conversation: Conversation,
        /// What the model's answer begins with.
        begun: String,
    },
}

impl Source {
    pub fn chat(conversation: Conversation) -> Self {
        let begun = String::new();
        Self::Chat {
            conversation,
            begun,
        }
    }

    pub fn into_prompt(self, files: &ModelFiles) -> anyhow::Result<Prompt> {
        Ok(match self {
            Self::Text(text) => text.into(),
            Self::Tokens(ids) => ids.into(),
            Self::Chat {
                conversation,
                begun,
            } => (chat::apply(files, conversation)? + &begun).into(),
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct PromptArgs {
    /// The text to continue, or with --chat to answer [default: a body's own, or standard input]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Read the prompt from this file, without its last line end; `-` is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "prompt")]
    prompt_file: Option<PathBuf>,
}

impl PromptArgs {
    pub fn is_given(&self) -> bool {
        self.prompt.is_some() || self.prompt_file.is_some()
    }

    pub fn read(&self) -> Result<String, Failure> {
        let missing = "give --prompt TEXT or --prompt-file FILE, or pipe the prompt in";
        let prompt = match (&self.prompt, &self.prompt_file) {
            (Some(text), _) => text.clone(),
            (None, Some(path)) => read_file(path)?,
            (None, None) if io::stdin().is_terminal() => return Err(Failure::usage(missing)),
            (None, None) => read_file(Path::new("-"))?,
        };
        // A chat template would hide this from the decoding loop.
        match prompt.is_empty() {
            true => Err(Failure::usage(format_args!(
                "the prompt is empty; {missing}"
            ))),
            false => Ok(prompt),
        }
    }
}

fn read_file(path: &Path) -> Result<String, Failure> {
    let (bytes, name) = match path.to_str() {
        Some("-") => (
            text_file::bytes_of_stream(io::stdin()),
            "standard input".to_owned(),
        ),
        _ => (text_file::bytes(path), path.display().to_string()),
    };
    let text = bytes
        .and_then(|bytes| Ok(text_file::decode(&bytes)?.into_owned()))
        .with_context(|| format!("cannot read the prompt in {name}"))
        .map_err(Failure::Usage)?;
    // Editors and `echo` add it unasked, and it would change what the model continues.
    let line_end = text.strip_suffix("\r\n").or(text.strip_suffix('\n'));
    Ok(line_end.unwrap_or(&text).to_owned())
}

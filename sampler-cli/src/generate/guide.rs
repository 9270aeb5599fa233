//! A JSON schema or a grammar, from a file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sampler_decode::{GuidedDecoding, JsonSchema};

use crate::text_file;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Guided decoding (docs/grammars.md)")]
pub struct GuideArgs {
    /// Write JSON that fits the JSON schema in this file
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// Refuse a --schema that has a keyword which cannot be enforced
    #[arg(long, requires = "schema")]
    strict: bool,
    /// The longest run of whitespace between tokens of the JSON, or -1 for no bound [default: 40]
    #[arg(
        long,
        value_name = "N",
        requires = "schema",
        allow_negative_numbers = true
    )]
    #[arg(value_parser = clap::value_parser!(i64).range(-1..=i64::from(u32::MAX)))]
    max_whitespace: Option<i64>,
    /// Write text that fits the GBNF or Lark grammar in this file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["schema", "strict", "max_whitespace"])]
    grammar: Option<PathBuf>,
}

impl GuideArgs {
    /// The guide that the flags name, if any.
    pub fn read(&self) -> Result<Option<GuidedDecoding>> {
        let unreadable =
            |kind, path: &Path| format!("cannot read the {kind} in {}", path.display());
        Ok(match (&self.schema, &self.grammar) {
            (Some(path), _) => Some(
                self.read_schema(path)
                    .with_context(|| unreadable("schema", path))?,
            ),
            (_, Some(path)) => {
                let source = text_file::text(path).with_context(|| unreadable("grammar", path))?;
                Some(GuidedDecoding::Grammar(source))
            }
            (None, None) => None,
        })
    }

    fn read_schema(&self, path: &Path) -> Result<GuidedDecoding> {
        let json =
            serde_json::from_str(&text_file::text(path)?).context("its JSON is not valid")?;
        let mut schema = JsonSchema::new(json).strict(self.strict);
        if let Some(bound) = self.max_whitespace {
            schema = schema.max_whitespace(bound.try_into().ok());
        }
        Ok(GuidedDecoding::Schema(schema))
    }
}

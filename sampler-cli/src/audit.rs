//! `sampler audit`: what each draw method loses on each row of a file.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use sampler_host::audit::{Audit, Findings, Plot, Subject};
use sampler_host::replay::Error;
use serde_json::json;

use crate::failure::Failure;
use crate::logits::LogitsArgs;
use crate::method_input::{InputArgs, drawing, method_names};
use crate::params::DrawArgs;
use crate::{output, progress};

/// The arguments of `sampler audit`.
#[derive(Debug, clap::Args)]
#[command(
    mut_arg("temperature", |arg| arg.help("Divide the logits by this [default: 1]")),
    mut_arg("logprobs", |arg| arg.hide(true)),
    mut_arg("logprobs_mode", |arg| arg.hide(true))
)]
pub struct AuditArgs {
    #[command(flatten)]
    logits: LogitsArgs,
    #[command(flatten)]
    input: InputArgs,
    /// Audit only these methods, in this order
    #[arg(long, value_name = "NAME,..", value_parser = method_names(), value_delimiter = ',')]
    method: Vec<Subject>,
    /// Also draw N tokens with each method, and test them against the true distribution
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    measure: Option<u32>,
    /// Plot effective over true probability for each method, with the tokens of all rows together
    #[arg(long, value_name = "OUT.svg", value_parser = svg_path)]
    plot: Option<PathBuf>,
    /// Print a line of JSON for each row
    #[arg(long)]
    json: bool,
    /// List the ids of the zero-width and unreachable tokens in the JSON
    #[arg(long, requires = "json")]
    ids: bool,
    #[command(flatten)]
    draw: DrawArgs,
}

pub fn run(args: &AuditArgs) -> Result<(), Failure> {
    let params = drawing(&args.draw.params()?)?;
    let seed = params.seed();
    let (input, rows) = args.input.read(&args.logits)?;
    let sequence = args.draw.sequence(params, input.vocab())?;
    let subjects = args.subjects();

    let (mut plot, mut failed) = (Plot::default(), 0);
    for row in rows.clone() {
        let result = input.audit(row, &sequence, &subjects).and_then(|audit| {
            let findings = examine(&audit, row, &subjects, args.measure, seed)?;
            if args.plot.is_some() {
                plot.add(&audit, &findings);
            }
            Ok(findings)
        });
        failed += usize::from(result.is_err());
        args.print(match (result, args.json) {
            (Ok(findings), true) => format!("{}\n", json!(findings.figures(args.ids))),
            (Ok(findings), false) => findings.to_string(),
            (Err(error), true) => format!("{}\n", json!({"row": row, "error": error.to_string()})),
            (Err(error), false) => format!("row {row}: error: {error}\n\n"),
        })?;
    }
    if !args.json && failed < rows.len() {
        args.print(Findings::KEY.to_owned())?;
    }
    if let Some(path) = args.plot.as_ref().filter(|_| !plot.is_empty()) {
        fs::write(path, plot.to_string())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    match failed {
        0 => Ok(()),
        _ => Err(anyhow!("{failed} of {} rows could not be audited", rows.len()).into()),
    }
}

impl AuditArgs {
    fn subjects(&self) -> Vec<Subject> {
        if self.method.is_empty() {
            return Subject::all().collect();
        }
        let mut subjects = Vec::new();
        for &subject in &self.method {
            if !subjects.contains(&subject) {
                subjects.push(subject);
            }
        }
        subjects
    }

    /// The plot is still wanted when nobody reads the output any more.
    fn print(&self, text: String) -> Result<(), Failure> {
        match output::print(text) {
            Err(Failure::ClosedPipe) if self.plot.is_some() => Ok(()),
            result => result,
        }
    }
}

fn examine(
    audit: &Audit,
    row: usize,
    subjects: &[Subject],
    draws: Option<u32>,
    seed: u64,
) -> Result<Findings, Error> {
    let methods = subjects.iter().map(|&subject| {
        let measured = draws.map(|draws| {
            let bar = progress::bar(format!("row {row}, {subject}"), draws);
            audit.measure(subject, draws, seed, || bar.inc(1))
        });
        Ok((audit.report(subject), measured.transpose()?))
    });
    let methods = methods.collect::<Result<_, Error>>()?;
    Ok(Findings::new(row, audit, methods))
}

/// Refuses a path before any work is done. The extension also keeps a slip from overwriting logits.
fn svg_path(text: &str) -> Result<PathBuf, String> {
    let path = Path::new(text);
    if !path
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("svg"))
    {
        return Err("the plot is an SVG, so its name must end in .svg".to_owned());
    }
    match path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
    {
        Some(folder) if !folder.is_dir() => Err(format!("there is no folder {}", folder.display())),
        _ => Ok(path.to_owned()),
    }
}

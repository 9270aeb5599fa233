//! `sampler sample` with `--method` or `--probs`.

use std::fmt;
use std::ops::Range;

use anyhow::{Context, anyhow};
use sampler_host::Sequence;
use sampler_host::audit::Subject;
use sampler_host::replay::{Card, Method, Probs, Replay};
use serde::Serialize;

use super::drawer::{Drawer, DrawerArgs};
use super::line::Drawn;
use super::{MAX_DRAWS, SampleArgs, print_rows};
use crate::device::Device;
use crate::failure::Failure;
use crate::logits::Row;
use crate::method_input::{Input, InputArgs, drawing, method_names};
use crate::{output, progress};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Other samplers (docs/numerics.md)")]
pub struct MethodArgs {
    /// Draw as this sampler does, at temperature 1 unless one is set. --seed is torch.manual_seed's
    #[arg(long, value_name = "NAME", value_parser = method_names())]
    method: Option<Subject>,
    #[command(flatten)]
    input: InputArgs,
    /// Take this many samples in each of the --draws calls [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_DRAWS))]
    num_samples: Option<u32>,
    /// Pass all rows to each call as one tensor. Otherwise every row starts from the seed
    #[arg(long, conflicts_with = "row")]
    batch: bool,
    /// The card's multi_processor_count [default: 132]
    #[arg(long, value_name = "N", requires = "cuda_threads_per_sm")]
    cuda_sms: Option<u32>,
    /// The card's max_threads_per_multi_processor [default: 2048]
    #[arg(long, value_name = "N", requires = "cuda_sms")]
    cuda_threads_per_sm: Option<u32>,
    /// Where the CUDA generator starts, as its get_offset() says [default: 0]
    #[arg(long, value_name = "N")]
    cuda_offset: Option<u64>,
}

impl MethodArgs {
    /// Whether the draws are this module's to make. Refuses a flag that would have no effect.
    pub fn apply(&self, drawer: DrawerArgs) -> Result<bool, Failure> {
        let is_replay = matches!(self.method, Some(Subject::Replayed(_)));
        let is_cuda = matches!(
            self.method,
            Some(Subject::Replayed(Method::TorchCuda | Method::TorchCuda2_15))
        );
        let (replay, cuda) = ("a torch or cdf --method", "a torch-cuda --method");
        for (flag, is_given, has_effect, needs) in [
            ("--softmax", self.input.softmax.is_some(), is_replay, replay),
            (
                "--num-samples",
                self.num_samples.is_some(),
                is_replay,
                replay,
            ),
            ("--batch", self.batch, is_replay, replay),
            ("--cuda-sms", self.cuda_sms.is_some(), is_cuda, cuda),
            ("--cuda-offset", self.cuda_offset.is_some(), is_cuda, cuda),
            (
                "--independent-rows",
                drawer.independent_rows,
                !is_replay,
                "the default draw; with this --method, use --batch",
            ),
            (
                "--shards",
                drawer.shards.is_some(),
                !is_replay,
                "the default draw: drop --method",
            ),
            (
                "--draw-logprobs",
                drawer.draw_logprobs,
                self.method.is_none(),
                "the default draw: drop --method",
            ),
        ] {
            if is_given && !has_effect {
                return Err(Failure::usage(format_args!("{flag} needs {needs}")));
            }
        }
        Ok(self.method.is_some() || self.input.probs)
    }

    fn start(&self, method: Method, seed: u64) -> Result<Replay, Failure> {
        let card = match self.cuda_sms.zip(self.cuda_threads_per_sm) {
            Some((sms, threads)) => Card::new(sms, threads).map_err(Failure::usage)?,
            None => Card::default(),
        };
        let replay = Replay::new(method, seed).with_card(card);
        replay
            .with_cuda_offset(self.cuda_offset.unwrap_or(0))
            .map_err(Failure::usage)
    }
}

/// A replayed token. There is none where a uniform passes the end of a CDF.
#[derive(Clone, Copy, Default, Serialize)]
struct Token(Option<u32>);

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(id) => id.fmt(f),
            None => f.write_str("none"),
        }
    }
}

pub fn run(args: &SampleArgs) -> Result<(), Failure> {
    let mut params = args.draw.params()?;
    if args.method.method.is_some() {
        params = drawing(&params)?;
    }
    let (input, rows) = args.method.input.read(&args.logits)?;
    let sequence = args.draw.sequence(params, input.vocab())?;
    if let Some(Subject::Replayed(method)) = args.method.method {
        return replay(args, method, &input, rows, &sequence);
    }
    let mut drawer = Drawer::new(
        args.device.backend()?,
        &sequence,
        input.vocab(),
        args.drawer,
    )?;
    print_rows(rows, args.json, |row| {
        let logits = match input.logits(row) {
            Ok(logits) => logits,
            Err(error) => return Ok(Err(error.to_string())),
        };
        let drawn = drawer
            .draw(row, Row::F32(&logits))
            .with_context(|| format!("cannot draw from row {row}"))?;
        Ok(drawn.map_err(|error| error.to_string()))
    })
}

fn replay(
    args: &SampleArgs,
    method: Method,
    input: &Input,
    rows: Range<usize>,
    sequence: &Sequence,
) -> Result<(), Failure> {
    if matches!(args.device, Device::Cuda) {
        return Err(Failure::usage(format_args!(
            "--method {method} is computed on the CPU: drop --device"
        )));
    }
    let start = args.method.start(method, sequence.params().seed())?;
    if !args.method.batch {
        return print_rows(rows, args.json, |row| {
            match input.probs(row..row + 1, sequence, method) {
                Ok(probs) => Ok(Ok(call(args, start.clone(), &probs)?.remove(0))),
                Err((_, error)) => Ok(Err(error.to_string())),
            }
        });
    }
    // As in torch, one bad row fails the whole call.
    let probs = input.probs(rows.clone(), sequence, method);
    let probs = probs.map_err(|(row, error)| anyhow!("row {row} fails the batch: {error}"))?;
    let mut drawn = call(args, start, &probs)?;
    print_rows(rows, args.json, |row| {
        Ok(Ok(std::mem::take(&mut drawn[row])))
    })
}

/// Makes `--draws` calls, and gathers each row's tokens.
fn call(
    args: &SampleArgs,
    mut replay: Replay,
    probs: &Probs,
) -> Result<Vec<Drawn<Token>>, Failure> {
    let num_samples = args.method.num_samples.unwrap_or(1) as usize;
    let held = (args.drawer.draws as usize * num_samples).saturating_mul(probs.rows());
    if held > MAX_DRAWS as usize {
        return Err(Failure::usage(format_args!(
            "--draws, --num-samples and --batch come to {held} tokens, and the limit is {MAX_DRAWS}"
        )));
    }
    let start = |row: &[f64]| Drawn {
        kept: Some(row.iter().filter(|&&p| p > 0.0).count()),
        ..Drawn::default()
    };
    let mut rows: Vec<_> = probs.values().chunks(probs.vocab()).map(start).collect();

    let calls = replay.calls(probs, num_samples).map_err(Failure::usage)?;
    let mut off_the_end = 0;
    let bar = progress::bar("replaying".to_owned(), args.drawer.draws);
    for tokens in bar.wrap_iter(calls.take(args.drawer.draws as usize)) {
        off_the_end += tokens.iter().filter(|token| token.is_none()).count();
        for (row, tokens) in rows.iter_mut().zip(tokens.chunks(num_samples)) {
            row.tokens.extend(tokens.iter().copied().map(Token));
        }
    }
    if off_the_end > 0 {
        output::note(format_args!(
            "{off_the_end} of {held} uniforms passed the end of the CDF and gave no token; \
             torch.searchsorted returns {} there",
            probs.vocab()
        ));
    }
    Ok(rows)
}

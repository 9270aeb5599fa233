//! What a named method is given: a file of logits or of probabilities, under the parameters.

use std::cell::Cell;
use std::ops::Range;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use sampler_host::audit::{Audit, Subject};
use sampler_host::replay::{Error, Method, Probs, Softmax, processed_logits};
use sampler_host::{SamplingParams, Sequence};

use crate::failure::Failure;
use crate::logits::{Logits, LogitsArgs, Probabilities, Row};
use crate::output;

/// How a file becomes probabilities.
#[derive(Debug, clap::Args)]
pub struct InputArgs {
    /// The file holds probabilities. They keep its type, and parameters act on their logarithms
    #[arg(long)]
    pub probs: bool,
    /// Whose torch.softmax to follow, as torch.backends.cpu.get_cpu_capability() says [default: avx512]
    #[arg(long, value_name = "CPU", value_enum, ignore_case = true)]
    pub softmax: Option<Cpu>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Cpu {
    Avx512,
    Avx2,
}

impl InputArgs {
    /// Reads the file, and returns it with the rows that were asked for.
    pub fn read(&self, file: &LogitsArgs) -> Result<(Input, Range<usize>), Failure> {
        let (table, rows) = if self.probs {
            let (table, rows) = Probabilities::read(file)?;
            (Table::Probabilities(table), rows)
        } else {
            let (table, rows) = file.read()?;
            (Table::Logits(table), rows)
        };
        let softmax = match self.softmax {
            None | Some(Cpu::Avx512) => Softmax::Avx512,
            Some(Cpu::Avx2) => Softmax::Avx2,
        };
        let input = Input {
            table,
            softmax,
            has_remarked: Cell::new(false),
        };
        Ok((input, rows))
    }
}

pub struct Input {
    table: Table,
    softmax: Softmax,
    has_remarked: Cell<bool>,
}

enum Table {
    Logits(Logits),
    Probabilities(Probabilities),
}

impl Input {
    pub fn vocab(&self) -> usize {
        match &self.table {
            Table::Logits(table) => table.vocab(),
            Table::Probabilities(table) => table.vocab(),
        }
    }

    /// A row for the default draw.
    pub fn logits(&self, row: usize) -> Result<Vec<f32>, Error> {
        Ok(match &self.table {
            Table::Probabilities(table) => table.rows(row..row + 1)?.to_logits(),
            Table::Logits(table) => match table.row(row) {
                Row::F32(row) => row.to_vec(),
                Row::F16(row) => row.iter().map(|&logit| logit.into()).collect(),
                Row::Bf16(row) => row.iter().map(|&logit| logit.into()).collect(),
            },
        })
    }

    /// The tensor for a replayed method. An error comes with its row.
    pub fn probs(
        &self,
        rows: Range<usize>,
        sequence: &Sequence,
        method: Method,
    ) -> Result<Probs, (usize, Error)> {
        let (mut processed, mut is_changed) = (Vec::new(), false);
        for row in rows.clone() {
            let logits = self.logits(row).map_err(|error| (row, error))?;
            let new = processed_logits(&logits, sequence).map_err(|error| (row, error))?;
            is_changed |= new != logits;
            processed.extend(new);
        }
        match &self.table {
            Table::Probabilities(table) if !is_changed => table
                .rows(rows.clone())
                .inspect(|probs| self.remark_on_sums(probs, &[method.into()])),
            _ => Probs::from_logits(&processed, self.vocab(), self.softmax),
        }
        .map_err(|error| (rows.start, error))
    }

    pub fn audit(
        &self,
        row: usize,
        sequence: &Sequence,
        subjects: &[Subject],
    ) -> Result<Audit, Error> {
        let logits = self.logits(row)?;
        match &self.table {
            Table::Probabilities(table) if processed_logits(&logits, sequence)? == logits => {
                let probs = table.rows(row..row + 1)?;
                self.remark_on_sums(&probs, subjects);
                Audit::from_probs(probs)
            }
            _ => Audit::from_sequence(&logits, sequence, self.softmax),
        }
    }

    /// Weights that are not probabilities suit `torch.multinomial`, but not a bare CDF.
    fn remark_on_sums(&self, probs: &Probs, subjects: &[Subject]) {
        let bare = [Method::CdfF32Serial, Method::CdfTorchCumsum];
        let mut sums = probs
            .values()
            .chunks(probs.vocab())
            .map(|row| row.iter().sum::<f64>());
        if bare.iter().any(|&method| subjects.contains(&method.into()))
            && let Some(sum) = sums.find(|sum| (sum - 1.0).abs() > 0.01)
            && !self.has_remarked.replace(true)
        {
            output::note(format_args!(
                "a row sums to {sum:.3e}, and the cdf methods do not scale it to 1"
            ));
        }
    }
}

/// Whoever names a method wants a draw, so an unset temperature means 1 and not greedy.
pub fn drawing(params: &SamplingParams) -> Result<SamplingParams, Failure> {
    let mut fields = params.fields().clone();
    if fields.logprobs.is_some() {
        return Err(Failure::usage(
            "`logprobs` are reported only by `sampler sample` without --method",
        ));
    }
    fields.temperature.get_or_insert(1.0);
    fields.build().map_err(Failure::usage)
}

/// Parses `--method`.
pub fn method_names() -> impl TypedValueParser<Value = Subject> {
    PossibleValuesParser::new(Subject::all().map(Subject::name)).try_map(|name| {
        Subject::all()
            .find(|subject| subject.name() == name)
            .ok_or("unknown method")
    })
}

//! Reads logits in the forms that users save them. A file's content decides its format, not its name.

mod json;
mod npy;
mod npz;
mod number;
mod printed;
mod probabilities;
mod safetensors;
mod source;
mod stack;
mod table;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use half::{bf16, f16};
use sampler_host::limits::MAX_VOCAB;

pub use self::probabilities::Probabilities;
use self::source::Source;
use self::table::TableArgs;
use crate::failure::Failure;
use crate::{output, text_file};

/// The tensor or key that is read when a file has several and `--tensor` names none.
const DEFAULT_TENSOR: &str = "logits";
const MAX_NAMES_LISTED: usize = 8;

/// The arguments that name a file of logits and rows in it.
#[derive(Debug, clap::Args)]
pub struct LogitsArgs {
    /// Logits as .npy, .npz, safetensors, JSON, a table or a printed array, of shape `[V]`, `[B, V]` or `[B, T, V]`; `-` is standard input
    pub file: PathBuf,
    /// Use only this row, counting from 0
    #[arg(long, value_name = "N")]
    row: Option<usize>,
    /// Of shape [B, T, V], keep only the last position of each sequence
    #[arg(long)]
    last_position: bool,
    /// The array of a .npz or safetensors file, the key of a JSON object, or the column of a table
    #[arg(long, value_name = "NAME")]
    tensor: Option<String>,
    #[command(flatten)]
    table: TableArgs,
}

impl LogitsArgs {
    /// Reads the file, and returns it with the rows that were asked for.
    pub fn read(&self) -> Result<(Logits, Range<usize>), Failure> {
        self.read_table(false)
    }

    fn read_table(&self, keeps_f64: bool) -> Result<(Logits, Range<usize>), Failure> {
        let (source, name) = match self.file.to_str() {
            Some("-") => (Source::stdin(), "standard input".to_owned()),
            _ => (Source::file(&self.file), self.file.display().to_string()),
        };
        let (mut logits, remark) = source
            .and_then(|source| {
                Logits::read(
                    source.keeping_f64(keeps_f64),
                    self.tensor.as_deref(),
                    self.table,
                )
            })
            .with_context(|| format!("cannot read {name}"))?;
        if let Some(remark) = remark {
            output::note(format_args!("in {name}, {remark}"));
        }
        if self.last_position {
            logits = logits.last_positions();
        }
        let count = logits.shape.rows();
        match self.row {
            None => Ok((logits, 0..count)),
            Some(row) if row < count => Ok((logits, row..row + 1)),
            Some(row) => Err(Failure::usage(format!(
                "--row {row} is out of range: {name} has rows 0 to {}",
                count - 1
            ))),
        }
    }
}

/// Rows of logits, in the element type that they were saved in (`f64` is narrowed to `f32`).
#[derive(Debug, PartialEq)]
pub struct Logits {
    values: Values,
    shape: Shape,
}

/// One row of a [`Logits`].
#[derive(Clone, Copy, Debug)]
pub enum Row<'a> {
    F32(&'a [f32]),
    F16(&'a [f16]),
    Bf16(&'a [bf16]),
}

impl<'a> Row<'a> {
    /// The logits of these ids, which the row must have.
    pub fn slice(self, ids: Range<usize>) -> Self {
        match self {
            Self::F32(row) => Self::F32(&row[ids]),
            Self::F16(row) => Self::F16(&row[ids]),
            Self::Bf16(row) => Self::Bf16(&row[ids]),
        }
    }

    /// The row as a batch of one.
    pub fn to_batch(self) -> sampler_host::Result<sampler_host::Logits<'a>> {
        match self {
            Self::F32(row) => sampler_host::Logits::new(row, row.len()),
            Self::F16(row) => sampler_host::Logits::new(row, row.len()),
            Self::Bf16(row) => sampler_host::Logits::new(row, row.len()),
        }
    }
}

impl Logits {
    /// The number of logits in a row.
    pub fn vocab(&self) -> usize {
        self.shape.vocab
    }

    /// The row at `index`. In a file of shape `[B, T, V]`, position `t` of sequence `b` is row `b * T + t`.
    pub fn row(&self, index: usize) -> Row<'_> {
        let range = index * self.vocab()..(index + 1) * self.vocab();
        match &self.values {
            Values::F64(_) => unreachable!("only `Probabilities` keeps f64, and it gives no `Row`"),
            Values::F32(values) => Row::F32(&values[range]),
            Values::F16(values) => Row::F16(&values[range]),
            Values::Bf16(values) => Row::Bf16(&values[range]),
        }
    }

    /// Also returns a remark for the user, if the file's layout had to be worked out.
    fn read(
        source: Source,
        tensor: Option<&str>,
        table: TableArgs,
    ) -> Result<(Self, Option<String>)> {
        let unnamed = |kind| {
            ensure!(
                tensor.is_none(),
                "{kind} has no named tensors: drop --tensor"
            );
            Ok(())
        };
        let logits = match source.head() {
            head if head.starts_with(npy::MAGIC) => {
                unnamed("a .npy file").and_then(|()| npy::read(source))?
            }
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => npz::read(source, tensor)?,
            // The header's length, which is far below 2^32, and the start of its JSON.
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => safetensors::read(source, tensor)?,
            head => {
                if let Some(kind) = unreadable_kind(head) {
                    bail!(kind);
                }
                let bytes = source.rest()?;
                let text = text_file::decode_lossily(&bytes)?;
                match text.trim_start().chars().next() {
                    None => bail!("it is empty"),
                    Some('[' | '{') => json::read(&text, tensor)?,
                    _ if printed::could_begin(&text) => {
                        unnamed("a printed array").and_then(|()| printed::read(&text))?
                    }
                    _ => return table::read(&text, table, tensor),
                }
            }
        };
        ensure!(
            table == TableArgs::default(),
            "it is not a table: drop --separator, --skip-lines and --skip-columns"
        );
        Ok((logits, None))
    }

    fn last_positions(self) -> Self {
        let Shape {
            positions, vocab, ..
        } = self.shape;
        let shape = Shape {
            positions: 1,
            ..self.shape
        };
        self.rearranged(shape, |sequence, _, id| {
            ((sequence + 1) * positions - 1) * vocab + id
        })
    }

    /// Logits of `shape`, each taken from the index that `origin(sequence, position, id)` gives.
    fn rearranged(self, shape: Shape, origin: impl Fn(usize, usize, usize) -> usize) -> Self {
        let origin = &origin;
        let indices = (0..shape.rows()).flat_map(|row| {
            (0..shape.vocab).map(move |id| origin(row / shape.positions, row % shape.positions, id))
        });
        let values = match self.values {
            Values::F64(values) => Values::F64(indices.map(|i| values[i]).collect()),
            Values::F32(values) => Values::F32(indices.map(|i| values[i]).collect()),
            Values::F16(values) => Values::F16(indices.map(|i| values[i]).collect()),
            Values::Bf16(values) => Values::Bf16(indices.map(|i| values[i]).collect()),
        };
        Self { values, shape }
    }
}

#[derive(Debug, PartialEq)]
enum Values {
    F64(Vec<f64>),
    F32(Vec<f32>),
    F16(Vec<f16>),
    Bf16(Vec<bf16>),
}

/// A shape that logits can have: no dimension is 0, and their product fits a `usize`.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Shape {
    sequences: usize,
    positions: usize,
    vocab: usize,
}

impl Shape {
    fn new(dims: &[usize]) -> Result<Self> {
        let (sequences, positions, vocab) = match *dims {
            [vocab] => (1, 1, vocab),
            [sequences, vocab] => (sequences, 1, vocab),
            [sequences, positions, vocab] => (sequences, positions, vocab),
            _ => bail!("its shape is {dims:?}, but logits are [V], [B, V] or [B, T, V]"),
        };
        ensure!(
            !dims.contains(&0),
            "its shape is {dims:?}, so it holds no logits"
        );
        ensure!(
            vocab <= MAX_VOCAB,
            "its rows have {vocab} logits, and the largest vocabulary is {MAX_VOCAB}"
        );
        ensure!(
            dims.iter()
                .try_fold(1_usize, |len, &dim| len.checked_mul(dim))
                .is_some(),
            "its header claims the shape {dims:?}, which is more than any file holds"
        );
        Ok(Self {
            sequences,
            positions,
            vocab,
        })
    }

    fn rows(self) -> usize {
        self.sequences * self.positions
    }

    fn len(self) -> usize {
        self.rows() * self.vocab
    }
}

/// The tensor to read among a file's `names`: the `wanted` one, the only one or the default.
fn choose_tensor<'a>(names: &[&'a str], wanted: Option<&'a str>) -> Result<&'a str> {
    let name = match (wanted, names) {
        (_, []) => bail!("it holds no tensors"),
        (Some(name), _) | (None, &[name]) => name,
        (None, _) => DEFAULT_TENSOR,
    };
    let listed = &names[..names.len().min(MAX_NAMES_LISTED)];
    let more = if listed.len() < names.len() {
        " and more"
    } else {
        ""
    };
    ensure!(
        names.contains(&name),
        "it has no tensor {name:?}; pick one with --tensor from {listed:?}{more}"
    );
    Ok(name)
}

/// Says what a file that is not text seems to be, and what to do about it.
fn unreadable_kind(head: &[u8]) -> Option<&'static str> {
    let is_control = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    Some(match head {
        [] | [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => return None,
        // Protocols 0 and 1 have no signature, so these are how arrays, lists and dicts begin.
        [0x80, 2..=5, ..]
        | [b'c', b'n', b'u', b'm', b'p', b'y', b'.', ..]
        | [b'(', b'l' | b'd', b'p', ..]
        | [b']' | b'}', b'q', ..] => {
            "it is a Python pickle, which can run code when loaded; \
             save the logits with numpy.save or safetensors"
        }
        [0x1F, 0x8B, ..] => "it is compressed with gzip; pipe it in: zcat FILE | sampler sample -",
        _ if head.starts_with(b"version https://git-lfs") => {
            "it is a Git LFS pointer; fetch the file itself with `git lfs pull`"
        }
        _ if npy::MAGIC.starts_with(head) => "it is truncated within the .npy signature",
        _ if head.iter().any(is_control) => "it is not text, nor a .npy, .npz or safetensors file",
        _ => return None,
    })
}

//! What a parameter accepts: the values of `range` in the [list of fields](super::fields).

use std::collections::BTreeMap;

use sampler_kernels::edit::is_valid;

use crate::error::{check_length, check_range, check_tokens};
use crate::{Error, Result, Stage, limits};

/// The accepted values of a field of type `V`.
pub(super) trait Range<V> {
    /// Checks what can be checked without a vocabulary.
    fn check(&self, _field: &'static str, _value: V) -> Result<()> {
        Ok(())
    }

    fn check_vocab(&self, _field: &'static str, _value: V, _vocab: usize) -> Result<()> {
        Ok(())
    }

    /// The usual spelling, where a value has several.
    fn canonical(&self, value: V) -> V {
        value
    }
}

pub(super) struct Any;

impl<V> Range<V> for Any {}

/// The least and the greatest valid float, and how a message says so.
pub(super) struct Floats(f32, f32, &'static str);

pub(super) const SMALLEST: f32 = f32::from_bits(1);
pub(super) const FINITE: Floats = Floats(f32::MIN, f32::MAX, "finite");
pub(super) const NON_NEGATIVE: Floats = Floats(0.0, f32::MAX, "finite and 0 or more");
pub(super) const POSITIVE: Floats = Floats(SMALLEST, f32::MAX, "finite and above 0");
pub(super) const FRACTION: Floats = Floats(0.0, 1.0, "from 0 to 1");
pub(super) const POSITIVE_FRACTION: Floats = Floats(SMALLEST, 1.0, "above 0 and at most 1");

impl Range<f32> for Floats {
    fn check(&self, field: &'static str, value: f32) -> Result<()> {
        let Self(least, most, words) = *self;
        if (least..=most).contains(&value) {
            return Ok(());
        }
        let problem = format_args!("must be {words}, not {value}");
        Err(Error::invalid(field, problem))
    }
}

/// A finite float, of which llama.cpp's -1 and all others below 0 mean what 0 does.
pub(super) struct OffBelowZero;

impl Range<f32> for OffBelowZero {
    fn check(&self, field: &'static str, value: f32) -> Result<()> {
        FINITE.check(field, value)
    }

    fn canonical(&self, value: f32) -> f32 {
        value.max(0.0)
    }
}

pub(super) struct MirostatVersion;

impl Range<u32> for MirostatVersion {
    fn check(&self, field: &'static str, version: u32) -> Result<()> {
        let problem = match version {
            0 | 2 => return Ok(()),
            1 => "cannot be 1: Mirostat 1 is not supported, but Mirostat 2 is".into(),
            _ => format!("must be 0 or 2, not {version}"),
        };
        Err(Error::invalid(field, problem))
    }
}

/// Stages, each at most once.
pub(super) struct Stages;

impl Range<&[Stage]> for Stages {
    fn check(&self, field: &'static str, stages: &[Stage]) -> Result<()> {
        match (0..stages.len()).find(|&at| stages[..at].contains(&stages[at])) {
            Some(at) => Err(Error::invalid(
                field,
                format_args!("lists {:?} twice", stages[at]),
            )),
            None => Ok(()),
        }
    }
}

pub(super) struct AtMost(pub usize);

impl Range<u32> for AtMost {
    fn check(&self, field: &'static str, value: u32) -> Result<()> {
        check_range(field, value as usize, 0, self.0)
    }
}

pub(super) struct NgramSize;

impl Range<u32> for NgramSize {
    fn check(&self, field: &'static str, size: u32) -> Result<()> {
        AtMost(limits::MAX_NGRAM_SIZE).check(field, self.canonical(size))
    }

    /// TensorRT-LLM turns the ban off with a size of 2^30.
    fn canonical(&self, size: u32) -> u32 {
        if size < 1 << 30 { size } else { 0 }
    }
}

/// Ids within the vocabulary: one, a list, or a list of runs.
pub(super) struct TokenIds;

impl Range<u32> for TokenIds {
    fn check_vocab(&self, field: &'static str, id: u32, vocab: usize) -> Result<()> {
        check_tokens(field, [&id], vocab)
    }
}

impl Range<&[u32]> for TokenIds {
    fn check_vocab(&self, field: &'static str, ids: &[u32], vocab: usize) -> Result<()> {
        check_tokens(field, ids, vocab)
    }
}

impl Range<&[Vec<u32>]> for TokenIds {
    fn check_vocab(&self, field: &'static str, runs: &[Vec<u32>], vocab: usize) -> Result<()> {
        check_tokens(field, runs.iter().flatten(), vocab)
    }
}

/// As many ids as a draw can report logprobs for.
pub(super) struct LogprobIds;

impl Range<&[u32]> for LogprobIds {
    fn check(&self, field: &'static str, ids: &[u32]) -> Result<()> {
        let (count, most) = (ids.len(), limits::MAX_LOGPROBS);
        if count <= most {
            return Ok(());
        }
        let problem = format_args!("names {count} tokens, and the limit is {most}");
        Err(Error::invalid(field, problem))
    }

    fn check_vocab(&self, field: &'static str, ids: &[u32], vocab: usize) -> Result<()> {
        check_tokens(field, ids, vocab)
    }
}

/// Biases that are finite or -inf: one for every token, or some by token id.
pub(super) struct Biases;

pub(super) static NO_BIASES: BTreeMap<u32, f32> = BTreeMap::new();

impl Range<&[f32]> for Biases {
    fn check(&self, field: &'static str, biases: &[f32]) -> Result<()> {
        check_biases(field, (0..).zip(biases))
    }

    fn check_vocab(&self, field: &'static str, biases: &[f32], vocab: usize) -> Result<()> {
        check_length(field, biases.len(), vocab)
    }
}

impl Range<&BTreeMap<u32, f32>> for Biases {
    fn check(&self, field: &'static str, biases: &BTreeMap<u32, f32>) -> Result<()> {
        check_biases(field, biases.iter().map(|(&id, bias)| (id, bias)))
    }

    fn check_vocab(
        &self,
        field: &'static str,
        biases: &BTreeMap<u32, f32>,
        vocab: usize,
    ) -> Result<()> {
        check_tokens(field, biases.keys(), vocab)
    }
}

fn check_biases<'a>(
    field: &'static str,
    mut biases: impl Iterator<Item = (u32, &'a f32)>,
) -> Result<()> {
    match biases.find(|&(_, &bias)| !is_valid(bias)) {
        Some((id, bias)) => Err(Error::invalid(
            field,
            format_args!("must be finite or -inf, but is {bias} for token {id}"),
        )),
        None => Ok(()),
    }
}

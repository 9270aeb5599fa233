//! Real rows of logits, and what is made from them.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use sampler_host::{Logit, Philox, bf16};

/// The types of logits that are measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Dtype {
    /// 32-bit floats.
    F32,
    /// Brain floats, which most models give.
    Bf16,
}

impl Dtype {
    /// As the command line and the JSON spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::Bf16 => "bf16",
        }
    }
}

/// The Rust type of a [`Dtype`].
pub trait Element: Logit + Default {
    /// Which one it is.
    const MEASURED_AS: Dtype;
    /// The nearest value.
    fn narrow(value: f32) -> Self;
    /// The same value.
    fn widen(self) -> f32;
}

impl Element for f32 {
    const MEASURED_AS: Dtype = Dtype::F32;

    fn narrow(value: f32) -> Self {
        value
    }

    #[inline]
    fn widen(self) -> f32 {
        self
    }
}

impl Element for bf16 {
    const MEASURED_AS: Dtype = Dtype::Bf16;

    fn narrow(value: f32) -> Self {
        Self::from_f32(value)
    }

    #[inline]
    fn widen(self) -> f32 {
        // `to_f32` also quiets NaNs, which would slow the peers' conversion down.
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }
}

/// One model's rows from `tests/fixtures/logits`.
pub struct Model {
    rows: Vec<Vec<f32>>,
    /// The sum of the rows' distributions: how common each token is in this model's text.
    frequencies: Vec<f32>,
}

impl Model {
    const ROWS: usize = 16;

    /// 50,257 tokens.
    pub fn gpt2() -> Result<Self> {
        Self::load("gpt2")
    }

    /// GPT-2, and SmolLM2 with 49,152 tokens.
    pub fn both() -> Result<[Self; 2]> {
        Ok([Self::gpt2()?, Self::load("smollm2-135m-instruct")?])
    }

    fn load(name: &str) -> Result<Self> {
        const HEADER_BYTES: usize = 128;
        let in_checkout = || concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures").into();
        let folder = env::var_os("SAMPLER_FIXTURES").map_or_else(in_checkout, PathBuf::from);
        let path = folder.join(format!("logits/{name}.npy"));
        let bytes = fs::read(&path).with_context(|| format!("reading {}", path.display()))?;
        let (header, data) = bytes.split_at(HEADER_BYTES.min(bytes.len()));
        let (words, _) = data.as_chunks();
        let vocab = words.len() / Self::ROWS;
        let shape = format!("({}, {vocab})", Self::ROWS);
        ensure!(
            vocab > 0 && String::from_utf8_lossy(header).contains(&shape),
            "{} does not hold {} rows of f32",
            path.display(),
            Self::ROWS
        );
        let row = |words: &[[u8; 4]]| words.iter().copied().map(f32::from_le_bytes).collect();
        let rows: Vec<Vec<f32>> = words.chunks_exact(vocab).map(row).collect();

        let mut frequencies = vec![0.0; vocab];
        for row in &rows {
            let max = row.iter().copied().fold(f32::MIN, f32::max);
            let weights: Vec<f32> = row.iter().map(|logit| (logit - max).exp()).collect();
            let total: f32 = weights.iter().sum();
            for (frequency, weight) in frequencies.iter_mut().zip(weights) {
                *frequency += weight / total;
            }
        }
        Ok(Self { rows, frequencies })
    }

    /// The model's own vocabulary.
    pub fn vocab(&self) -> usize {
        self.frequencies.len()
    }

    /// `count` distinct tokens, drawn by how common they are, as a text's would be.
    fn likely_tokens(&self, count: usize, random: &mut Philox) -> Vec<u32> {
        let arrival = |(frequency, token)| (-random.uniform().ln() / frequency, token);
        let mut race: Vec<(f32, u32)> = self.frequencies.iter().zip(0..).map(arrival).collect();
        let earlier = |a: &(f32, u32), b: &(f32, u32)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
        race.select_nth_unstable_by(count, earlier);
        race[..count].sort_unstable_by(earlier);
        race[..count].iter().map(|&(_, token)| token).collect()
    }
}

/// Real rows at some vocabulary, each with a text that could have come before it.
pub struct Rows {
    /// Logits in a row.
    pub vocab: usize,
    /// Whether the rows are longer than the model's.
    pub is_padded: bool,
    values: Vec<f32>,
    /// For each row, [`Self::LIKELY_TOKENS`] distinct tokens, of which any prefix is a fair draw.
    pub(crate) likely: Vec<Vec<u32>>,
}

impl Rows {
    const LIKELY_TOKENS: usize = 4096;

    /// The models' rows, each padded to `vocab` with logits drawn from its own lowest nine tenths.
    pub fn new(models: &[Model], vocab: usize) -> Self {
        let (mut values, mut likely) = (Vec::new(), Vec::new());
        for model in models {
            for row in &model.rows {
                let random = &mut Philox::new(1, likely.len() as u64, 0);
                likely.push(model.likely_tokens(Self::LIKELY_TOKENS, random));
                values.extend(padded(row, vocab, random));
            }
        }
        Self {
            vocab,
            is_padded: models.iter().any(|model| model.vocab() < vocab),
            values,
            likely,
        }
    }

    /// All rows, one directly after another.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// How many rows there are.
    pub fn count(&self) -> usize {
        self.likely.len()
    }
}

fn padded(row: &[f32], vocab: usize, random: &mut Philox) -> Vec<f32> {
    assert!(row.len() <= vocab, "rows are never cut short");
    let tail_len = row.len() * 9 / 10;
    let edge = *row
        .to_vec()
        .select_nth_unstable_by(tail_len, f32::total_cmp)
        .1;
    let tail: Vec<f32> = row.iter().copied().filter(|&logit| logit <= edge).collect();
    let mut row = row.to_vec();
    row.resize_with(vocab, || tail[random.next_word() as usize % tail.len()]);
    row
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_keeps_the_row_and_adds_only_its_tail() {
        let row: Vec<f32> = (0..100).map(|id| (id * 37 % 100) as f32).collect();
        let longer = padded(&row, 1000, &mut Philox::new(0, 0, 0));
        assert_eq!((longer.len(), &longer[..100]), (1000, &row[..]));
        let largest = longer[100..].iter().copied().fold(f32::MIN, f32::max);
        assert_eq!(largest, 90.0);
    }

    #[test]
    fn a_history_is_distinct_and_made_of_common_tokens() {
        let model = Model::gpt2().unwrap();
        let mut tokens = model.likely_tokens(256, &mut Philox::new(0, 0, 0));
        tokens.sort_unstable();
        tokens.dedup();
        assert_eq!(tokens.len(), 256);
        let mass: f32 = tokens.iter().map(|&t| model.frequencies[t as usize]).sum();
        // Uniform ids would hold 0.5% of it.
        assert!(mass / Model::ROWS as f32 > 0.5, "{mass}");
    }
}

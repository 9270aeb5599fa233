//! A model whose logits are a function of a sequence's tokens, and which checks the loop's side of
//! the `Model` contract.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use sampler_decode::sampler_host::{Logits, bf16};
use sampler_decode::*;

/// The end id of [`tokenizer`].
pub const END: u32 = 0;
/// Its other special token.
pub const MARK: u32 = 1;

const WORDS: [&str; 38] = [
    "a", "b", "c", "d", "e", "g", "m", "n", "ab", "ba", " ", " a", "\n", "#", "E", "ND", "0", "1",
    "2", "12", "-", "{", "}", "[", "]", "\"", ":", ",", "\":", "name", "age", "true", "ull", ".",
    "é", "(", ")", "+",
];

/// The specials, the words, and the two halves of a euro sign.
pub const VOCAB: usize = 2 + WORDS.len() + 2;

pub fn tokenizer() -> Tokenizer {
    let specials = ["<end>", "<mark>"].map(|name| Piece::Special(name.into()));
    let halves = [Piece::Bytes(vec![0xe2, 0x82]), Piece::Bytes(vec![0xac])];
    Tokenizer::from_pieces(
        specials
            .into_iter()
            .chain(WORDS.map(Piece::text))
            .chain(halves),
    )
}

pub fn ids(text: &str) -> Vec<u32> {
    tokenizer().encode(text, false).unwrap()
}

/// Logits from -4 to 4 that change with every token of `seed`. bf16 holds them exactly.
pub fn scrambled(seed: impl Hash + Copy, vocab: usize) -> Vec<f32> {
    let logit = |id: usize| {
        let mut hasher = DefaultHasher::new();
        (seed, id).hash(&mut hasher);
        (hasher.finish() % 256) as f32 / 32.0 - 4.0
    };
    (0..vocab).map(logit).collect()
}

pub fn log_softmax(row: &[f32]) -> Vec<f64> {
    let total: f64 = row.iter().map(|&logit| f64::from(logit).exp()).sum();
    row.iter()
        .map(|&logit| f64::from(logit) - total.ln())
        .collect()
}

type Law = dyn Fn(&[u32]) -> Vec<f32> + Send + Sync;

#[derive(Clone)]
pub struct Toy {
    pub info: ModelInfo,
    pub law: Arc<Law>,
    pub caches: HashMap<SequenceId, Vec<u32>>,
    /// The sequences in each call so far.
    pub batches: Vec<usize>,
    pub tokens_read: usize,
    /// Gives bf16 rows, padded with NaN.
    pub is_narrow: bool,
    /// Fails once this many calls of any kind have passed.
    pub calls_left: usize,
    /// The text behind each row of the last call.
    texts: Vec<Vec<u32>>,
    wide: Vec<f32>,
    narrow: Vec<bf16>,
}

impl Toy {
    pub fn new(vocab: usize, law: impl Fn(&[u32]) -> Vec<f32> + Send + Sync + 'static) -> Self {
        let mut info = ModelInfo::new(vocab, 1000);
        info.end_ids = vec![END];
        info.scores_guesses = true;
        info.additional_outputs = vec!["summary".into()];
        Self {
            info,
            law: Arc::new(law),
            caches: HashMap::new(),
            batches: Vec::new(),
            tokens_read: 0,
            is_narrow: false,
            calls_left: usize::MAX,
            texts: Vec::new(),
            wide: Vec::new(),
            narrow: Vec::new(),
        }
    }

    /// Any slip in a cache changes all its logits.
    pub fn chaotic() -> Self {
        Self::new(VOCAB, |text| scrambled(text, VOCAB))
    }

    /// Mostly follows the last token, so it repeats itself, but a slip in a cache still shows.
    /// Two of them with different `quirk`s make a model and its draft model.
    pub fn repetitive(quirk: u32) -> Self {
        Self::new(VOCAB, move |text| {
            let (habit, whim) = (
                scrambled(text.last(), VOCAB),
                scrambled((text, quirk), VOCAB),
            );
            let mut row: Vec<_> = habit
                .iter()
                .zip(whim)
                .map(|(h, w)| 4.0 * h + w / 16.0)
                .collect();
            row[END as usize] -= 4.0;
            row
        })
    }

    /// Says `script` after a prompt of one token, then ends. Its second choice is always the last id.
    pub fn scripted(vocab: usize, script: &[u32]) -> Self {
        let script = script.to_vec();
        Self::new(vocab, move |text| {
            let mut row = vec![0.0; vocab];
            row[vocab - 1] = 5.0;
            row[script.get(text.len() - 1).copied().unwrap_or(END) as usize] = 9.0;
            row
        })
    }

    /// The additional output "summary".
    pub fn summary(text: &[u32]) -> Vec<f32> {
        vec![text.len() as f32, text.iter().sum::<u32>() as f32]
    }

    fn spend_call(&mut self) -> Result<(), ModelError> {
        self.calls_left = self.calls_left.checked_sub(1).ok_or("out of calls")?;
        Ok(())
    }
}

impl Model for Toy {
    fn info(&self) -> ModelInfo {
        self.info.clone()
    }

    fn forward(&mut self, inputs: &[Input<'_>]) -> Result<Logits<'_>, ModelError> {
        self.spend_call()?;
        self.batches.push(inputs.len());
        self.texts.clear();
        for (place, input) in inputs.iter().enumerate() {
            assert!(
                inputs[..place]
                    .iter()
                    .all(|other| other.sequence != input.sequence)
            );
            assert!((1..=input.tokens.len()).contains(&input.scored_tokens));
            self.tokens_read += input.tokens.len();
            let cache = self.caches.entry(input.sequence).or_default();
            cache.extend(input.tokens);
            let ends = cache.len() + 1 - input.scored_tokens..=cache.len();
            self.texts.extend(ends.map(|end| cache[..end].to_vec()));
            let first_guess = self.texts.len();
            for guess in input.guesses {
                let before = guess
                    .parent
                    .map_or(&*cache, |at| &self.texts[first_guess + at]);
                self.texts.push([&before[..], &[guess.token]].concat());
            }
        }
        assert!(
            self.texts
                .iter()
                .all(|text| text.len() <= self.info.context_length)
        );
        let (rows, vocab) = (
            self.texts.iter().map(|text| (self.law)(text)),
            self.info.vocab_size,
        );
        if self.is_narrow {
            let padded = rows.flat_map(|row| row.into_iter().chain([f32::NAN; 3]));
            self.narrow = padded.map(bf16::from_f32).collect();
            return Ok(Logits::strided(&self.narrow, vocab, vocab + 3)?);
        }
        self.wide = rows.flatten().collect();
        Ok(Logits::new(&self.wide, vocab)?)
    }

    fn fork(&mut self, parent: SequenceId, child: SequenceId) -> Result<(), ModelError> {
        self.spend_call()?;
        let copy = self.caches[&parent].clone();
        assert!(self.caches.insert(child, copy).is_none());
        Ok(())
    }

    fn truncate(&mut self, sequence: SequenceId, len: usize) -> Result<(), ModelError> {
        self.spend_call()?;
        self.caches.get_mut(&sequence).unwrap().drain(len..);
        Ok(())
    }

    fn release(&mut self, sequence: SequenceId) {
        self.caches.remove(&sequence);
    }

    /// The decoder sees the prompt backwards, and starts from the mark.
    fn encode(&mut self, sequence: SequenceId, prompt: &[u32]) -> Result<Encoded, ModelError> {
        self.caches
            .insert(sequence, prompt.iter().rev().copied().collect());
        let hidden_states = Tensor {
            shape: vec![prompt.len(), 1],
            values: prompt.iter().map(|&id| id as f32).collect(),
        };
        Ok(Encoded {
            decoder_prompt: vec![MARK],
            hidden_states,
        })
    }

    fn additional_output(&mut self, _: &str, row: usize) -> Result<Vec<f32>, ModelError> {
        self.spend_call()?;
        Ok(Self::summary(&self.texts[row]))
    }
}

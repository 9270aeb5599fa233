//! A setting made concrete: logits, and a request for each row.

use anyhow::Result;
use sampler_host::{Capacity, Philox, SamplingParams, Sequence};

use crate::{Element, Mask, REPETITION_PENALTY, Rows, Setting, Shape};

/// Steps that a sequence has room for after its history.
const STEPS: usize = 4096;

/// What differs between the rows of a workload.
#[derive(Clone, Debug)]
pub struct Request {
    /// Each row has its own.
    pub seed: u64,
    /// The prompt, which a penalty or an n-gram ban looks back on.
    pub history: Vec<u32>,
    /// A bit for each allowed token.
    pub mask: Option<Vec<u32>>,
    /// A value for each token.
    pub bias: Option<Vec<f32>>,
}

/// The input of one measurement.
pub struct Workload<T> {
    /// What it was made for.
    pub setting: Setting,
    /// Logits in a row.
    pub vocab: usize,
    /// One for each row.
    pub requests: Vec<Request>,
    /// `real`, `padded` or `synthetic`.
    pub label: &'static str,
    /// The logits start at `start`, on a cache line, as a tensor's do.
    buffer: Vec<T>,
    start: usize,
}

impl<T: Element> Workload<T> {
    /// `count` rows, which go round the real ones as often as needed.
    pub fn new(setting: Setting, rows: &Rows, count: usize) -> Self {
        const CACHE_LINE: usize = 64;
        let vocab = rows.vocab;
        let mut buffer: Vec<T> = Vec::with_capacity(count * vocab + CACHE_LINE);
        let start = buffer.as_ptr().align_offset(CACHE_LINE);
        buffer.resize(start, T::default());
        for real in rows.values().chunks_exact(vocab).cycle().take(count) {
            let rising = |id| T::narrow(id as f32 / vocab as f32 * 20.0 - 10.0);
            match setting.shape {
                Shape::Real => buffer.extend(real.iter().copied().map(T::narrow)),
                Shape::Equal => buffer.extend(std::iter::repeat_n(T::narrow(1.0), vocab)),
                Shape::Ascending => buffer.extend((0..vocab).map(rising)),
            }
        }
        let request = |row| Request::new(&setting, vocab, row, &rows.likely[row % rows.count()]);
        Self {
            setting,
            vocab,
            requests: (0..count).map(request).collect(),
            label: match (setting.shape, rows.is_padded) {
                (Shape::Real, false) => "real",
                (Shape::Real, true) => "padded",
                _ => "synthetic",
            },
            buffer,
            start,
        }
    }

    /// How many rows there are.
    pub fn count(&self) -> usize {
        self.requests.len()
    }

    /// All rows, one directly after another.
    pub fn logits(&self) -> &[T] {
        &self.buffer[self.start..]
    }

    /// One row.
    pub fn row(&self, row: usize) -> &[T] {
        &self.logits()[row * self.vocab..][..self.vocab]
    }

    /// Room for a slot for each row, in calls of `batch` rows.
    pub fn capacity(&self, batch: usize) -> Capacity {
        Capacity::new(self.vocab)
            .slots(self.count())
            .batch(batch)
            .history(self.setting.prompt().0 + STEPS)
            .embedding_bias(self.setting.has_dense_bias)
    }

    /// Each row's request, as our samplers take it.
    pub fn sequences(&self) -> Result<Vec<Sequence>> {
        let setting = &self.setting;
        let sequence = |request: &Request| {
            let mut params = SamplingParams::builder().seed(request.seed);
            params.temperature = Some(if setting.is_greedy {
                0.0
            } else {
                setting.temperature
            });
            params.top_k = setting.k(self.vocab);
            params.top_p = setting.top_p;
            params.min_p = setting.min_p;
            params.repetition_penalty = setting.history.map(|_| REPETITION_PENALTY);
            params.no_repeat_ngram_size = setting.ngram_ban.map(|ban| ban.size);
            params.logprobs = setting.logprobs;
            params.logprobs_mode = setting.logprobs_mode;
            params.embedding_bias = request.bias.clone();
            if let Some(chain) = setting.chain {
                params = chain.set(params);
            }
            let sequence = Sequence::new(params.build()?).with_prompt(request.history.clone());
            Ok(match &request.mask {
                Some(mask) => sequence.with_mask(mask.clone()),
                None => sequence,
            })
        };
        self.requests.iter().map(sequence).collect()
    }

    /// The bytes that any sampler must read for a row: logits, mask, bias, and an id and a count
    /// for each penalised token.
    pub fn floor_bytes(&self) -> usize {
        let setting = &self.setting;
        self.vocab * size_of::<T>()
            + setting.mask.map_or(0, |_| self.vocab.div_ceil(8))
            + usize::from(setting.has_dense_bias) * self.vocab * size_of::<f32>()
            + setting.history.map_or(0, |history| history.distinct * 8)
    }
}

impl Request {
    fn new(setting: &Setting, vocab: usize, row: usize, likely: &[u32]) -> Self {
        let random = &mut Philox::new(2, row as u64, 0);
        let (len, distinct) = setting.prompt();
        let mut history = likely[..distinct.unwrap_or(0)].to_vec();
        history.resize_with(len, || match distinct {
            // Repeats follow Zipf's law, with the commonest token first.
            Some(distinct) => likely[(distinct as f32).powf(random.uniform()) as usize - 1],
            None => random.next_word() % vocab as u32,
        });
        let mask = setting.mask.map(|mask| {
            let mut words = vec![0; vocab.div_ceil(32)];
            match mask {
                Mask::Half => words.fill_with(|| random.next_word()),
                Mask::One => {
                    let token = random.next_word() as usize % vocab;
                    words[token / 32] = 1 << (token % 32);
                }
            }
            words
        });
        let bias = || (0..vocab).map(|_| random.uniform() - 0.5).collect();
        Self {
            seed: 1000 + row as u64,
            history,
            mask,
            bias: setting.has_dense_bias.then(bias),
        }
    }
}

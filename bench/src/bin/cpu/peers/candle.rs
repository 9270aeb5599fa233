//! candle's `LogitsProcessor`, on tensors that are made beforehand.

use std::hint::black_box;
use std::rc::Rc;

use anyhow::{Context, Result};
use candle_core::{DType, Device, Tensor};
use candle_transformers::generation::{LogitsProcessor, Sampling};
use candle_transformers::utils::apply_repeat_penalty;
use sampler_bench::{Dtype, Element, REPETITION_PENALTY, Request, Setting, TEMPERATURE, Workload};

use super::Kept;
use crate::clock::Contender;

pub struct Candle {
    setting: Setting,
    rows: Vec<Row>,
    kept: Rc<[Kept]>,
}

struct Row {
    logits: Tensor,
    /// The bias and the mask, as one tensor to add.
    addend: Option<Tensor>,
    /// Without repeats, which candle would otherwise sift out at every step.
    history: Vec<u32>,
    processor: LogitsProcessor,
    drawn: Vec<u32>,
}

impl Candle {
    pub fn new<T: Element>(workload: &Workload<T>, kept: Rc<[Kept]>) -> Result<Self> {
        let (setting, vocab) = (workload.setting, workload.vocab);
        let dtype = match T::MEASURED_AS {
            Dtype::F32 => DType::F32,
            Dtype::Bf16 => DType::BF16,
        };
        let row = |(row, request): (usize, &Request)| {
            let logits = workload.row(row).iter().map(|logit| logit.widen());
            let sampling = sampling(&setting, vocab, &kept[row]);
            Ok(Row {
                logits: Tensor::from_iter(logits, &Device::Cpu)?.to_dtype(dtype)?,
                addend: addend(request, vocab).transpose()?,
                history: request.history[..setting.history.map_or(0, |h| h.distinct)].to_vec(),
                processor: LogitsProcessor::from_sampling(request.seed, sampling),
                drawn: Vec::new(),
            })
        };
        let rows = workload
            .requests
            .iter()
            .enumerate()
            .map(row)
            .collect::<Result<_>>()?;
        Ok(Self {
            setting,
            rows,
            kept,
        })
    }
}

fn sampling(setting: &Setting, vocab: usize, kept: &Kept) -> Sampling {
    let temperature = f64::from(TEMPERATURE);
    match (
        setting.k(vocab).map(|k| k as usize),
        setting.top_p.map(f64::from),
    ) {
        _ if setting.is_greedy => Sampling::ArgMax,
        (None, None) => Sampling::All { temperature },
        (Some(k), None) => Sampling::TopK { k, temperature },
        (None, Some(p)) => Sampling::TopP { p, temperature },
        // Its `p` is a part of the whole row's mass, and ours is a part of what top-k kept.
        (Some(k), Some(p)) => Sampling::TopKThenTopP {
            k,
            p: p * kept.share_of_best(k),
            temperature,
        },
    }
}

fn addend(request: &Request, vocab: usize) -> Option<candle_core::Result<Tensor>> {
    let value = |id: usize| match (&request.mask, &request.bias) {
        (Some(mask), _) if mask[id / 32] >> (id % 32) & 1 == 0 => f32::NEG_INFINITY,
        (_, Some(bias)) => bias[id],
        _ => 0.0,
    };
    let is_needed = request.mask.is_some() || request.bias.is_some();
    is_needed.then(|| Tensor::from_iter((0..vocab).map(value), &Device::Cpu))
}

impl Row {
    fn draw(&mut self, setting: &Setting) -> Result<()> {
        let raw = self.logits.to_dtype(DType::F32)?;
        let mut logits = match &self.addend {
            Some(addend) => (&raw + addend)?,
            None => raw.clone(),
        };
        if !self.history.is_empty() {
            logits = apply_repeat_penalty(&logits, REPETITION_PENALTY, &self.history)?;
        }
        // It has no min-p, but this hook into its probabilities serves.
        let token = self.processor.sample_f(&logits, |probabilities| {
            if let Some(min_p) = setting.min_p {
                let least = min_p * probabilities.iter().copied().fold(0.0, f32::max);
                for p in probabilities {
                    *p = if *p < least { 0.0 } else { *p };
                }
            }
        })?;
        self.drawn.push(token);
        if let Some(count) = setting.logprobs {
            let probabilities: Vec<f32> = candle_nn::ops::softmax_last_dim(&raw)?.to_vec1()?;
            let mut ranked: Vec<(f32, u32)> = probabilities.into_iter().zip(0..).collect();
            black_box(ranked.select_nth_unstable_by(count as usize, |a, b| b.0.total_cmp(&a.0)));
        }
        Ok(())
    }
}

impl Contender for Candle {
    fn pass(&mut self) -> Result<()> {
        self.rows
            .iter_mut()
            .try_for_each(|row| row.draw(&self.setting))
    }

    /// It does not show what it keeps, so every token that it drew is checked instead.
    fn check(&mut self) -> Result<()> {
        for (index, (row, kept)) in self.rows.iter().zip(&*self.kept).enumerate() {
            let checked = row
                .drawn
                .iter()
                .try_for_each(|&token| kept.check_draw(token as usize));
            checked.with_context(|| format!("candle differs on row {index}"))?;
        }
        Ok(())
    }
}

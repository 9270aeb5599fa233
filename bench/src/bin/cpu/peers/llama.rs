//! llama.cpp's sampler chain, with the filling of its candidate array.

use std::hint::black_box;
use std::rc::Rc;

use anyhow::{Context, Result};
use llama_cpp_sys_2 as sys;
use sampler_bench::{
    Chain as Named, Element, REPETITION_PENALTY, Request, Setting, TEMPERATURE, Workload,
};

use super::Kept;
use crate::clock::Contender;

/// Where the penalty stands in the chain. Which is faster depends on the history.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    PenaltyFirst,
    /// After a top-k that is wider by the penalised tokens, which the penalty can only lower.
    PenaltyAfterWideTopK,
}

impl Order {
    pub fn suiting(setting: &Setting) -> &'static [Self] {
        match (setting.history, setting.top_k) {
            (Some(_), Some(_)) => &[Self::PenaltyFirst, Self::PenaltyAfterWideTopK],
            _ => &[Self::PenaltyFirst],
        }
    }
}

struct Chain(*mut sys::llama_sampler);

impl Chain {
    /// # Safety
    ///
    /// The samplers must be fresh from their constructors. The chain owns them.
    unsafe fn new(samplers: impl IntoIterator<Item = *mut sys::llama_sampler>) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let mut params = sys::llama_sampler_chain_default_params();
            params.no_perf = true;
            let chain = sys::llama_sampler_chain_init(params);
            for sampler in samplers {
                sys::llama_sampler_chain_add(chain, sampler);
            }
            Self(chain)
        }
    }

    /// The temperature comes as late as it can without changing the kept set.
    fn drawing(setting: &Setting, vocab: usize, request: &Request, order: Order) -> Self {
        if let Some(named) = setting.chain {
            return Self::named(named, request);
        }
        let k = setting.k(vocab).map(|k| k as i32);
        let mut samplers = Vec::new();
        // SAFETY: the constructors take plain values, and the history's tokens are in range.
        unsafe {
            if let Some(history) = setting.history {
                let wide = k.filter(|_| order == Order::PenaltyAfterWideTopK);
                samplers.extend(
                    wide.map(|k| sys::llama_sampler_init_top_k(k + history.distinct as i32)),
                );
                let (vocab, len) = (vocab as i32, history.len as i32);
                let penalty =
                    sys::llama_sampler_init_penalties(vocab, len, REPETITION_PENALTY, 0.0, 0.0);
                for &token in &request.history {
                    sys::llama_sampler_accept(penalty, token as i32);
                }
                samplers.push(penalty);
            }
            if setting.is_greedy {
                samplers.push(sys::llama_sampler_init_greedy());
            } else {
                samplers.extend(k.map(|k| sys::llama_sampler_init_top_k(k)));
                // Ahead of the temperature, this power of min-p makes the same cut.
                let min_p = setting.min_p.map(|min_p| min_p.powf(TEMPERATURE));
                samplers.extend(min_p.map(|min_p| sys::llama_sampler_init_min_p(min_p, 1)));
                samplers.push(sys::llama_sampler_init_temp(TEMPERATURE));
                samplers.extend(setting.top_p.map(|p| sys::llama_sampler_init_top_p(p, 1)));
                samplers.push(sys::llama_sampler_init_dist(request.seed as u32));
            }
            Self::new(samplers)
        }
    }

    /// One of llama.cpp's own chains, without the samplers that would do nothing.
    fn named(named: Named, request: &Request) -> Self {
        let (seed, has_dry) = (request.seed as u32, named == Named::DryXtc);
        let mut samplers = Vec::new();
        // SAFETY: the constructors take plain values. Without breakers, DRY reads no vocabulary.
        unsafe {
            if has_dry {
                let (vocab, breakers) = (std::ptr::null(), std::ptr::null_mut());
                let multiplier = Named::DRY_MULTIPLIER;
                let dry = sys::llama_sampler_init_dry(vocab, multiplier, 1.75, 2, 64, breakers, 0);
                for &token in &request.history {
                    sys::llama_sampler_accept(dry, token as i32);
                }
                samplers.push(dry);
            }
            match named {
                Named::Default | Named::DryXtc => samplers.extend([
                    sys::llama_sampler_init_top_k(Named::TOP_K as i32),
                    sys::llama_sampler_init_top_p(Named::TOP_P, 0),
                    sys::llama_sampler_init_min_p(Named::MIN_P, 0),
                ]),
                Named::Typical => {
                    samplers.push(sys::llama_sampler_init_typical(Named::TYPICAL_P, 0))
                }
                Named::TopNSigma => {
                    samplers.push(sys::llama_sampler_init_top_n_sigma(Named::TOP_N_SIGMA))
                }
                Named::Mirostat => {}
            }
            samplers.extend(has_dry.then(|| sys::llama_sampler_init_xtc(1.0, 0.1, 0, seed)));
            samplers.push(sys::llama_sampler_init_temp(TEMPERATURE));
            samplers.push(match named {
                Named::Mirostat => sys::llama_sampler_init_mirostat_v2(seed, 5.0, 0.1),
                _ => sys::llama_sampler_init_dist(seed),
            });
            Self::new(samplers)
        }
    }

    /// Leaves the `count` likeliest tokens with their raw probabilities: `dist` holds its softmax.
    fn reporting(count: u32) -> Self {
        // SAFETY: the constructors take plain values.
        unsafe {
            Self::new([
                sys::llama_sampler_init_dist(0),
                sys::llama_sampler_init_top_k(count as i32),
            ])
        }
    }

    /// Gives the candidates that are left, and the index of the chosen one.
    fn apply<'a>(
        &mut self,
        candidates: &'a mut [sys::llama_token_data],
    ) -> (&'a [sys::llama_token_data], usize) {
        let mut array = sys::llama_token_data_array {
            data: candidates.as_mut_ptr(),
            size: candidates.len(),
            selected: -1,
            sorted: false,
        };
        // SAFETY: the array describes `candidates`. These samplers work in place, and only shrink it.
        let left = unsafe {
            sys::llama_sampler_apply(self.0, &mut array);
            std::slice::from_raw_parts(array.data, array.size)
        };
        (left, array.selected as usize)
    }
}

impl Drop for Chain {
    fn drop(&mut self) {
        // SAFETY: the chain is ours, and is not used again.
        unsafe { sys::llama_sampler_free(self.0) }
    }
}

pub struct Llama<'a, T> {
    workload: &'a Workload<T>,
    /// One for each row.
    chains: Vec<Chain>,
    logprobs: Option<Chain>,
    candidates: Vec<sys::llama_token_data>,
    kept: Rc<[Kept]>,
}

impl<'a, T: Element> Llama<'a, T> {
    pub fn new(workload: &'a Workload<T>, order: Order, kept: Rc<[Kept]>) -> Self {
        let chain = |request| Chain::drawing(&workload.setting, workload.vocab, request, order);
        Self {
            workload,
            chains: workload.requests.iter().map(chain).collect(),
            logprobs: workload.setting.logprobs.map(Chain::reporting),
            candidates: Vec::with_capacity(workload.vocab),
            kept,
        }
    }

    /// A mask or a bias goes in while the array is filled, which is cheaper than a sampler for it.
    fn fill(&mut self, row: usize) {
        let (logits, request) = (self.workload.row(row), &self.workload.requests[row]);
        let candidate = |id: usize, logit| sys::llama_token_data {
            id: id as i32,
            logit,
            p: 0.0,
        };
        let all = logits.iter().map(|logit| logit.widen()).enumerate();
        self.candidates.clear();
        match (&request.mask, &request.bias) {
            (None, None) => self
                .candidates
                .extend(all.map(|(id, logit)| candidate(id, logit))),
            (None, Some(bias)) => {
                let biased = all
                    .zip(bias)
                    .map(|((id, logit), bias)| candidate(id, logit + bias));
                self.candidates.extend(biased);
            }
            (Some(mask), bias) => {
                for (index, mut word) in mask.iter().copied().enumerate() {
                    while word != 0 {
                        let id = index * 32 + word.trailing_zeros() as usize;
                        let Some(logit) = logits.get(id) else { break };
                        let bias = bias.as_ref().map_or(0.0, |bias| bias[id]);
                        self.candidates.push(candidate(id, logit.widen() + bias));
                        word &= word - 1;
                    }
                }
            }
        }
    }
}

impl<T: Element> Contender for Llama<'_, T> {
    fn pass(&mut self) -> Result<()> {
        for row in 0..self.workload.count() {
            self.fill(row);
            let (left, chosen) = self.chains[row].apply(&mut self.candidates);
            black_box(left[chosen].id);
            if let Some(mut chain) = self.logprobs.take() {
                self.fill(row);
                black_box(chain.apply(&mut self.candidates));
                self.logprobs = Some(chain);
            }
        }
        Ok(())
    }

    fn check(&mut self) -> Result<()> {
        for row in 0..self.workload.count() {
            self.fill(row);
            if self.workload.setting.chain == Some(Named::Mirostat) {
                // Ours is the set of a first step.
                self.chains[row] = Chain::named(Named::Mirostat, &self.workload.requests[row]);
            }
            let (left, chosen) = self.chains[row].apply(&mut self.candidates);
            let left = if self.workload.setting.is_greedy {
                &left[chosen..=chosen]
            } else {
                left
            };
            // Top-n-sigma leaves the tokens that it cuts in the array.
            let left = left.iter().filter(|candidate| candidate.logit.is_finite());
            self.kept[row]
                .check_set(left.map(|candidate| candidate.id as usize))
                .with_context(|| format!("llama.cpp differs on row {row}"))?;
        }
        Ok(())
    }
}

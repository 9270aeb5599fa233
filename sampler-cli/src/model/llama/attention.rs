//! One sequence's attention over its cache, its new tokens and a tree of guesses.

use std::iter::successors;
use std::ops::Range;

use candle_core::{Device, Result, Tensor};
use sampler_decode::Guess;

/// Queries attend this many at a time, so that memory grows linearly with a prompt's length.
const QUERY_BLOCK: usize = 128;

/// One layer's keys and values, each `[positions, kv_heads, head_dim]`.
///
/// Tensors are immutable and shared, so a fork or a truncation copies nothing.
#[derive(Clone)]
pub struct KeysAndValues {
    pub keys: Tensor,
    pub values: Tensor,
}

impl KeysAndValues {
    pub fn narrow(&self, start: usize, len: usize) -> Result<Self> {
        Ok(Self {
            keys: self.keys.narrow(0, start, len)?,
            values: self.values.narrow(0, start, len)?,
        })
    }

    pub fn followed_by(&self, next: &Self) -> Result<Self> {
        Ok(Self {
            keys: Tensor::cat(&[&self.keys, &next.keys], 0)?,
            values: Tensor::cat(&[&self.values, &next.values], 0)?,
        })
    }
}

/// What one sequence adds in a forward pass: `appended` tokens after `cached` ones, then guesses.
pub struct Extension<'a> {
    pub cached: usize,
    pub appended: usize,
    pub guesses: &'a [Guess],
}

impl Extension<'_> {
    /// The number of tokens that pass through the model.
    pub fn queries(&self) -> usize {
        self.appended + self.guesses.len()
    }

    /// The sequence's length afterwards.
    pub fn end(&self) -> usize {
        self.cached + self.appended
    }

    /// The position of each query.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        let guessed =
            (0..self.guesses.len()).map(|guess| self.end() - 1 + self.path(guess).count());
        (self.cached..self.end()).chain(guessed)
    }

    /// Attends with `queries`, of shape `[queries, heads, head_dim]`, over `all`, which holds the
    /// cached positions and then the queries' own. Returns `[queries, heads * head_dim]`.
    pub fn attend(&self, queries: &Tensor, all: &KeysAndValues) -> Result<Tensor> {
        let blocks = (0..self.queries()).step_by(QUERY_BLOCK).map(|start| {
            self.attend_block(start..self.queries().min(start + QUERY_BLOCK), queries, all)
        });
        Tensor::cat(&blocks.collect::<Result<Vec<_>>>()?, 0)
    }

    fn attend_block(
        &self,
        block: Range<usize>,
        queries: &Tensor,
        all: &KeysAndValues,
    ) -> Result<Tensor> {
        let (count, visible) = (block.len(), self.cached + block.end);
        let KeysAndValues { keys, values } = all.narrow(0, visible)?;
        let (_, kv_heads, head_dim) = keys.dims3()?;
        // The heads that share a key head become rows of one product, so keys are never repeated.
        let queries = (queries.narrow(0, block.start, count)? / (head_dim as f64).sqrt())?
            .transpose(0, 1)?
            .reshape((kv_heads, (), head_dim))?;
        let scores = queries
            .matmul(&keys.permute((1, 2, 0))?)?
            .reshape(((), count, visible))?
            .broadcast_add(&self.mask(block)?)?;
        candle_nn::ops::softmax_last_dim(&scores)?
            .reshape((kv_heads, (), visible))?
            .matmul(&values.transpose(0, 1)?)?
            .reshape(((), count, head_dim))?
            .transpose(0, 1)?
            .reshape((count, ()))
    }

    /// 0 where a query of `block` may see a key, and -inf elsewhere.
    fn mask(&self, block: Range<usize>) -> Result<Tensor> {
        let (count, visible) = (block.len(), self.cached + block.end);
        let mut mask = vec![f32::NEG_INFINITY; count * visible];
        for (query, row) in block.zip(mask.chunks_mut(visible)) {
            row[..self.end().min(self.cached + query + 1)].fill(0.0);
            if let Some(guess) = query.checked_sub(self.appended) {
                self.path(guess)
                    .for_each(|node| row[self.end() + node] = 0.0);
            }
        }
        Tensor::from_vec(mask, (count, visible), &Device::Cpu)
    }

    /// A guess and its ancestors.
    fn path(&self, guess: usize) -> impl Iterator<Item = usize> {
        successors(Some(guess), |&node| self.guesses[node].parent)
    }
}

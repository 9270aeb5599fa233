//! The weights of a Llama-family transformer, and its forward pass in `f32`.

use candle_core::{Module, Result, Tensor};
use candle_nn::{Embedding, Linear, RmsNorm, VarBuilder};

use super::attention::{Extension, KeysAndValues};
use super::config::Config;
use super::rope::Rotation;

/// One sequence in a forward pass.
pub struct Branch<'a> {
    pub extension: Extension<'a>,
    /// An entry for each layer, or none for a new sequence.
    pub cache: &'a [KeysAndValues],
    /// Receives the cache with the appended tokens in it.
    pub extended_cache: Vec<KeysAndValues>,
}

pub struct Network {
    embedding: Embedding,
    layers: Vec<Layer>,
    norm: RmsNorm,
    head: Linear,
}

impl Network {
    pub fn new(config: &Config, weights: &VarBuilder) -> Result<Self> {
        let embedding = candle_nn::embedding(
            config.vocab,
            config.hidden,
            weights.pp("model.embed_tokens"),
        )?;
        let head = if config.tied_embeddings {
            Linear::new(embedding.embeddings().clone(), None)
        } else {
            linear(config.hidden, config.vocab, weights.pp("lm_head"))?
        };
        let layers = (0..config.layers)
            .map(|index| Layer::new(config, &weights.pp("model.layers").pp(index)))
            .collect::<Result<_>>()?;
        Ok(Self {
            embedding,
            layers,
            norm: norm(config, weights.pp("model.norm"))?,
            head,
        })
    }

    /// The final hidden state of each of `tokens`, which hold the branches' queries one after another.
    ///
    /// All branches share each pass over the weights, which is what a step costs on a CPU.
    pub fn hidden_states(
        &self,
        tokens: &Tensor,
        rotation: &Rotation,
        branches: &mut [Branch],
    ) -> Result<Tensor> {
        let mut x = self.embedding.forward(tokens)?;
        for (index, layer) in self.layers.iter().enumerate() {
            x = (layer.attention(&x, index, rotation, branches)? + x)?;
            x = (layer.feed_forward(&x)? + x)?;
        }
        self.norm.forward(&x)
    }

    pub fn logits(&self, hidden_states: &Tensor) -> Result<Tensor> {
        self.head.forward(hidden_states)
    }
}

struct Layer {
    head_dim: usize,
    attention_norm: RmsNorm,
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
    feed_forward_norm: RmsNorm,
    gate: Linear,
    up: Linear,
    down: Linear,
}

impl Layer {
    fn new(config: &Config, weights: &VarBuilder) -> Result<Self> {
        let Config {
            hidden,
            intermediate,
            head_dim,
            ..
        } = *config;
        let (query_width, kv_width) = (config.heads * head_dim, config.kv_heads * head_dim);
        Ok(Self {
            head_dim,
            attention_norm: norm(config, weights.pp("input_layernorm"))?,
            query: linear(hidden, query_width, weights.pp("self_attn.q_proj"))?,
            key: linear(hidden, kv_width, weights.pp("self_attn.k_proj"))?,
            value: linear(hidden, kv_width, weights.pp("self_attn.v_proj"))?,
            output: linear(query_width, hidden, weights.pp("self_attn.o_proj"))?,
            feed_forward_norm: norm(config, weights.pp("post_attention_layernorm"))?,
            gate: linear(hidden, intermediate, weights.pp("mlp.gate_proj"))?,
            up: linear(hidden, intermediate, weights.pp("mlp.up_proj"))?,
            down: linear(intermediate, hidden, weights.pp("mlp.down_proj"))?,
        })
    }

    fn attention(
        &self,
        x: &Tensor,
        layer: usize,
        rotation: &Rotation,
        branches: &mut [Branch],
    ) -> Result<Tensor> {
        let x = self.attention_norm.forward(x)?;
        let heads = |projection: &Linear| {
            projection
                .forward(&x)?
                .reshape((x.dim(0)?, (), self.head_dim))
        };
        let queries = rotation.apply(&heads(&self.query)?)?;
        let new = KeysAndValues {
            keys: rotation.apply(&heads(&self.key)?)?,
            values: heads(&self.value)?,
        };

        let mut attended = Vec::with_capacity(branches.len());
        let mut start = 0;
        for Branch {
            extension,
            cache,
            extended_cache,
        } in branches
        {
            let count = extension.queries();
            let own = new.narrow(start, count)?;
            let all = match cache.get(layer) {
                Some(cached) => cached.followed_by(&own)?,
                None => own,
            };
            attended.push(extension.attend(&queries.narrow(0, start, count)?, &all)?);
            extended_cache.push(all.narrow(0, extension.end())?);
            start += count;
        }
        self.output.forward(&Tensor::cat(&attended, 0)?)
    }

    fn feed_forward(&self, x: &Tensor) -> Result<Tensor> {
        let x = self.feed_forward_norm.forward(x)?;
        self.down
            .forward(&(self.gate.forward(&x)?.silu()? * self.up.forward(&x)?)?)
    }
}

fn linear(inputs: usize, outputs: usize, weights: VarBuilder) -> Result<Linear> {
    candle_nn::linear_b(inputs, outputs, weights.contains_tensor("bias"), weights)
}

fn norm(config: &Config, weights: VarBuilder) -> Result<RmsNorm> {
    candle_nn::rms_norm(config.hidden, config.norm_epsilon, weights)
}

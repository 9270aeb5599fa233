//! A Llama-family model behind the decoding loop's [`Model`] trait.
//!
//! candle's ready-made Llama scores only the last position and cannot shorten its cache, which
//! rules out prompt logprobs, lookahead and drafting.

mod attention;
mod config;
mod network;
mod rope;
#[cfg(test)]
mod tests;
mod weights;

use std::collections::HashMap;

use anyhow::{Context, Result};
use candle_core::{Device, Tensor};
use sampler_decode::{Input, Model, ModelError, ModelInfo, SequenceId};
use sampler_host::Logits;

use self::attention::{Extension, KeysAndValues};
pub use self::config::Config;
use self::network::{Branch, Network};
use super::ModelFiles;

/// The one additional output: the normalised state from which a row's logits are made.
const HIDDEN_STATES: &str = "hidden_states";

/// A model that runs on the CPU in `f32`, with a cache for each sequence.
pub struct Llama {
    config: Config,
    network: Network,
    caches: HashMap<SequenceId, Cache>,
    /// The rows of the last forward pass.
    logits: Vec<f32>,
    hidden_states: Vec<Vec<f32>>,
}

#[derive(Clone, Default)]
struct Cache {
    len: usize,
    layers: Vec<KeysAndValues>,
}

impl Llama {
    /// Loads the weights that `config` describes.
    pub fn load(files: &ModelFiles, config: Config) -> Result<Self> {
        let network = Network::new(&config, &weights::load(files)?)
            .context("its weights do not match its config.json")?;
        Ok(Self {
            config,
            network,
            caches: HashMap::new(),
            logits: Vec::new(),
            hidden_states: Vec::new(),
        })
    }
}

impl Model for Llama {
    fn info(&self) -> ModelInfo {
        let mut info = ModelInfo::new(self.config.vocab, self.config.context);
        info.end_ids.clone_from(&self.config.end_ids);
        info.scores_guesses = true;
        info.additional_outputs = vec![HIDDEN_STATES.to_owned()];
        info
    }

    fn forward(&mut self, inputs: &[Input<'_>]) -> Result<Logits<'_>, ModelError> {
        let empty = Cache::default();
        let (mut tokens, mut positions, mut scored, mut branches) =
            (vec![], vec![], vec![], vec![]);
        for input in inputs {
            let cache = self.caches.get(&input.sequence).unwrap_or(&empty);
            let extension = Extension {
                cached: cache.len,
                appended: input.tokens.len(),
                guesses: input.guesses,
            };
            tokens.extend(input.tokens);
            tokens.extend(input.guesses.iter().map(|guess| guess.token));
            positions.extend(extension.positions());
            scored.extend((tokens.len() - input.rows()..tokens.len()).map(|row| row as u32));
            branches.push(Branch {
                extension,
                cache: &cache.layers,
                extended_cache: Vec::new(),
            });
        }

        let tokens = Tensor::new(tokens, &Device::Cpu)?;
        let hidden_states = self
            .network
            .hidden_states(&tokens, &self.config.rope.at(&positions)?, &mut branches)?
            .index_select(&Tensor::new(scored, &Device::Cpu)?, 0)?;
        self.logits = self
            .network
            .logits(&hidden_states)?
            .flatten_all()?
            .to_vec1()?;
        self.hidden_states = hidden_states.to_vec2()?;

        let caches: Vec<_> = branches
            .into_iter()
            .map(|branch| Cache {
                len: branch.extension.end(),
                layers: branch.extended_cache,
            })
            .collect();
        self.caches
            .extend(inputs.iter().map(|input| input.sequence).zip(caches));
        Ok(Logits::new(&self.logits, self.config.vocab)?)
    }

    fn fork(&mut self, parent: SequenceId, child: SequenceId) -> Result<(), ModelError> {
        let cache = self.caches.get(&parent).cloned().unwrap_or_default();
        self.caches.insert(child, cache);
        Ok(())
    }

    fn truncate(&mut self, sequence: SequenceId, len: usize) -> Result<(), ModelError> {
        let cache = self.caches.entry(sequence).or_default();
        let layers = cache.layers.iter().map(|layer| layer.narrow(0, len));
        *cache = Cache {
            len,
            layers: layers.collect::<Result<_, _>>()?,
        };
        Ok(())
    }

    fn release(&mut self, sequence: SequenceId) {
        self.caches.remove(&sequence);
    }

    fn additional_output(&mut self, name: &str, row: usize) -> Result<Vec<f32>, ModelError> {
        let state = self
            .hidden_states
            .get(row)
            .filter(|_| name == HIDDEN_STATES);
        Ok(state
            .ok_or_else(|| format!("the model has no output {name:?} at row {row}"))?
            .clone())
    }
}

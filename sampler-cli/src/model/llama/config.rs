//! A model's `config.json`, checked against what the forward pass implements.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::rope::Rope;
use crate::model::ModelFiles;

/// These differ only in biases, which the weights reveal, and in a sliding window.
const MODEL_TYPES: [&str; 3] = ["llama", "mistral", "qwen2"];

/// Far above any real model's, and small enough that products of sizes cannot overflow.
const MAX_SIZE: usize = 1 << 24;

/// The sizes and settings of a model that we can run.
#[derive(Debug)]
pub struct Config {
    pub(super) vocab: usize,
    pub(super) hidden: usize,
    pub(super) intermediate: usize,
    pub(super) layers: usize,
    pub(super) heads: usize,
    pub(super) kv_heads: usize,
    pub(super) head_dim: usize,
    pub(super) context: usize,
    pub(super) norm_epsilon: f64,
    pub(super) tied_embeddings: bool,
    pub(super) rope: Rope,
    pub(super) end_ids: Vec<u32>,
}

impl Config {
    /// Reads the small files that describe a model, so that a wrong one is refused before its
    /// weights are downloaded.
    pub fn read(files: &ModelFiles) -> Result<Self> {
        let config = files
            .json("config.json")?
            .context("it has no config.json")?;
        let mut config = Self::new(&config).context("its config.json is not supported")?;
        let generation: Value = files.json("generation_config.json")?.unwrap_or_default();
        if let Some(ids) = end_ids(&generation).context("cannot read generation_config.json")? {
            config.end_ids = ids;
        }
        Ok(config)
    }

    pub(super) fn new(json: &Value) -> Result<Self> {
        let model_type: String = field(json, "model_type")?.context("model_type is missing")?;
        ensure!(
            MODEL_TYPES.contains(&model_type.as_str()),
            "model_type is {model_type:?}, and only {MODEL_TYPES:?} can be run"
        );
        ensure!(
            json["quantization_config"].is_null(),
            "the weights are quantised"
        );
        let activation = field(json, "hidden_act")?.unwrap_or("silu");
        ensure!(
            activation == "silu",
            "hidden_act is {activation:?}, not \"silu\""
        );
        ensure!(json["rope_interleaved"] != true, "rope_interleaved is set");

        let size = |name, default: Option<usize>| {
            let size = field(json, name)?
                .or(default)
                .with_context(|| format!("{name} is missing"))?;
            ensure!((1..=MAX_SIZE).contains(&size), "{name} is {size}");
            Ok(size)
        };
        let hidden = size("hidden_size", None)?;
        let heads = size("num_attention_heads", None)?;
        let kv_heads = size("num_key_value_heads", Some(heads))?;
        ensure!(
            heads % kv_heads == 0,
            "num_key_value_heads does not divide num_attention_heads"
        );
        let head_dim = size("head_dim", Some(hidden / heads))?;
        ensure!(head_dim % 2 == 0, "head_dim is odd");

        let mut context = size("max_position_embeddings", None)?;
        if json["use_sliding_window"] != false {
            // Until the window is full, sliding attention is plain attention.
            context = context.min(size("sliding_window", Some(context))?);
        }
        Ok(Self {
            vocab: size("vocab_size", None)?,
            hidden,
            intermediate: size("intermediate_size", None)?,
            layers: size("num_hidden_layers", None)?,
            heads,
            kv_heads,
            head_dim,
            context,
            norm_epsilon: field(json, "rms_norm_eps")?.unwrap_or(1e-6),
            tied_embeddings: field(json, "tie_word_embeddings")?.unwrap_or(false),
            rope: Rope::new(json, head_dim)?,
            end_ids: end_ids(json)?.unwrap_or_default(),
        })
    }
}

/// The value of `name`, or `None` if it is absent or null.
pub(super) fn field<'a, T: Deserialize<'a>>(json: &'a Value, name: &str) -> Result<Option<T>> {
    Option::deserialize(&json[name]).with_context(|| format!("{name} is wrong"))
}

fn end_ids(json: &Value) -> Result<Option<Vec<u32>>> {
    const NAME: &str = "eos_token_id";
    if json[NAME].is_array() {
        field(json, NAME)
    } else {
        Ok(field(json, NAME)?.map(|id| vec![id]))
    }
}

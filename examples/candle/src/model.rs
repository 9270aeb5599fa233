//! Loads a Llama and its tokenizer.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Error, Result};
use candle_core::{DType, Device};
use candle_nn::VarBuilder;
use candle_transformers::models::llama::{Config, Llama, LlamaConfig};
use tokenizers::Tokenizer;

pub struct Model {
    pub llama: Llama,
    pub config: Config,
    tokenizer: Tokenizer,
}

impl Model {
    pub fn load(folder: Option<PathBuf>) -> Result<Self> {
        let folder = folder.or_else(cached_model).context(
            "SmolLM2 is not in the Hugging Face cache: name a model's folder, or run `sampler generate` once",
        )?;
        let read = |name: &str| {
            let path = folder.join(name);
            fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let config: LlamaConfig = serde_json::from_slice(&read("config.json")?)?;
        let config = config.into_config(false);
        let weights = read("model.safetensors")?;
        let weights = VarBuilder::from_buffered_safetensors(weights, DType::F32, &Device::Cpu)?;
        Ok(Self {
            llama: Llama::load(weights, &config)?,
            tokenizer: Tokenizer::from_bytes(read("tokenizer.json")?).map_err(Error::msg)?,
            config,
        })
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let encoding = self.tokenizer.encode(text, true).map_err(Error::msg)?;
        Ok(encoding.get_ids().to_vec())
    }

    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.tokenizer.decode(tokens, true).map_err(Error::msg)
    }
}

fn cached_model() -> Option<PathBuf> {
    let under = |variable, rest| Some(PathBuf::from(env::var_os(variable)?).join(rest));
    let cache = under("HF_HUB_CACHE", "")
        .or_else(|| under("HF_HOME", "hub"))
        .or_else(|| under("XDG_CACHE_HOME", "huggingface/hub"))
        .or_else(|| Some(env::home_dir()?.join(".cache/huggingface/hub")))?;
    let model = cache.join("models--HuggingFaceTB--SmolLM2-135M-Instruct");
    let commit = fs::read_to_string(model.join("refs/main")).ok()?;
    Some(model.join("snapshots").join(commit.trim()))
}

//! Loads a model's safetensors weights, from one file or from shards.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device};
use candle_nn::VarBuilder;
use serde::Deserialize;

use crate::model::ModelFiles;

const SINGLE_FILE: &str = "model.safetensors";

#[derive(Deserialize)]
struct Index {
    /// The shard that holds each tensor.
    weight_map: HashMap<String, String>,
}

/// Reads every tensor. Each is widened to `f32` when the network takes it.
pub fn load(files: &ModelFiles) -> Result<VarBuilder<'static>> {
    let mut tensors = HashMap::new();
    for shard in shards(files)? {
        let loaded = candle_core::safetensors::load(files.require(&shard)?, &Device::Cpu);
        for (name, tensor) in loaded.with_context(|| format!("{shard} is damaged or truncated"))? {
            let dtype = tensor.dtype();
            ensure!(
                matches!(dtype, DType::BF16 | DType::F16 | DType::F32 | DType::F64),
                "tensor {name:?} is {dtype:?}, and quantised weights are not supported"
            );
            tensors.insert(name, tensor);
        }
    }
    Ok(VarBuilder::from_tensors(tensors, DType::F32, &Device::Cpu))
}

fn shards(files: &ModelFiles) -> Result<BTreeSet<String>> {
    if files.find(SINGLE_FILE)?.is_some() {
        return Ok([SINGLE_FILE.to_owned()].into());
    }
    let index: Index = files
        .json("model.safetensors.index.json")?
        .with_context(|| {
            format!(
                "it has no {SINGLE_FILE} or index of shards; .bin and GGUF weights are not read"
            )
        })?;
    Ok(index.weight_map.into_values().collect())
}

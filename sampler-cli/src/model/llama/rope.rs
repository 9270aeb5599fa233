//! Rotary position embeddings.

use std::f32::consts::TAU;

use anyhow::{Context, Result, bail, ensure};
use candle_core::{Device, Tensor};
use serde_json::Value;

use super::config::field;

/// The angle by which each pair of a head's features turns from one position to the next.
#[derive(Debug)]
pub struct Rope {
    pub(super) frequencies: Vec<f32>,
}

impl Rope {
    /// Reads the settings from a model's `config.json`.
    pub fn new(config: &Value, head_dim: usize) -> Result<Self> {
        // transformers 5 gathered `rope_scaling` and `rope_theta` into `rope_parameters`.
        let scaling = match &config["rope_scaling"] {
            Value::Null => &config["rope_parameters"],
            scaling => scaling,
        };
        let setting = |name, default: Option<f32>| {
            let value = field(scaling, name)?.or(field(config, name)?).or(default);
            let value = value.with_context(|| format!("the rope setting {name} is missing"))?;
            ensure!(
                value > 0.0 && value.is_finite(),
                "the rope setting {name} is {value}"
            );
            Ok(value)
        };
        ensure!(
            setting("partial_rotary_factor", Some(1.0))? == 1.0,
            "partial_rotary_factor is not 1"
        );

        // In f32, because that is how the models were trained.
        let theta = setting("rope_theta", Some(10_000.0))?;
        let plain =
            (0..head_dim / 2).map(|pair| theta.powf((2 * pair) as f32 / head_dim as f32).recip());
        let frequencies = match field(scaling, "rope_type")?.or(field(scaling, "type")?) {
            None | Some("default") => plain.collect(),
            Some("linear") => {
                let factor = setting("factor", None)?;
                plain.map(|frequency| frequency / factor).collect()
            }
            Some("llama3") => {
                let factor = setting("factor", None)?;
                let (low, high) = (
                    setting("low_freq_factor", None)?,
                    setting("high_freq_factor", None)?,
                );
                ensure!(low < high, "low_freq_factor is not below high_freq_factor");
                let trained_context = setting("original_max_position_embeddings", None)?;
                // Pairs that turned few times within the trained context slow down by `factor`,
                // those that turned often stay, and the ones between are blended.
                let scale = |frequency: f32| {
                    let turns = trained_context * frequency / TAU;
                    let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
                    frequency * (kept + (1.0 - kept) / factor)
                };
                plain.map(scale).collect()
            }
            Some(other) => {
                bail!("rope scaling is {other:?}, and only \"linear\" and \"llama3\" can be run")
            }
        };
        Ok(Self { frequencies })
    }

    /// The rotation of tokens at `positions`.
    pub fn at(&self, positions: &[usize]) -> candle_core::Result<Rotation> {
        let angles = positions.iter().flat_map(|&position| {
            self.frequencies
                .iter()
                .map(move |frequency| position as f32 * frequency)
        });
        let angles = Tensor::from_iter(angles, &Device::Cpu)?.reshape((positions.len(), ()))?;
        Ok(Rotation {
            cos: angles.cos()?,
            sin: angles.sin()?,
        })
    }
}

/// The cosines and sines for the tokens of one forward pass.
pub struct Rotation {
    cos: Tensor,
    sin: Tensor,
}

impl Rotation {
    /// Turns queries or keys of shape `[tokens, heads, head_dim]`.
    pub fn apply(&self, heads: &Tensor) -> candle_core::Result<Tensor> {
        candle_nn::rotary_emb::rope_thd(&heads.unsqueeze(0)?, &self.cos, &self.sin)?.squeeze(0)
    }
}

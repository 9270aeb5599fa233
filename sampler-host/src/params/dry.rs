//! Puts DRY's parameters in the form that a slot holds.

use sampler_kernels::slot::{DryRules, MAX_DRY_EXPONENT};

use super::SamplingParamsBuilder;

/// The tables that follow from the parameters alone, but for the breakers of one token.
#[derive(Debug, Default)]
pub(crate) struct DryTables {
    /// The [`DryRules`] and the biases after them.
    pub rules: Vec<u32>,
    /// The breakers of several tokens.
    pub breaker_tree: Vec<u32>,
}

impl DryTables {
    pub(super) fn new(fields: &SamplingParamsBuilder) -> Self {
        let values = fields.values();
        let biases = biases(values.dry_multiplier, values.dry_base);
        let rules = DryRules {
            allowed: values.dry_allowed_length,
            longest: values.dry_allowed_length + biases.len() as u32 - 1,
            window: values.dry_penalty_last_n,
        };
        let biases = biases.iter().map(|bias| bias.to_bits());

        let long = fields.dry_breaker_ids.iter().filter(|run| run.len() > 1);
        let mut reversed = Vec::from_iter(long.map(|run| run.iter().rev().copied().collect()));
        reversed.sort_unstable();
        let mut breaker_tree = Vec::new();
        write_node(&reversed, 0, &mut breaker_tree);
        Self {
            rules: rules.to_words().into_iter().chain(biases).collect(),
            breaker_tree,
        }
    }
}

/// `-multiplier * base^n`, for each `n` from 0 until the power stops growing. Products of f64 have
/// the same bits everywhere, which `powf` does not.
fn biases(multiplier: f32, base: f32) -> Vec<f32> {
    /// 2^128, at which llama.cpp stops too.
    const LARGEST_POWER: f64 = u128::MAX as f64;
    let next = |&power: &f64| {
        Some(power * f64::from(base)).filter(|&next| next > power && next <= LARGEST_POWER)
    };
    std::iter::successors(Some(1.0), next)
        .take(MAX_DRY_EXPONENT as usize + 1)
        .map(|power| -((f64::from(multiplier) * power) as f32).min(f32::MAX))
        .collect()
}

/// Appends the node for sorted runs that share their first `depth` tokens, and then its children.
fn write_node(runs: &[Vec<u32>], depth: usize, tree: &mut Vec<u32>) {
    let children = || runs.chunk_by(|first, second| first[depth] == second[depth]);
    tree.push(children().count() as u32);
    let pairs = tree.len();
    tree.extend(children().flat_map(|child| [child[0][depth], 0]));
    for (index, child) in children().enumerate() {
        // A run that is complete here comes first, and makes the longer ones needless.
        if child[0].len() > depth + 1 {
            tree[pairs + 2 * index + 1] = tree.len() as u32;
            write_node(child, depth + 1, tree);
        }
    }
}

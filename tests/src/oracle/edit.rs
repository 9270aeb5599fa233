//! Biases, penalties and bans, each operation rounded to f32.

use std::collections::BTreeMap;

use sampler_host::{RowError, Stage};

use crate::Request;

const BANNED: f32 = f32::NEG_INFINITY;

/// The row after all of the request's edits. It may have nothing left.
pub fn edit(request: &Request, row: &[f32]) -> Result<Vec<f32>, RowError> {
    edit_with(request, row, |_| ())
}

/// [`edit`], with the caller's processor between the biases and the penalties.
pub fn edit_with(
    request: &Request,
    row: &[f32],
    processor: impl FnOnce(&mut [f32]),
) -> Result<Vec<f32>, RowError> {
    check_valid(row)?;
    let mut biased = row.to_vec();
    add_biases(request, &mut biased);
    let mut edited = biased.clone();
    processor(&mut edited);
    check_valid(&edited)?;
    for (logit, before) in edited.iter_mut().zip(biased) {
        if before == BANNED {
            *logit = BANNED;
        }
    }
    let history = [&request.prompt[..], &request.output].concat();
    if runs(request, Stage::Penalties) {
        penalise(request, &history, &mut edited);
    }
    if runs(request, Stage::Dry) {
        for (id, penalty) in super::dry::penalties(&request.fields, &history) {
            let logit = &mut edited[id as usize];
            if *logit != BANNED {
                *logit = finite(*logit - penalty);
            }
        }
    }
    ban(request, &history, &mut edited);
    Ok(hold_back_ends(request, edited))
}

fn runs(request: &Request, stage: Stage) -> bool {
    let fields = &request.fields;
    let is_listed = (fields.samplers.as_ref()).is_none_or(|stages| stages.contains(&stage));
    is_listed && fields.mirostat.unwrap_or(0) == 0
}

fn check_valid(row: &[f32]) -> Result<(), RowError> {
    match row
        .iter()
        .any(|&logit| logit.is_nan() || logit == f32::INFINITY)
    {
        true => Err(RowError::InvalidLogit),
        false => Ok(()),
    }
}

fn finite(value: f32) -> f32 {
    value.clamp(f32::MIN, f32::MAX)
}

fn add_biases(request: &Request, row: &mut [f32]) {
    let dense = (0..).zip(request.fields.embedding_bias.iter().flatten());
    let sparse = request
        .fields
        .logit_bias
        .iter()
        .map(|(&id, bias)| (id, bias));
    for (id, &bias) in dense.chain(sparse) {
        let logit = &mut row[id as usize];
        *logit = if *logit == BANNED || bias == BANNED {
            BANNED
        } else {
            finite(*logit + bias)
        };
    }
}

fn penalise(request: &Request, history: &[u32], row: &mut [f32]) {
    let fields = &request.fields;
    let window = fields.penalty_last_n.map_or(usize::MAX, |n| n as usize);
    let ignored = request
        .prompt
        .len()
        .min(fields.prompt_ignore_length.unwrap_or(0) as usize);
    let mut counts = BTreeMap::new();
    for (position, &id) in history.iter().enumerate().rev().take(window) {
        *counts.entry(id).or_insert(0u32) += u32::from(position >= ignored);
    }
    let repetition = fields.repetition_penalty.unwrap_or(1.0);
    for (id, count) in counts {
        let logit = &mut row[id as usize];
        if *logit == BANNED {
            continue;
        }
        *logit = finite(if *logit > 0.0 {
            *logit / repetition
        } else {
            *logit * repetition
        });
        if count > 0 {
            *logit = finite(*logit - count as f32 * fields.frequency_penalty.unwrap_or(0.0));
            *logit = finite(*logit - fields.presence_penalty.unwrap_or(0.0));
        }
    }
}

fn ban(request: &Request, history: &[u32], row: &mut [f32]) {
    let fields = &request.fields;
    let ngrams = fields.no_repeat_ngram_size.filter(|&size| size > 0);
    let runs = (fields.bad_token_ids.chunks(1))
        .chain(fields.bad_token_sequences.iter().map(Vec::as_slice))
        .chain(
            ngrams
                .into_iter()
                .flat_map(|size| history.windows(size as usize)),
        );
    for run in runs {
        let (&last, beginning) = run.split_last().expect("no run is empty");
        if history.ends_with(beginning) {
            row[last as usize] = BANNED;
        }
    }
    if let Some(allowed) = &fields.allowed_token_ids {
        let mut kept = vec![BANNED; row.len()];
        for &id in allowed {
            kept[id as usize] = row[id as usize];
        }
        row.copy_from_slice(&kept);
    }
    if let Some(mask) = &request.mask {
        for (id, logit) in row.iter_mut().enumerate() {
            if mask[id / 32] >> (id % 32) & 1 == 0 {
                *logit = BANNED;
            }
        }
    }
}

fn hold_back_ends(request: &Request, row: Vec<f32>) -> Vec<f32> {
    let fields = &request.fields;
    if request.output.len() >= fields.min_tokens.unwrap_or(0) as usize {
        return row;
    }
    let mut held = row.clone();
    for &id in fields.end_id.iter().chain(&fields.stop_token_ids) {
        held[id as usize] = BANNED;
    }
    if held.iter().all(|&logit| logit == BANNED) {
        row
    } else {
        held
    }
}

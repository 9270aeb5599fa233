//! llama.cpp's server.

mod bias;
mod samplers;

use serde_json::{Value, json};

use super::body::Body;
use super::common::{self, NO_LIMIT, clamp, is_at_most};
use super::tool_calls;
use crate::{GenerationParams, Result};

const FOR_THE_CALLER: &[&str] = &[
    "add_generation_prompt",
    "backend_sampling",
    "cache_prompt",
    "chat_format",
    "chat_parser",
    "chat_template_kwargs",
    "continue_final_message",
    "echo",
    "generation_prompt",
    "id_slot",
    "lora",
    "messages",
    "model",
    "n_cache_reuse",
    "n_discard",
    "n_keep",
    "parse_tool_calls",
    "prompt",
    "reasoning_control",
    "reasoning_effort",
    "reasoning_format",
    "response_fields",
    "return_progress",
    "return_tokens",
    "sse_ping_interval",
    "stream",
    "stream_options",
    "timings_per_token",
    "verbose",
];

/// The server's seeds have 32 bits, so these are one value.
pub(super) const RANDOM_SEEDS: [f64; 2] = [-1.0, u32::MAX as f64];

/// What `logprobs` reports without `top_logprobs`.
const DEFAULT_TOP_LOGPROBS: u32 = 20;

/// All three penalties count the prompt, as far as their window reaches.
pub(super) fn defaults() -> GenerationParams {
    common::defaults()
        .temperature_last(true)
        .temperature(0.8)
        .top_k(40)
        .top_p(0.95)
        .min_p(0.05)
        .penalty_last_n(64)
}

pub(super) fn read(body: &mut Body) {
    // A chat template writes the start token itself.
    body.params.add_special_tokens = body.is_completion();
    body.hand_back(FOR_THE_CALLER);

    let spellings = ["n_predict", "max_completion_tokens", "max_tokens"];
    body.converted(&spellings, "max_tokens", |count| {
        // Older servers took -2 for "until the context is full".
        match is_at_most(&count, -1.0) {
            true => NO_LIMIT.into(),
            false => count,
        }
    });
    body.renamed(&["n_cmpl", "n"], "n");
    body.renamed(&["ignore_eos"], "ban_eos");
    body.with(&["stop"], stop);
    body.lacking("n_indent", |spaces| is_at_most(spaces, 0.0));
    body.lacking("t_max_predict_ms", |time| is_at_most(time, 0.0));

    read_usual_samplers(body);
    read_further_samplers(body);
    body.with(&["samplers"], samplers::read);
    body.with(&["logit_bias"], bias::read);
    read_guide(body);
    read_reasoning(body);
    read_reports(body);
}

/// What Ollama hands on to this server too. The server clamps a value where we would refuse it.
pub(super) fn read_usual_samplers(body: &mut Body) {
    clamped(body, &["temperature", "top_k"], f64::INFINITY);
    clamped(body, &["top_p", "min_p", "typical_p"], 1.0);
    body.renamed(&["repeat_penalty"], "repetition_penalty");
    body.renamed(&["repeat_last_n"], "penalty_last_n");
    body.same(&["presence_penalty", "frequency_penalty"]);
    common::seed(body, &RANDOM_SEEDS);
}

fn read_further_samplers(body: &mut Body) {
    body.same(&["min_keep", "top_n_sigma", "dynatemp_exponent"]);
    clamped(body, &["dynatemp_range"], f64::INFINITY);
    clamped(body, &["xtc_probability", "xtc_threshold"], 1.0);
    clamped(body, &["mirostat"], 2.0);
    body.same(&["mirostat_tau", "mirostat_eta"]);
    body.same(&["dry_multiplier", "dry_allowed_length"]);
    body.same(&["dry_penalty_last_n", "dry_sequence_breakers"]);
    body.converted(&["dry_base"], "dry_base", |base| match base.as_f64() {
        Some(..1.0) => Value::Null,
        _ => base,
    });
}

fn clamped(body: &mut Body, fields: &[&'static str], most: f64) {
    for field in fields {
        body.with(&[field], |body, value| {
            body.set(field, clamp(value, 0.0, most))
        });
    }
}

/// The model's stop strings hold unless the body has some of its own.
fn stop(body: &mut Body, strings: Value) -> Result<()> {
    let mut strings: Vec<String> = body.typed(strings)?;
    strings.retain(|string| !string.is_empty());
    match strings.is_empty() {
        true => Ok(()),
        false => body.set("stop", strings.into()),
    }
}

fn read_guide(body: &mut Body) {
    body.with(&["grammar"], |body, source| match source == "" {
        true => Ok(()),
        false => body.set_guide(json!({"grammar": source})),
    });
    body.with(&["json_schema"], |body, schema| {
        match schema == json!({}) && !body.is_completion() {
            true => body.set_guide(json!({"json_object": true})),
            false => body.set_guide(json!({"json": schema})),
        }
    });
    body.with(&["response_format"], common::response_format);
    if body.params.guided_decoding.is_some() {
        body.with(&["grammar_lazy"], |body, is_lazy| {
            if !body.typed::<bool>(is_lazy)? {
                return Ok(());
            }
            if (body.unread.get("grammar_triggers")).is_none_or(|list| *list == json!([])) {
                return Err(body.refusal("needs `grammar_triggers`"));
            }
            body.same(&["grammar_triggers"]);
            Ok(())
        });
    }
    tool_calls::read(body);
}

fn read_reasoning(body: &mut Body) {
    let spellings = ["reasoning_budget_tokens", "thinking_budget_tokens"];
    body.renamed(&spellings, "reasoning_budget_tokens");
    body.renamed(&["reasoning_budget_start_tag"], "reasoning_start_str");
    let spellings = ["reasoning_budget_end_tags", "reasoning_budget_end_tag"];
    body.renamed(&spellings, "reasoning_end_str");
    if body.params.reasoning_budget_tokens.is_some() {
        body.same(&["reasoning_budget_message"]);
    }
}

fn read_reports(body: &mut Body) {
    common::logprobs(body, DEFAULT_TOP_LOGPROBS);
    body.converted(&["n_probs"], "logprobs", |top| {
        clamp(top, 0.0, f64::INFINITY)
    });
    body.params.logprobs.take_if(|top| *top == 0);
    body.with(&["post_sampling_probs"], |body, on| {
        let mode = if body.typed(on)? { "processed" } else { "raw" };
        body.set("logprobs_mode", mode.into())
    });
    // The server shows the special tokens that are listed. We can show only all or none.
    body.with(&["preserved_tokens"], |body, tokens| {
        if !body.typed::<Vec<String>>(tokens)?.is_empty() {
            body.params.skip_special_tokens = false;
            body.params.spaces_between_special_tokens = false;
        }
        Ok(())
    });
}

//! vLLM's OpenAI-style server.

use sampler_host::Stage;
use serde_json::{Map, Value, json};

use super::body::Body;
use super::common::{self, is_at_most};
use super::{openai, tool_calls};
use crate::Result;

const FOR_THE_CALLER: &[&str] = &[
    "add_generation_prompt",
    "cache_salt",
    "chat_template",
    "chat_template_kwargs",
    "continue_final_message",
    "documents",
    "ec_transfer_params",
    "include_reasoning",
    "kv_transfer_params",
    "media_io_kwargs",
    "mm_payload",
    "mm_processor_kwargs",
    "priority",
    "prompt_embeds",
    "request_id",
    "return_mm_kwargs",
    "return_prompt_text",
    "return_token_ids",
    "return_token_offsets",
    "return_tokens_as_token_ids",
    "return_weight_versions",
    "routed_experts_prompt_start",
    "session_id",
    "stream_interval",
    "vllm_xargs",
];

/// Min-p comes before top-p, which then sees less mass. The stages that vLLM lacks keep their places.
const MIN_P_FIRST: [Stage; 11] = [
    Stage::Penalties,
    Stage::Dry,
    Stage::Temperature,
    Stage::TopNSigma,
    Stage::MinP,
    Stage::TopK,
    Stage::TopP,
    Stage::TypicalP,
    Stage::EpsilonCutoff,
    Stage::EtaCutoff,
    Stage::Xtc,
];

/// vLLM raises a positive temperature to this.
const LEAST_TEMPERATURE: f32 = 0.01;

/// vLLM clamps a bias to this size.
const LARGEST_BIAS: f32 = 100.0;

pub(super) fn read(body: &mut Body) {
    openai::read_shared(body);
    body.hand_back(FOR_THE_CALLER);
    body.same(&["use_beam_search", "allowed_token_ids", "prompt_logprobs"]);
    body.same(&["ignore_eos", "include_stop_str_in_output"]);
    body.same(&["add_special_tokens", "skip_special_tokens"]);
    body.same(&["spaces_between_special_tokens", "logprob_token_ids"]);
    if !body.params.logprob_token_ids.is_empty() {
        // The named tokens take the place of the likeliest.
        body.params.logprobs = Some(0);
    }
    match body.params.use_beam_search {
        true => read_beam_search(body),
        false => read_sampling(body),
    }
    read_guide(body);
    tool_calls::read(body);
    body.with(&["thinking_token_budget"], common::reasoning_budget);

    let field = "truncate_prompt_tokens";
    // -1 is the model's context, which is not known here. A longer prompt is then refused.
    let unless_minus_one = |count: Value| if count == -1 { Value::Null } else { count };
    body.converted(&[field], field, unless_minus_one);
    if body.params.truncate_prompt_tokens.is_some() {
        body.lacking("truncation_side", |side| side == "left");
    }
    body.lacking("watermarking", |on| *on == false);
    body.lacking("repetition_detection", |sizes| {
        (sizes.get("max_pattern_size")).is_none_or(|size| is_at_most(size, 0.0))
    });
}

fn read_sampling(body: &mut Body) {
    body.same(&["temperature", "top_k", "top_p", "min_p", "logit_bias"]);
    body.same(&[
        "repetition_penalty",
        "presence_penalty",
        "frequency_penalty",
    ]);
    body.same(&["min_tokens", "stop", "best_of"]);
    body.renamed(&["bad_words"], "bad");
    common::seed(body, &[-1.0]);
    body.with(&["stop_token_ids"], |body, ids| {
        let ids: Vec<u32> = body.typed(ids)?;
        body.params.stop_token_ids.extend(ids);
        Ok(())
    });

    let params = &mut body.params;
    if let Some(temperature) = params.temperature.as_mut().filter(|given| **given > 0.0) {
        *temperature = temperature.max(LEAST_TEMPERATURE);
    }
    for bias in params.logit_bias.values_mut() {
        *bias = bias.clamp(-LARGEST_BIAS, LARGEST_BIAS);
    }
    // Without min-p, the order is our own.
    if params.min_p.is_some_and(|min_p| min_p > 0.0) {
        params.samplers.get_or_insert(MIN_P_FIRST.into());
    }
}

/// vLLM's search is `n` wide, goes by the model's own logprobs, and never gives up early.
fn read_beam_search(body: &mut Body) {
    let params = &mut body.params;
    (params.temperature, params.top_k) = (None, None);
    (params.top_p, params.min_p, params.repetition_penalty) = (None, None, None);
    (params.presence_penalty, params.frequency_penalty) = (None, None);
    (params.length_penalty, params.early_stopping) = (Some(1.0), Some(2));
    body.same(&["length_penalty"]);
}

fn read_guide(body: &mut Body) {
    body.with(&["structured_outputs"], structured_outputs);
    for (older, form) in [
        ("guided_json", "json"),
        ("guided_regex", "regex"),
        ("guided_choice", "choice"),
        ("guided_grammar", "grammar"),
        ("structural_tag", "structural_tag"),
    ] {
        body.with(&[older], |body, value| body.set_guide(json!({form: value})));
    }
}

/// Its forms have the names of ours.
fn structured_outputs(body: &mut Body, value: Value) -> Result<()> {
    let mut guide: Map<String, Value> = body.typed(value)?;
    guide.retain(|key, value| !value.is_null() && *value != false && !key.starts_with('_'));
    // vLLM takes these from the server's settings, whatever a request says.
    let options = [
        "disable_additional_properties",
        "disable_any_whitespace",
        "whitespace_pattern",
    ];
    let ignored = Map::from_iter(options.iter().filter_map(|&key| guide.remove_entry(key)));
    if !ignored.is_empty() {
        body.ignored.insert(body.key().into(), ignored.into());
    }
    body.set_guide(guide.into())
}

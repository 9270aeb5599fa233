//! Ollama, which hands its `options` on to llama.cpp's server.

use serde_json::{Value, json};

use super::body::Body;
use super::common::{self, NO_LIMIT, is_at_most};
use super::{llama_cpp, tool_calls};
use crate::params::mismatch;
use crate::{GenerationParams, Result};

const FOR_THE_CALLER: &[&str] = &[
    "_debug_render_only",
    "context",
    "images",
    "keep_alive",
    "messages",
    "model",
    "prompt",
    "raw",
    "runner",
    "shift",
    "stream",
    "suffix",
    "system",
    "template",
    "think",
    "tools",
    "truncate",
];

/// These say how the model is run.
const OPTIONS_FOR_THE_CALLER: &[&str] = &[
    "draft_num_predict",
    "main_gpu",
    "num_batch",
    "num_ctx",
    "num_gpu",
    "num_keep",
    "num_thread",
    "use_mmap",
];

pub(super) fn defaults() -> GenerationParams {
    llama_cpp::defaults().top_p(0.9).min_p(0.0)
}

pub(super) fn read(body: &mut Body) {
    body.hand_back(FOR_THE_CALLER);
    // Unless it is raw, a prompt goes into the chat template, which writes the start token itself.
    body.params.add_special_tokens = body.rest.get("raw").is_some_and(|raw| *raw == true);
    body.nested("options", read_options);
    body.with(&["format"], format);
    if body.unread.get("logprobs").is_some_and(|on| *on != false) {
        common::logprobs(body, 0);
    }
    tool_calls::guide(body);
}

fn read_options(options: &mut Body) {
    options.hand_back(OPTIONS_FOR_THE_CALLER);
    options.converted(&["num_predict"], "max_tokens", |count| {
        match is_at_most(&count, 0.0) {
            true => NO_LIMIT.into(),
            false => count,
        }
    });
    options.same(&["stop"]);
    llama_cpp::read_usual_samplers(options);
    // Ollama does not hand on a 0.
    options.params.typical_p.take_if(|mass| *mass == 0.0);
}

fn format(body: &mut Body, format: Value) -> Result<()> {
    match format.as_str() {
        Some("") => Ok(()),
        Some("json") => body.set_guide(json!({"json_object": true})),
        _ if format.is_object() => body.set_guide(json!({"json": format})),
        _ => Err(mismatch(body.key(), &format, r#""json" or a JSON schema"#)),
    }
}

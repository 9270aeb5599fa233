//! OpenAI's completions and chat completions.

use std::mem;

use serde_json::json;

use super::body::Body;
use super::{common, tool_calls};
use crate::GenerationParams;

/// The default `max_tokens` of a completion. A chat has no limit.
const COMPLETION_TOKENS: usize = 16;

/// One error names only so many keys, so no more are looked at.
const MOST_UNKNOWN_KEYS: usize = 64;

/// How much of an unknown key a message repeats, in characters.
const LONGEST_KEY: usize = 64;

const FOR_THE_CALLER: &[&str] = &[
    "metadata",
    "moderation",
    "prediction",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "store",
    "verbosity",
];

/// The presence and frequency penalties count only the output.
pub(super) fn defaults() -> GenerationParams {
    common::defaults()
        .temperature(1.0)
        .prompt_ignore_length(u32::MAX)
}

pub(super) fn read(body: &mut Body) {
    read_shared(body);
    body.hand_back(FOR_THE_CALLER);
    body.same(&["temperature", "top_p", "stop", "best_of", "logit_bias"]);
    body.same(&["presence_penalty", "frequency_penalty"]);
    common::seed(body, &[]);
    tool_calls::read(body);
    body.lacking("audio", |_| false);
    body.lacking("modalities", |kinds| *kinds == json!(["text"]));
    body.lacking("web_search_options", |_| false);

    // Unlike the other servers, this one refuses a key that it does not know.
    let unknown = mem::take(&mut body.unread).into_iter();
    for (key, _) in unknown.take(MOST_UNKNOWN_KEYS) {
        let problem = "is no key of OpenAI's; the other dialects have more";
        body.speak_of(
            &key.chars()
                .take(LONGEST_KEY)
                .flat_map(char::escape_debug)
                .collect::<String>(),
        );
        body.note(Err(body.refusal(problem)));
    }
}

/// What vLLM reads in the same way.
pub(super) fn read_shared(body: &mut Body) {
    let is_completion = body.is_completion();
    // A chat template writes the start token itself.
    body.params.add_special_tokens = is_completion;
    if is_completion {
        body.params.max_tokens = body.params.max_tokens.min(COMPLETION_TOKENS);
    }
    body.hand_back(&["model", "user", "stream", "stream_options"]);
    body.hand_back(&["prompt", "suffix", "echo", "messages", "reasoning_effort"]);
    body.renamed(&["max_completion_tokens", "max_tokens"], "max_tokens");
    body.same(&["n"]);
    body.with(&["response_format"], common::response_format);
    common::logprobs(body, 0);
    if is_completion && body.rest.get("echo").is_some_and(|echo| *echo == true) {
        body.params.prompt_logprobs = body.params.logprobs;
    }
}

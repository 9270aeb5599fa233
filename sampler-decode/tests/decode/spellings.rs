//! Other engines' spellings in our own JSON, and what a refusal says about them.

use sampler_decode::Error;
use serde_json::{Value, json};

use crate::configs::{message, read};
use crate::{assert_refused, params};

#[test]
fn a_spelling_with_one_meaning_is_read() {
    let beams = |stopping: Value| json!({"use_beam_search": true, "early_stopping": stopping});
    for (theirs, ours) in [
        (json!({"top_k": 40.0}), json!({"top_k": 40})),
        (
            json!({"max_tokens": 1e3, "seed": 7.0}),
            json!({"max_tokens": 1000, "seed": 7}),
        ),
        (
            json!({"bad_token_sequences": [[1.0, 2]]}),
            json!({"bad_token_sequences": [[1, 2]]}),
        ),
        (
            json!({"stop_token_ids": 2.0}),
            json!({"stop_token_ids": [2]}),
        ),
        (json!({"top_k": -1}), json!({"top_k": 0})),
        (
            json!({"penalty_last_n": -1}),
            json!({"penalty_last_n": u32::MAX}),
        ),
        (json!({"pad_id": -1, "top_p_reset_ids": -1.0}), json!({})),
        (
            json!({"early_stopping": true}),
            json!({"early_stopping": 1}),
        ),
        (beams(json!(false)), beams(json!(0))),
        (beams(json!("never")), beams(json!(2))),
        (
            json!({"dry_penalty_last_n": -1}),
            json!({"dry_penalty_last_n": u32::MAX}),
        ),
        (
            json!({"top_a": 0, "tfs_z": 1, "adaptive_target": -1}),
            json!({}),
        ),
        (json!({"logit_bias": []}), json!({})),
        (
            json!({"logit_bias": [[5, -1.5]]}),
            json!({"logit_bias": {"5": -1.5}}),
        ),
        (
            json!({"logprobs_mode": "PROCESSED"}),
            json!({"logprobs_mode": "processed"}),
        ),
        (
            json!({"logprobs_mode": "processed_logprobs"}),
            json!({"logprobs_mode": "processed"}),
        ),
    ] {
        assert_eq!(read(theirs.clone()).unwrap(), params(ours), "{theirs}");
    }
    for (name, ambiguous) in [
        ("top_k", json!(40.5)),
        ("seed", json!(-1)),
        ("seed", json!(1e17)),
        ("logit_bias", json!([[5, 1], [5, 2]])),
        ("logprobs_mode", json!("raw_logits")),
    ] {
        let refusal = read(json!({name: ambiguous}));
        assert!(matches!(refusal, Err(Error::Param { field, .. }) if field == name));
    }
}

#[test]
fn a_hint_is_the_real_counterpart_or_is_left_out() {
    for (name, hint) in [
        ("n_predict", "; the nearest is `max_tokens`"),
        ("grammar", "; the nearest is `guided_decoding.grammar`"),
        ("top_logprobs", "; the nearest is `logprobs`"),
        ("repeat_last_n", "; the nearest is `penalty_last_n`"),
        ("typ_p", "; the nearest is `typical_p`"),
        ("top_a", ": top-a is not supported"),
        ("adaptive_target", ": adaptive-p is not supported"),
        ("stream", ""),
        ("model", ""),
        ("k", ""),
    ] {
        assert_eq!(
            message(json!({name: 1})),
            format!("`{name}` is not a parameter{hint}")
        );
    }
}

#[test]
fn a_message_is_true_of_the_request() {
    for (request, words) in [
        (
            json!({"n": 2, "temperature": 0}),
            "since `temperature` 0 is greedy",
        ),
        (
            json!({"n": 2, "temperature": 1, "top_k": 1}),
            "since `top_k` 1 is greedy",
        ),
        (json!({"mirostat": 1}), "Mirostat 1 is not supported"),
        (json!({"samplers": ["adaptive_p"]}), "adaptive_p"),
        (json!({"n": 2}), "set `temperature`"),
        (json!({"max_tokens": -1}), "must be 1 or more, not -1"),
        (json!({"n": -1}), "`n` cannot be -1, which is negative"),
        (json!({"logprobs": 1u64 << 32}), "which is too large"),
    ] {
        assert_refused(read(request), words);
    }
}

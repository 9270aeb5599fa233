//! Pinned tokens for DRY and for `allowed_token_ids`.

use sampler_host::{LogprobsMode, SamplingParams, Sequence};
use sampler_tests::Request;
use sampler_tests::generate::Shape;

use crate::{check_pinned, synthetic};

fn cases() -> Vec<(&'static str, Request)> {
    let plain = || {
        let fields = SamplingParams::builder().temperature(3.0).seed(42);
        fields.logprobs(0).logprobs_mode(LogprobsMode::Processed)
    };
    // With so few tokens to choose from, the output repeats itself.
    let dry = || plain().allowed_token_ids([5, 70, 5002]).dry_multiplier(0.8);
    let cases = [
        (
            "allowed ids",
            plain().top_p(0.9).allowed_token_ids((0..5000).step_by(7)),
        ),
        (
            "allowed ids, n-grams",
            plain().allowed_token_ids(60..70).no_repeat_ngram_size(1),
        ),
        ("DRY", dry()),
        (
            "DRY, window",
            dry()
                .dry_base(1.3)
                .dry_allowed_length(1)
                .dry_penalty_last_n(9),
        ),
        (
            "DRY, breakers",
            dry().dry_breaker_ids([vec![5002], vec![70, 70]]),
        ),
        (
            "DRY, penalties",
            dry()
                .repetition_penalty(1.2)
                .frequency_penalty(0.1)
                .top_k(2),
        ),
    ];
    let prompt = [5, 70, 70, 5, 5002, 5, 5, 70, 5002, 70, 5, 70, 70, 5];
    Vec::from(cases.map(|(name, fields)| (name, Request::new(fields).after(&prompt, &[]))))
}

#[test]
fn tokens_and_logprobs() {
    check_pinned("golden/edits.txt", cases(), &synthetic(Shape::Broad, 1));
}

#[test]
fn the_parameters_survive_a_snapshot() {
    for (name, request) in cases() {
        let sequence = request.sequence();
        let (json, bytes) = (
            serde_json::to_string(&sequence).unwrap(),
            postcard::to_allocvec(&sequence).unwrap(),
        );
        assert_eq!(
            serde_json::from_str::<Sequence>(&json).unwrap(),
            sequence,
            "{name}"
        );
        assert_eq!(
            postcard::from_bytes::<Sequence>(&bytes).unwrap(),
            sequence,
            "{name}"
        );
    }
}

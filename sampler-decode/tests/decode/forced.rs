//! An output's forced first and last tokens.

use sampler_decode::{Allowed, GenerationParams, GuideCompiler};
use serde_json::json;

use crate::toy::{END, MARK, Toy, VOCAB, tokenizer};
use crate::{assert_near, assert_refused, decoded_every_way, generator, outputs, params, run};

fn request() -> GenerationParams {
    params(
        json!({"forced_bos_token_id": MARK, "forced_eos_token_id": END, "max_tokens": 9, "min_tokens": 9}),
    )
}

#[test]
fn they_are_forced_however_the_output_is_decoded() {
    for max_tokens in 7..=10 {
        let request = request()
            .max_tokens(max_tokens)
            .min_tokens(max_tokens as u32)
            .bad_token_ids([MARK]);
        for output in decoded_every_way(
            Toy::repetitive(0),
            Toy::repetitive(1),
            &tokenizer(),
            "a",
            &request,
        ) {
            let ids = output.token_ids;
            assert_eq!(
                (ids.len(), ids[0], ids[max_tokens - 1]),
                (max_tokens, MARK, END)
            );
        }
    }
}

#[test]
fn the_first_follows_only_a_prompt_of_one_token_such_as_a_decoders() {
    let first = |model| {
        run(
            &mut generator(model),
            "cd",
            &request().bad_token_ids([MARK]),
        )
        .outputs[0]
            .token_ids[0]
    };
    let mut translator = Toy::chaotic();
    translator.info.has_encoder = true;
    assert_eq!(first(translator), MARK);
    assert_ne!(first(Toy::chaotic()), MARK);
}

#[test]
fn they_add_nothing_to_a_beams_score() {
    let request = json!({"forced_bos_token_id": MARK, "forced_eos_token_id": END, "max_tokens": 2, "use_beam_search": true, "best_of": 3});
    let output = &outputs(Toy::chaotic(), request)[0];
    assert_eq!(output.token_ids, [MARK, END]);
    assert_near(output.cumulative_logprob, 0.0);
}

#[test]
fn a_guide_gives_them_too() {
    let compiler = GuideCompiler::new(&tokenizer(), VOCAB);
    let mut guide = compiler
        .compile(&request().max_tokens(3), &[5], &[END])
        .unwrap();
    assert_refused(guide.accept(5), "token 5 is not allowed");
    for (allowed, token) in [
        (Allowed::Forced(MARK), MARK),
        (Allowed::Any, 5),
        (Allowed::Forced(END), END),
    ] {
        assert_eq!(guide.allowed().unwrap(), allowed);
        guide.accept(token).unwrap();
    }
}

#[test]
fn they_are_refused_outside_the_vocabulary_or_beside_other_guidance() {
    let outside = request().forced_eos_token_id(VOCAB as u32);
    assert_refused(
        generator(Toy::chaotic()).generate("a", &outside),
        "`forced_eos_token_id` is outside",
    );
    assert_refused(
        request().reasoning_budget_tokens(1).check(),
        "`forced_bos_token_id` cannot be combined",
    );
}

#[test]
fn named_logprobs_come_with_one_even_where_the_bans_leave_nothing() {
    let request = json!({
        "allowed_token_ids": [5], "no_repeat_ngram_size": 1, "max_tokens": 2,
        "forced_eos_token_id": END, "logprob_token_ids": [END],
    });
    let output = &outputs(Toy::chaotic(), request)[0];
    let last = &output.logprobs.as_ref().unwrap()[1];
    assert_eq!(output.token_ids, [5, END]);
    assert_eq!(last.named, [(END, last.token.logprob)]);
}

//! Several outputs, and what is reported with them.

use std::collections::HashSet;

use sampler_decode::sampler_host::{BatchSampler, Capacity, CpuSampler, Logits, Pair, Sequence};
use sampler_decode::{Generator, TokenLogprobs};
use serde_json::json;

use crate::toy::{END, MARK, Toy, VOCAB, ids, log_softmax, scrambled, tokenizer};
use crate::{assert_near, generator, outputs, params, run};

/// Checks an entry against the model's own row after `text`.
#[track_caller]
fn assert_raw(entry: &TokenLogprobs, text: &[u32], token: u32, top: usize) {
    let expected = log_softmax(&scrambled(text, VOCAB));
    let mut ranking: Vec<_> = (0..VOCAB as u32).collect();
    ranking.sort_by(|&a, &b| expected[b as usize].total_cmp(&expected[a as usize]));
    assert_eq!((entry.token.id, entry.top.len()), (token, top));
    assert!(entry.top.iter().map(|t| t.rank).eq(1..=top as u32));
    for found in entry.top.iter().chain([&entry.token]) {
        assert_near(found.logprob, expected[found.id as usize]);
        assert_eq!(ranking[found.rank as usize - 1], found.id);
    }
}

#[test]
fn each_output_is_what_the_sampler_alone_draws_for_its_index() {
    let params = params(json!({
        "n": 4, "seed": 7, "temperature": 1.5, "top_k": 20, "top_p": 0.95, "top_p_decay": 0.95,
        "min_p": 0.01, "repetition_penalty": 1.2, "frequency_penalty": 0.5, "presence_penalty": 0.3,
        "no_repeat_ngram_size": 2, "logit_bias": {"5": 3}, "embedding_bias": scrambled(0, VOCAB),
        "bad_token_ids": [7], "ignore_eos": true, "count_kept": true,
    }));
    let (sampling, prompt) = (params.sampling_params().unwrap(), ids("cde"));
    let mut generator = generator(Toy::chaotic());
    let outputs = run(&mut generator, &prompt, &params).outputs;
    assert_eq!(
        generator.model().tokens_read,
        3 + 4 * 31,
        "the prompt is read once"
    );

    let mut sampler = CpuSampler::new(Capacity::new(VOCAB).slots(4).fitting(&sampling)).unwrap();
    for (index, output) in outputs.iter().enumerate() {
        let sequence = Sequence::new(sampling.clone()).with_prompt(&prompt[..]);
        let slot = sampler.insert(&sequence.with_index(index as u32)).unwrap();
        let (mut text, mut kept) = (prompt.clone(), Vec::new());
        for _ in 0..32 {
            let row = scrambled(&text[..], VOCAB);
            let draws = sampler.sample(Logits::new(&row, VOCAB).unwrap(), &[Pair::new(0, slot)]);
            let draw = draws.unwrap().get(0).unwrap();
            text.push(draw.token());
            kept.extend(draw.kept());
        }
        assert_eq!(
            (&output.token_ids[..], &output.kept),
            (&text[3..], &Some(kept))
        );
        assert!(
            outputs[..index]
                .iter()
                .all(|other| other.token_ids != output.token_ids)
        );
    }
}

#[test]
fn best_of_returns_the_likeliest_first() {
    let request = |n| json!({"n": n, "best_of": 5, "temperature": 0.8, "max_tokens": 150});
    let mut all = outputs(Toy::chaotic(), request(5));
    assert!(!all.is_sorted_by(|a, b| a.cumulative_logprob >= b.cumulative_logprob));
    all.sort_by(|a, b| b.cumulative_logprob.total_cmp(&a.cumulative_logprob));
    assert_eq!(outputs(Toy::chaotic(), request(3)), all[..3]);
}

#[test]
fn logprobs_logits_and_additional_outputs_belong_to_their_positions() {
    let prompt: Vec<u32> = (0..70).map(|i| i * i % VOCAB as u32).collect();
    for (strategy, chunk) in [
        (
            json!({"temperature": 2, "n": 2, "repetition_penalty": 2}),
            512,
        ),
        (
            json!({"use_beam_search": true, "n": 3, "repetition_penalty": 2}),
            23,
        ),
        (json!({"lookahead_config": {}}), 1),
    ] {
        let mut params = params(json!({
            "logprobs": 5, "prompt_logprobs": 30, "return_context_logits": true, "max_tokens": 9,
            "return_generation_logits": true, "additional_model_outputs": ["summary"],
            "exclude_input_from_output": false,
        }));
        params.update(strategy).unwrap();
        let builder = Generator::builder(Toy::chaotic(), tokenizer()).prompt_chunk(chunk);
        let result = run(&mut builder.build().unwrap(), &prompt, &params);

        let rows = |text: &[u32], from, to| {
            (from..to)
                .flat_map(|end| scrambled(&text[..end], VOCAB))
                .collect::<Vec<_>>()
        };
        let context = result.context_logits.unwrap();
        assert_eq!(
            (context.shape, context.values),
            (vec![70, VOCAB], rows(&prompt, 1, 71))
        );
        let entries = result.prompt_logprobs.unwrap();
        assert_eq!(entries.len(), 69);
        for (entry, at) in entries.iter().zip(1..) {
            assert_raw(entry, &prompt[..at], prompt[at], 30);
        }
        for mut output in result.outputs {
            let (text, entries) = (&output.token_ids, output.logprobs.unwrap());
            assert_eq!((&text[..70], text.len()), (&prompt[..], 70 + entries.len()));
            for (entry, at) in entries.iter().zip(70..) {
                assert_raw(entry, &text[..at], text[at], 5);
            }
            if !params.use_beam_search {
                let sum = entries.iter().map(|e| f64::from(e.token.logprob)).sum();
                assert_near(output.cumulative_logprob, sum);
            }
            assert_eq!(
                output.generation_logits.unwrap().values,
                rows(text, 70, text.len())
            );
            let summaries = output.additional_outputs.remove("summary").unwrap();
            assert_eq!(summaries.shape, [entries.len(), 2]);
            let expected = (70..text.len()).flat_map(|end| Toy::summary(&text[..end]));
            assert_eq!(summaries.values, expected.collect::<Vec<_>>());
        }
    }
}

#[test]
fn json_has_only_what_was_asked_for() {
    let request = json!({"top_k": 1, "logprobs": 3, "logprobs_mode": "processed"});
    let result = run(
        &mut generator(Toy::scripted(VOCAB, &[])),
        "a",
        &params(request),
    );
    let certain = json!({"id": END, "logprob": 0.0, "rank": 1, "bytes": b"<end>"});
    let entry = json!({"id": END, "logprob": 0.0, "rank": 1, "bytes": b"<end>", "top": [certain]});
    let output = json!({
        "token_ids": [END], "text": "", "finish_reason": "stop", "cumulative_logprob": 0.0,
        "logprobs": [entry],
    });
    let expected =
        json!({"request_id": 0, "prompt_token_ids": ids("a"), "outputs": [output], "pad_id": END});
    assert_eq!(json!(result), expected);
}

#[test]
fn outputs_are_padded_to_one_length() {
    let request = params(json!({"n": 8, "temperature": 9, "pad_id": MARK}));
    let result = run(&mut generator(Toy::chaotic()), "a", &request);
    assert!(
        result
            .outputs
            .iter()
            .any(|output| output.token_ids.len() < 32)
    );
    for (row, output) in result
        .padded_token_ids()
        .unwrap()
        .iter()
        .zip(&result.outputs)
    {
        let padding = vec![MARK; 32 - output.token_ids.len()];
        assert_eq!(*row, [&output.token_ids[..], &padding].concat());
    }
}

#[test]
fn an_encoder_reads_the_prompt_and_its_states_pass_through() {
    let mut model = Toy::chaotic();
    model.info.has_encoder = true;
    let request = params(json!({"n": 2, "temperature": 1}));
    let expected = run(&mut generator(Toy::chaotic()), "edc<mark>", &request);
    let found = run(
        &mut generator(model),
        "cde",
        &request.return_encoder_output(true),
    );
    assert_eq!(
        (found.outputs, found.prompt_token_ids),
        (expected.outputs, ids("cde"))
    );
    assert_eq!(found.encoder_output.unwrap().values, [4.0, 5.0, 6.0]);
}

#[test]
fn metrics_count_the_tokens_and_order_the_times() {
    let request =
        json!({"n": 2, "temperature": 1, "ignore_eos": true, "return_perf_metrics": true});
    let metrics = outputs(Toy::chaotic(), request)
        .remove(0)
        .request_perf_metrics
        .unwrap();
    assert_eq!(
        (
            metrics.generated_tokens,
            metrics.model_calls,
            metrics.model_calls_saved
        ),
        (64, 32, 0)
    );
    assert_eq!(metrics.acceptance_rate, None);
    for part in [metrics.ttft, metrics.sampler_time] {
        assert!(!part.is_zero() && part < metrics.latency);
    }
    assert_near(metrics.throughput * metrics.latency.as_secs_f64(), 64.0);
}

/// The examples with grammars, `best_of` and metrics have tests of their own.
#[test]
fn the_settings_that_tensorrt_llm_shows_do_what_they_say() {
    let output = |json| outputs(Toy::repetitive(0), json).remove(0);
    let greedy = output(json!({"temperature": 0.0, "max_tokens": 100}));
    assert_eq!(greedy, output(json!({"top_k": 1, "max_tokens": 100})));
    let sampled = output(json!({"temperature": 0.7, "top_p": 0.9, "top_k": 50, "max_tokens": 256}));
    assert!(!sampled.token_ids.starts_with(&greedy.token_ids));

    let stops = ["\n\n", "###", "END"];
    let model = Toy::scripted(VOCAB, &ids("c##d###e"));
    let request = json!({"stop": stops, "include_stop_str_in_output": false, "max_tokens": 500});
    assert_eq!(outputs(model, request)[0].text, "c##d");

    let searched = json!({"use_beam_search": true, "best_of": 4, "n": 1, "max_tokens": 200});
    let model = Toy::scripted(VOCAB, &ids("cde"));
    assert_eq!(outputs(model, searched)[0].text, "cde");

    let varied = output(json!({
        "repetition_penalty": 1.2, "frequency_penalty": 0.5, "presence_penalty": 0.3,
        "no_repeat_ngram_size": 3, "max_tokens": 300,
    }));
    let repeats = |ids: &[u32]| ids.windows(3).collect::<HashSet<_>>().len() < ids.len() - 2;
    assert!(repeats(&greedy.token_ids) && !repeats(&varied.token_ids));
}

#[test]
fn declining_the_cumulative_logprob_changes_nothing_else() {
    for (json, is_needed_anyway) in [
        (json!({"temperature": 1, "n": 2, "count_kept": true}), false),
        (json!({"top_p": 0.9, "logprobs_mode": "processed"}), false),
        (json!({"temperature": 1, "best_of": 3}), true),
        (json!({"logprobs": 0}), true),
        (json!({"use_beam_search": true, "n": 2}), true),
    ] {
        let drafting = || {
            let builder = Generator::builder(Toy::repetitive(0), tokenizer());
            builder.draft_model(Toy::repetitive(1), 2).build().unwrap()
        };
        let expected = run(&mut drafting(), "a", &params(json.clone())).outputs;
        let declining = params(json).return_cumulative_logprob(false);
        let mut found = run(&mut drafting(), "a", &declining).outputs;
        for (found, expected) in found
            .iter_mut()
            .zip(&expected)
            .filter(|_| !is_needed_anyway)
        {
            assert!(json!(found)["cumulative_logprob"].is_null());
            found.cumulative_logprob = expected.cumulative_logprob;
        }
        assert_eq!(found, expected);
    }
}

//! Requests together, and on every back end.

use std::collections::HashMap;
use std::ops::ControlFlow;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use sampler_decode::FinishReason::Cancelled;
use sampler_decode::*;
use serde_json::json;

use crate::toy::{Toy, VOCAB, ids, scrambled, tokenizer};
use crate::{assert_refused, generator, params, run, seeded};

/// A prompt, parameters, and the step at which the request arrives.
type Arrival = (Vec<u32>, GenerationParams, usize);

fn any_request(most_tokens: usize) -> impl Strategy<Value = Arrival> {
    let strategies = vec![
        json!({}),
        json!({"temperature": 1.5, "top_k": 9, "n": 2}),
        json!({"top_p": 0.9, "top_p_decay": 0.9, "best_of": 3, "count_kept": true}),
        json!({"min_p": 0.05, "logprobs_mode": "processed"}),
        json!({"use_beam_search": true, "best_of": 3, "n": 2, "length_penalty": 1}),
        json!({"temperature": 0.5, "lookahead_config": {}}),
    ];
    let options = vec![
        json!({"repetition_penalty": 1.3, "presence_penalty": 0.5, "penalty_last_n": 6}),
        json!({"no_repeat_ngram_size": 2}),
        json!({"bad": ["ab", "c"], "logit_bias": {"0": 2}, "min_tokens": 1}),
        json!({"embedding_bias": scrambled(0, VOCAB)}),
        json!({"stop": ["a ", "\n"], "stop_token_ids": [20]}),
        json!({"logprobs": 25, "prompt_logprobs": 2}),
        json!({"return_generation_logits": true, "additional_model_outputs": "summary"}),
        json!({"apply_batched_logits_processor": true}),
        #[cfg(feature = "guided")]
        json!({"guided_decoding": {"regex": "([a-n]+[ ,.])+"}}),
    ];
    let fields = (select(strategies), subsequence(options, 0..4));
    let rest = (any::<u64>(), 1..=most_tokens, any::<bool>());
    let params =
        (fields, rest).prop_map(|((strategy, options), (seed, max_tokens, is_processed))| {
            let mut request = params(strategy).seed(seed).max_tokens(max_tokens);
            options
                .into_iter()
                .for_each(|option| request.update(option).unwrap());
            let shift = LogitsProcessor::new(|history, row| {
                row[history.output.len() % VOCAB] += 3.0;
                Ok(())
            });
            request.logits_processor(is_processed.then_some(shift))
        });
    (vec(0..VOCAB as u32, 1..12), params, 0..8_usize)
}

fn builder(model: Toy) -> GeneratorBuilder<Toy> {
    let halve = LogitsProcessor::new(|_, row| {
        row.iter_mut().for_each(|logit| *logit /= 2.0);
        Ok(())
    });
    Generator::builder(model, tokenizer()).batched_logits_processor(halve)
}

/// The results as JSON, which spells out every bit, without the ids that depend on arrival.
fn serve(builder: GeneratorBuilder<Toy>, arrivals: &[Arrival]) -> Vec<String> {
    let mut generator = builder.build().unwrap();
    let (mut places, mut results) = (HashMap::new(), vec![String::new(); arrivals.len()]);
    for step in 0.. {
        for (place, (prompt, params, _)) in arrivals.iter().enumerate().filter(|(_, a)| a.2 == step)
        {
            places.insert(generator.submit(prompt, params).unwrap(), place);
        }
        for event in generator.step() {
            let result = &mut results[places[&event.request_id()]];
            match event {
                Event::Finished(o) => *result = json!([o.outputs, o.prompt_logprobs]).to_string(),
                Event::Failed(_, error) => panic!("{error}"),
                _ => assert!(result.is_empty()),
            }
        }
        if places.len() == arrivals.len() && generator.is_idle() {
            break;
        }
    }
    assert!(generator.model().caches.is_empty());
    results
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn an_output_depends_on_no_neighbour_chunk_or_guess(
        arrivals in vec(any_request(24), 2..7), max_sequences in 1..12_usize, chunk in 1..12_usize,
        draft_tokens in 0..4_usize,
    ) {
        let alone = |(prompt, params, _): &Arrival| {
            let mut params = params.clone();
            params.lookahead_config = None;
            serve(builder(Toy::repetitive(0)), &[(prompt.clone(), params, 0)]).remove(0)
        };
        let mut together = builder(Toy::repetitive(0)).max_sequences(max_sequences).prompt_chunk(chunk);
        if draft_tokens > 0 {
            together = together.draft_model(Toy::repetitive(1), draft_tokens);
        }
        prop_assert_eq!(serve(together, &arrivals), arrivals.iter().map(alone).collect::<Vec<_>>());
    }
}

/// Chooses a back end, and names it.
type Backend = (
    &'static str,
    fn(GeneratorBuilder<Toy>) -> GeneratorBuilder<Toy>,
);

const BACKENDS: &[Backend] = &[
    ("one thread without SIMD", |builder| {
        use sampler_host::{CpuSampler, InstructionSet, Threads};
        builder.backend(|capacity| {
            let plainest = InstructionSet::available().last().unwrap();
            Ok(Box::new(
                CpuSampler::with_threads(capacity, Threads::None)?.with_instruction_set(plainest),
            ))
        })
    }),
    #[cfg(feature = "cuda")]
    ("CUDA", |builder| {
        builder.backend(|capacity| Ok(Box::new(sampler_host::cuda::CudaSampler::new(capacity)?)))
    }),
];

proptest! {
    #![proptest_config(seeded(10))]

    #[test]
    fn an_output_depends_on_neither_the_back_end_nor_the_type_of_the_logits(
        arrivals in vec(any_request(10), 2..4),
        rule in select(&[None, Some(DraftRule::Match), Some(DraftRule::Rejection)][..]),
    ) {
        let builder = |is_narrow| {
            let (mut model, mut draft) = (Toy::chaotic(), Toy::new(VOCAB, |text| {
                scrambled(text, VOCAB).iter().map(|logit| logit.round()).collect()
            }));
            (model.is_narrow, draft.is_narrow) = (is_narrow, is_narrow);
            match rule {
                Some(rule) => builder(model).draft_model(draft, 3).draft_rule(rule),
                None => builder(model),
            }
        };
        let expected = serve(builder(false), &arrivals);
        for (name, choose) in BACKENDS {
            prop_assert_eq!(&serve(choose(builder(true)), &arrivals), &expected, "{}", name);
        }
    }
}

#[test]
fn requests_share_calls_up_to_max_sequences() {
    let mut generator = builder(Toy::chaotic()).max_sequences(3).build().unwrap();
    let request =
        |n| params(json!({"n": n, "temperature": 1, "max_tokens": 2, "ignore_eos": true}));
    let requests = [request(1), request(2), request(5), request(1)];
    assert!(
        generator
            .generate_all(requests.iter().map(|r| ("a", r)))
            .iter()
            .all(Result::is_ok)
    );
    assert_eq!(generator.model().batches, [2, 3, 1, 5, 1, 1]);
}

#[test]
fn a_bad_row_fails_its_own_request_alone() {
    let spoilt = Toy::new(VOCAB, |text| match text {
        [9, _, _] => vec![f32::NAN; VOCAB],
        _ => scrambled(text, VOCAB),
    });
    let (mut spoilt, request) = (generator(spoilt), params(json!({"ignore_eos": true})));
    let mut results = spoilt.generate_all([([9], &request), ([8], &request)]);
    assert_refused(results.remove(0), "NaN");
    assert_eq!(
        results.remove(0).unwrap().outputs,
        run(&mut spoilt, [8], &request).outputs
    );
}

#[test]
fn a_cancelled_request_gives_what_it_has() {
    let mut generator = builder(Toy::scripted(VOCAB, &ids("cdegm")))
        .max_sequences(1)
        .build()
        .unwrap();
    let request = params(json!({"stop": "dx"}));
    let mut deltas = 0;
    let result = generator.stream("a", &request, |_| {
        deltas += 1;
        if deltas < 2 {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    });
    let output = &result.unwrap().outputs[0];
    assert_eq!(
        (&*output.text, output.finish_reason, deltas),
        ("cd", Cancelled, 2)
    );

    let running = generator
        .submit("a", &params(json!({"use_beam_search": true})))
        .unwrap();
    let waiting = generator.submit("a", &request).unwrap();
    assert!(generator.step().is_empty());
    assert!(generator.cancel(running) && generator.cancel(waiting) && !generator.cancel(running));
    let texts = generator
        .step()
        .into_iter()
        .filter_map(|event| match event {
            Event::Finished(mut result) => Some(result.outputs.remove(0)),
            _ => None,
        });
    assert!(
        texts
            .map(|o| (o.text, o.finish_reason))
            .eq([("c".into(), Cancelled), ("".into(), Cancelled)])
    );
    assert!(generator.is_idle() && generator.model().caches.is_empty());
}

#[test]
fn waiting_for_one_request_keeps_the_events_of_the_others() {
    let mut generator = generator(Toy::scripted(VOCAB, &ids("cd")));
    let early = generator
        .submit("a", &params(json!({"max_tokens": 1})))
        .unwrap();
    generator.generate("a", &params(json!({}))).unwrap();
    assert!(
        matches!(&generator.step()[..], [Event::Delta(_), Event::Finished(o)] if o.request_id == early)
    );
}

#[test]
fn a_generator_moves_between_threads_and_leaves_a_borrowed_model_clean() {
    let mut model = Toy::chaotic();
    let mut generator = Generator::new(&mut model, tokenizer()).unwrap();
    generator
        .submit("a", &params(json!({"ignore_eos": true})))
        .unwrap();
    std::thread::scope(|scope| {
        scope.spawn(move || assert_eq!(generator.step().len(), 1));
    });
    assert!(model.caches.is_empty());
}

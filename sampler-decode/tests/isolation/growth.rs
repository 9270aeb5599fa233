//! Memory and work follow what a request uses, and return when it has gone.

use std::sync::{Arc, Mutex};

use sampler_decode::sampler_host::{Capacity, CpuSampler, Threads};
use sampler_decode::{Event, GenerationParams, Generator};
use serde_json::json;

use crate::heap::measure;
use crate::model::Counter;
use crate::{builder, generator, params, prompt};

/// A generator, and the capacity of each sampler that it makes.
fn watched(vocab: usize) -> (Generator<Counter>, Arc<Mutex<Vec<Capacity>>>) {
    let made = Arc::new(Mutex::new(Vec::new()));
    let log = made.clone();
    let builder = builder(Counter::new(vocab)).backend(move |capacity| {
        log.lock().unwrap().push(capacity);
        Ok(Box::new(CpuSampler::with_threads(capacity, Threads::None)?))
    });
    (builder.build().unwrap(), made)
}

fn endless() -> GenerationParams {
    GenerationParams::default().max_tokens(usize::MAX)
}

#[test]
fn a_max_tokens_that_is_never_reached_costs_nothing() {
    let request =
        params(json!({"n": 8, "temperature": 1, "stop_token_ids": [9], "repetition_penalty": 1.1}));
    let taken = |max_tokens| {
        let request = request.clone().max_tokens(max_tokens);
        measure(|| generator(100).generate([1], &request).unwrap())
            .1
            .taken
    };
    assert_eq!(taken(1_000_000_000), taken(1000));
}

#[test]
fn a_long_neighbour_makes_no_fork_dearer() {
    let wide = params(json!({"n": 32, "temperature": 1, "no_repeat_ngram_size": 3}));
    let taken = |neighbour_len| {
        let mut generator = generator(100);
        generator
            .submit(prompt(neighbour_len, 100), &endless())
            .unwrap();
        // The first run also makes the sampler that has room for both.
        (0..200).for_each(|_| drop(generator.step()));
        generator.generate([1], &wide).unwrap();
        measure(|| generator.generate([1], &wide).unwrap()).1.taken
    };
    assert!(taken(100_000) < taken(1) * 11 / 10);
}

#[test]
fn the_sampler_shrinks_when_a_large_request_has_gone() {
    let large = params(json!({"n": 60, "temperature": 1, "logprobs": 1000, "max_tokens": 2}))
        .bad_token_ids(100..9000);
    let (mut generator, made) = watched(10_000);
    let (_, usage) = measure(|| drop(generator.generate(prompt(20_000, 10_000), &large).unwrap()));
    let capacities = || made.lock().unwrap().clone();
    assert!(usage.left < 50_000 && usage.peak > 10_000_000, "{usage:?}");
    assert_eq!(capacities().last(), capacities().first());

    // While another request runs, it waits a while first.
    generator.submit([1], &endless()).unwrap();
    generator.generate(prompt(20_000, 10_000), &large).unwrap();
    assert_ne!(capacities().last(), capacities().first());
    (0..300).for_each(|_| drop(generator.step()));
    assert_eq!(capacities().last(), capacities().first());
}

#[test]
fn requests_that_each_need_a_little_more_or_much_less_seldom_replace_the_sampler() {
    let (mut generator, made) = watched(2000);
    generator.submit([1], &endless()).unwrap();
    for size in 1..=1000 {
        let size = if size % 2 == 0 { size } else { 1 };
        let request =
            params(json!({"logprobs": size, "max_tokens": 1})).bad_token_ids(1..=size + size / 2);
        generator.generate([1], &request).unwrap();
    }
    assert!(made.lock().unwrap().len() <= 20);
}

#[test]
fn outgrowing_its_slots_changes_no_output() {
    let request = params(json!({
        "n": 2, "temperature": 9, "top_p": 0.9, "top_p_decay": 0.999, "frequency_penalty": 0.1,
        "no_repeat_ngram_size": 3, "ignore_eos": true, "max_tokens": 2500, "logprobs": 0,
        "logprobs_mode": "processed",
    }));
    let result = generator(100).generate([1], &request).unwrap();

    use sampler_decode::sampler_host::{BatchSampler, Logits, Pair, Sequence};
    let mut sampler = CpuSampler::new(Capacity::new(100)).unwrap();
    let sequence = Sequence::new(request.sampling_params().unwrap()).with_prompt([1]);
    let (slot, mut last) = (sampler.insert(&sequence.with_index(1)).unwrap(), 1);
    for expected in result.outputs[1].logprobs.as_ref().unwrap() {
        let mut row = [0.0; 100];
        (row[0], row[1 + last % 99]) = (-50.0, 30.0);
        let draws = sampler.sample(
            Logits::new::<f32>(&row, 100).unwrap(),
            &[Pair::new(0, slot)],
        );
        assert_eq!(
            draws.unwrap().get(0).unwrap().logprob(),
            Some(expected.token)
        );
        last = expected.token.id as usize;
    }
    assert_eq!(result.outputs[1].token_ids.len(), 2500);
}

#[track_caller]
fn assert_linear(size: usize, work: impl Fn(usize)) {
    let [small, large] = [size, 10 * size].map(|size| measure(|| work(size)).1.taken);
    assert!(large < 15 * small, "{small} bytes became {large}");
}

#[test]
fn ten_times_the_output_width_or_prompt_takes_about_ten_times_the_bytes() {
    let run =
        |prompt: Vec<u32>, json| drop(generator(1100).generate(prompt, &params(json)).unwrap());
    // The counter's beams seldom fork. A fork copies a history, in the sampler as in a model.
    let beams = |width, len| json!({"use_beam_search": true, "best_of": width, "max_tokens": len, "ignore_eos": true, "logprobs": 0});
    assert_linear(300, |len| run(vec![1], beams(2, len)));
    assert_linear(50, |width| run(vec![1], beams(width, 10)));
    assert_linear(500, |len| {
        run(
            vec![1],
            json!({"max_tokens": len, "repetition_penalty": 1.1, "stop": "zz"}),
        )
    });
    assert_linear(5000, |len| {
        run(
            prompt(len, 1100),
            json!({"n": 4, "temperature": 1, "lookahead_config": {}}),
        )
    });
}

#[test]
fn a_waiting_request_holds_little_however_wide_it_is() {
    let mut generator = generator(100);
    let wide = params(json!({"n": 512, "temperature": 1}));
    let (ids, usage) = measure(|| [(); 100].map(|()| generator.submit([1], &wide).unwrap()));
    assert!(usage.left < 100 * 10_000, "{usage:?}");
    assert!(ids.into_iter().rev().all(|id| generator.cancel(id)));
    let outputs = generator.step().into_iter().map(|event| match event {
        Event::Finished(result) => result.outputs.len(),
        _ => 0,
    });
    assert_eq!(outputs.sum::<usize>(), 100 * 512);
}

#[test]
fn generate_all_keeps_no_deltas() {
    let (long, short) = (endless().max_tokens(2000), endless().max_tokens(200));
    let requests = [&long].into_iter().chain([&short; 100]);
    let (_, usage) =
        measure(|| generator(100).generate_all(requests.map(|request| ([1], request))));
    assert!(usage.peak < 20_000 * size_of::<Event>() / 2, "{usage:?}");
}

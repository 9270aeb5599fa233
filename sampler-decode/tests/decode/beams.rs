//! Beam search, alone and in the loop.

use proptest::prelude::*;
use sampler_decode::{BeamSearch, Candidate, Extended, Generator, Piece, Tokenizer};
use serde_json::{Value, json};

use crate::toy::{END, Toy, VOCAB, log_softmax, scrambled};
use crate::{assert_near, generator, outputs, params, run, seeded};

fn beams(json: Value) -> sampler_decode::GenerationParams {
    let mut beams = params(json!({"use_beam_search": true}));
    beams.update(json).unwrap();
    beams
}

/// Rows without ties, so that there is one right order.
fn tiny_law(model: u32, text: &[u32]) -> Vec<f32> {
    let (coarse, fine) = (scrambled((model, text), 4), scrambled((text, model, 1), 4));
    coarse
        .iter()
        .zip(fine)
        .map(|(coarse, fine)| coarse / 2.0 + fine / 512.0)
        .collect()
}

/// Every output of up to `left` more tokens, with its logprob. The stop string is tokens 1 and 2.
fn every_output(
    text: Vec<u32>,
    sum: f64,
    left: usize,
    row: &impl Fn(&[u32]) -> Vec<f32>,
) -> Vec<(Vec<u32>, f64)> {
    let output = &text[1..];
    if left == 0 || output.ends_with(&[END]) || output.ends_with(&[1, 2]) {
        return vec![(output.to_vec(), sum)];
    }
    let next = (0..)
        .zip(log_softmax(&row(&text)))
        .filter(|next| next.1.is_finite());
    next.flat_map(|(token, logprob)| {
        every_output([&text[..], &[token]].concat(), sum + logprob, left - 1, row)
    })
    .collect()
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn a_wide_enough_search_is_exhaustive(
        model in 0..1000_u32, length_penalty in 0.0..2.0_f32, frequency in 0.0..1.0_f32,
        temperature in 0.5..2.0_f32,
    ) {
        // The edits by hand: a frequency penalty, a ban on 3 after 3, and the temperature.
        let edited = |text: &[u32]| {
            let mut row = tiny_law(model, text);
            text.iter().for_each(|&seen| row[seen as usize] -= frequency);
            if text.ends_with(&[3]) {
                row[3] = f32::NEG_INFINITY;
            }
            row.iter().map(|logit| logit / temperature).collect()
        };
        let mut expected = every_output(vec![3], 0.0, 4, &edited);
        let score = |(tokens, sum): &(Vec<u32>, f64)| sum / (tokens.len() as f64).powf(length_penalty.into());
        expected.sort_by(|a, b| score(b).total_cmp(&score(a)));

        let tokenizer = Tokenizer::from_pieces(["$", "a", "b", "c"].map(Piece::text));
        let mut generator = Generator::new(Toy::new(4, move |text| tiny_law(model, text)), tokenizer).unwrap();
        let request = beams(json!({
            "best_of": 128, "n": 10, "max_tokens": 4, "length_penalty": length_penalty, "stop": "ab",
            "frequency_penalty": frequency, "temperature": temperature, "bad": "cc",
        }));
        let found = run(&mut generator, "c", &request).outputs;
        prop_assert_eq!(found.len(), 10);
        for (found, (tokens, sum)) in found.iter().zip(expected) {
            prop_assert_eq!(&found.token_ids, &tokens);
            assert_near(found.cumulative_logprob, sum);
        }
    }
}

#[test]
fn one_beam_is_greedy_and_more_find_a_likelier_text() {
    let request = json!({"max_tokens": 12, "ignore_eos": true});
    let greedy = outputs(Toy::chaotic(), request.clone()).remove(0);
    let search = |width| {
        run(
            &mut generator(Toy::chaotic()),
            "a",
            &beams(request.clone()).best_of(width),
        )
        .outputs
        .remove(0)
    };
    assert_eq!(search(1), greedy);
    let wide = search(8);
    assert!(wide.cumulative_logprob > greedy.cumulative_logprob);
    let text = [crate::toy::ids("a"), wide.token_ids].concat();
    let logprob = |at: usize| log_softmax(&scrambled(&text[..at], VOCAB))[text[at] as usize];
    assert_near(wide.cumulative_logprob, (1..13).map(logprob).sum());
}

#[test]
fn the_width_follows_its_array_and_the_last_entry_repeats() {
    let mut generator = generator(Toy::chaotic());
    let request =
        beams(json!({"beam_width_array": [2, 5, 3], "max_tokens": 6, "ignore_eos": true}));
    run(&mut generator, "a", &request);
    assert_eq!(generator.model().batches, [1, 2, 5, 3, 3, 3]);
}

/// After a prompt of 100 tokens: `1, END` with logprob -2, `2` five times and `END` with -3, or a
/// run of noise that never ends.
fn short_or_long() -> Toy {
    Toy::new(VOCAB, |text| {
        let mut row = vec![f32::NEG_INFINITY; VOCAB];
        match text[100..] {
            [] => {
                row.fill(((1.0 - (-2f32).exp() - (-3f32).exp()) / (VOCAB - 3) as f32).ln());
                row[..3].copy_from_slice(&[f32::NEG_INFINITY, -2.0, -3.0]);
            }
            [1] | [2, _, _, _, _] => row[END as usize] = 0.0,
            [2, ..] => row[2] = 0.0,
            _ => row[3..].fill(0.0),
        }
        row
    })
}

#[test]
fn the_length_penalty_leaves_out_the_prompt() {
    for (length_penalty, tokens, sum) in [(0, 2, -2.0), (1, 6, -3.0)] {
        let request = beams(json!({"best_of": 2, "length_penalty": length_penalty}));
        let best = run(&mut generator(short_or_long()), [5; 100], &request)
            .outputs
            .remove(0);
        assert_eq!(best.token_ids.len(), tokens);
        assert_near(best.cumulative_logprob, sum);
    }
}

#[test]
fn beams_that_allow_no_token_die_out() {
    let only = |allowed: &'static [u32]| {
        Toy::new(VOCAB, move |text| {
            let is_allowed = |id| {
                if text.len() == 1 {
                    id == 5 || id == 6
                } else {
                    allowed.contains(&text[1]) && id == END
                }
            };
            (0..VOCAB as u32)
                .map(|id| {
                    if is_allowed(id) {
                        0.0
                    } else {
                        f32::NEG_INFINITY
                    }
                })
                .collect()
        })
    };
    let found = run(&mut generator(only(&[6])), "a", &beams(json!({"n": 3}))).outputs;
    assert_eq!(
        found.iter().map(|o| &o.token_ids).collect::<Vec<_>>(),
        [&[6, END]]
    );
    let none = generator(only(&[])).generate("a", &beams(json!({"n": 3})));
    crate::assert_refused(none, "no token is allowed");
}

/// Offers `offers(tokens)` to each beam until the search is over. Token 0 ends a beam.
fn search(json: Value, offers: impl Fn(&[u32]) -> Vec<(u32, f32)>) -> (Vec<Vec<u32>>, usize) {
    let (mut search, mut steps) = (BeamSearch::new(&beams(json), Vec::new()).unwrap(), 0);
    while !search.beams().is_empty() {
        let candidate = |(token, logprob)| Candidate { token, logprob };
        let offered = search.beams().iter().map(|beam| offers(&beam.state));
        let candidates: Vec<Vec<_>> = offered
            .map(|o| o.into_iter().map(candidate).collect())
            .collect();
        let extend = |tokens: &Vec<u32>, _, next: Candidate| {
            let tokens = [&tokens[..], &[next.token]].concat();
            Ok(if next.token == END {
                Extended::Ended(tokens)
            } else {
                Extended::Live(tokens)
            })
        };
        search.step(&candidates, extend).unwrap();
        steps += 1;
    }
    (
        search
            .into_best()
            .into_iter()
            .map(|beam| beam.state)
            .collect(),
        steps,
    )
}

#[test]
fn the_diversity_rate_favours_the_children_of_worse_beams() {
    let offers = |tokens: &[u32]| {
        if tokens.is_empty() {
            vec![(1, -0.5), (2, -1.5)]
        } else {
            vec![(3, -0.5), (4, -1.0)]
        }
    };
    let best = |rate| {
        search(
            json!({"best_of": 2, "max_tokens": 2, "beam_search_diversity_rate": rate}),
            offers,
        )
        .0
    };
    assert_eq!(best(0.0), [[1, 3], [1, 4]]);
    assert_eq!(best(0.75), [[1, 3], [2, 3]]);
}

#[test]
fn early_stopping_has_three_degrees_of_patience() {
    // Ending at once scores -1. The other beam scores worse at first, and wins by growing long.
    let offers = |first: f32| {
        move |tokens: &[u32]| {
            if tokens.is_empty() {
                vec![(END, -1.0), (1, first)]
            } else {
                vec![(1, 0.0)]
            }
        }
    };
    let request = |mode| json!({"length_penalty": 1, "max_tokens": 8, "early_stopping": mode});
    assert_eq!(search(request(0), offers(-2.0)), (vec![vec![END]], 1));
    assert_eq!(search(request(2), offers(-2.0)), (vec![vec![1; 8]], 8));
    assert_eq!(search(request(2), offers(-9.0)), (vec![vec![END]], 1));

    // Two beams have ended by the second step, while a live one scores better than both.
    let offers = |tokens: &[u32]| {
        if tokens.len() < 2 {
            vec![(1, -0.1), (END, -3.0)]
        } else {
            vec![(END, -0.1)]
        }
    };
    let best = |mode| {
        search(json!({"best_of": 2, "early_stopping": mode}), offers)
            .0
            .remove(0)
    };
    assert_eq!((best(1), best(0)), (vec![END], vec![1, 1, END]));
}

/// A generator whose token `i` is the text "i;".
fn numbered(model: Toy) -> Generator<Toy> {
    let pieces = (0..model.info.vocab_size).map(|id| Piece::text(&format!("{id};")));
    Generator::new(model, Tokenizer::from_pieces(pieces)).unwrap()
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn asking_beams_for_few_candidates_first_changes_nothing(
        width in 17..70_usize, model in 0..1000_u32, sharpness in 0.1..4.0_f32,
        diversity in 0.0..0.05_f32, stop in prop::sample::select(&["x", "1;", "1"][..]),
    ) {
        let law = move |text: &[u32]| scrambled((model, text), 300).iter().map(|logit| logit * sharpness).collect();
        let request = beams(json!({
            "n": width, "max_tokens": 4, "stop": stop, "stop_token_ids": [2, 3], "early_stopping": 2,
            "beam_search_diversity_rate": diversity, "logprobs": 2, "logprobs_mode": "processed",
        }));
        // With a processor, every beam offers all its candidates at once.
        let idle = sampler_decode::LogitsProcessor::new(|_, _| Ok(()));
        let [found, expected] = [request.clone(), request.logits_processor([idle])]
            .map(|request| run(&mut numbered(Toy::new(300, law)), [5], &request));
        prop_assert_eq!(found, expected);
    }
}

#[test]
fn beams_go_on_past_more_stop_ids_than_a_draw_reports() {
    // The 1,500 stop ids are the likeliest tokens, though a long output scores better.
    let row: Vec<f32> = (0..2000).map(|id| id as f32 / -1000.0).collect();
    let (logprobs, law) = (log_softmax(&row), move |_: &[u32]| row.clone());
    let mut generator = numbered(Toy::new(2000, law));
    let request =
        beams(json!({"best_of": 2, "max_tokens": 3, "length_penalty": 2, "early_stopping": 2}))
            .stop_token_ids(0..1500);
    let best = &run(&mut generator, [5], &request).outputs[0];
    assert_eq!(best.token_ids, [1500, 1500, END]);
    assert_near(
        best.cumulative_logprob as f32,
        2.0 * logprobs[1500] + logprobs[0],
    );

    let idle = sampler_decode::LogitsProcessor::new(|_, _| Ok(()));
    let processed = request.clone().logits_processor([idle]);
    crate::assert_refused(
        generator.generate([5], &processed),
        "fill the 1024 candidates",
    );
    crate::assert_refused(
        generator.generate([5], &request.best_of(17)),
        "the limit `rows`",
    );
}

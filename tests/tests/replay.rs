//! The replayed methods against PyTorch's own answers.

use std::collections::HashMap;

use sampler_host::replay::{Card, Error, Method, Probs, Replay, Softmax, TorchRng};
use sampler_host::{bf16, f16};
use sampler_tests::fixtures;
use serde_json::Value;

const RELEASES: [&str; 2] = ["torch-replay-2.15.json", "torch-replay-2.16.json"];

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().unwrap().iter()
}

fn integer(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// The rows that a fixture names, end to end, and their length.
fn logits(source: &Value) -> (Vec<f32>, usize) {
    let file = fixtures::logits(source["logits"].as_str().unwrap());
    let columns = integer(&source["columns"]) as usize;
    let rows = items(&source["rows"]).flat_map(|row| &file[integer(row) as usize][..columns]);
    (rows.copied().collect(), columns)
}

/// The f32 probabilities that a fixture names, and the length of a row.
fn input(source: &Value) -> (Vec<f32>, usize) {
    if let Value::Array(rows) = &source["values"] {
        let values = rows
            .iter()
            .flat_map(items)
            .map(|p| p.as_f64().unwrap() as f32);
        return (values.collect(), items(&rows[0]).count());
    }
    let (logits, vocab) = logits(source);
    let probs = Probs::from_logits(&logits, vocab, Softmax::Avx2).unwrap();
    (probs.values().iter().map(|&p| p as f32).collect(), vocab)
}

fn cast(&(ref values, vocab): &(Vec<f32>, usize), dtype: &str) -> Probs {
    let values = values.iter().copied();
    match dtype {
        "f64" => Probs::batch(&Vec::from_iter(values.map(f64::from)), vocab),
        "f32" => Probs::batch(&Vec::from_iter(values), vocab),
        "f16" => Probs::batch(&Vec::from_iter(values.map(f16::from_f32)), vocab),
        "bf16" => Probs::batch(&Vec::from_iter(values.map(bf16::from_f32)), vocab),
        _ => panic!("unknown dtype {dtype}"),
    }
    .unwrap()
}

/// Checks lists of successive `torch.multinomial(probs, 1)` results.
fn assert_single_draws(probs: &Probs, lists: &Value) {
    for list in items(lists) {
        let mut torch = Replay::new(Method::TorchCpu, integer(&list["seed"]));
        for token in items(&list["tokens"]) {
            let expected = [Some(integer(token) as u32)];
            assert_eq!(torch.draw(probs, 1).unwrap(), expected, "{list}");
        }
    }
}

#[test]
fn exponentials_have_torchs_bits() {
    for case in items(&fixtures::json("torch-multinomial.json")["exponential"]) {
        let mut rng = TorchRng::manual_seed(integer(&case["seed"]));
        for bits in items(&case["bits"]) {
            assert_eq!(
                u64::from((rng.exponential() as f32).to_bits()),
                integer(bits)
            );
        }
    }
}

#[test]
fn single_draws_are_torchs() {
    let file = fixtures::json("torch-multinomial.json");
    let small =
        items(&file["small"]["probs_bits"]).map(|bits| f32::from_bits(integer(bits) as u32));
    assert_single_draws(
        &Probs::new(&Vec::from_iter(small)).unwrap(),
        &file["small"]["draws"],
    );

    for case in items(&file["real"]) {
        let rows = fixtures::logits(case["logits"].as_str().unwrap());
        let row = &rows[integer(&case["row"]) as usize];
        let probs = Probs::from_logits(row, row.len(), Softmax::Avx512).unwrap();
        assert_single_draws(&probs, &case["draws"]);
    }
}

#[test]
fn every_cpu_method_gives_torchs_tokens_in_every_type() {
    for release in RELEASES {
        let file = fixtures::json(release);
        let sources = file["inputs"].as_object().unwrap().iter();
        let inputs: HashMap<_, _> = sources
            .map(|(name, source)| (&**name, input(source)))
            .collect();
        for case in items(&file["draws"]) {
            let text = |field: &str| case[field].as_str().unwrap();
            let probs = cast(&inputs[text("input")], text("dtype"));
            let mut replay = Replay::new(text("method").parse().unwrap(), integer(&case["seed"]));
            for call in items(&case["calls"]) {
                // `searchsorted` gives the row's length for a uniform past the end.
                let expected: Vec<_> = items(call)
                    .map(|token| {
                        Some(integer(token) as u32).filter(|&id| (id as usize) < probs.vocab())
                    })
                    .collect();
                let drawn = replay.draw(&probs, integer(&case["num_samples"]) as usize);
                assert_eq!(drawn.unwrap(), expected, "{release}: {case}");
            }
        }
    }
}

#[test]
fn softmax_has_torchs_bits() {
    for release in RELEASES {
        for case in items(&fixtures::json(release)["softmax"]) {
            let (logits, vocab) = logits(&case["input"]);
            let scale = case["scale"].as_f64().unwrap() as f32;
            let scaled: Vec<f32> = logits.iter().map(|logit| logit * scale).collect();
            let probs = Probs::from_logits(&scaled, vocab, Softmax::Avx2).unwrap();
            let checksum = (1u32..)
                .zip(probs.values())
                .fold(0u32, |sum, (weight, &p)| {
                    sum.wrapping_add(weight.wrapping_mul((p as f32).to_bits()))
                });
            assert_eq!(
                u64::from(checksum),
                integer(&case["weighted_bit_sum"]),
                "{case}"
            );
        }
    }
}

#[test]
fn the_cuda_model_depends_on_what_a_card_depends_on() {
    let flat = |vocab| Probs::new(&vec![1f32; vocab]).unwrap();
    let tokens = |mut replay: Replay, probs: &Probs| -> Vec<_> {
        (0..8)
            .flat_map(|_| replay.draw(probs, 1).unwrap())
            .collect()
    };
    let cuda = |seed| Replay::new(Method::TorchCuda, seed);
    let tiny_card = Card::new(1, 256).unwrap();
    let (fits, spills) = (flat(256), flat(1000));

    let plain = tokens(cuda(1), &fits);
    assert_eq!(tokens(cuda(1).with_card(tiny_card), &fits), plain);
    assert_ne!(
        tokens(cuda(1).with_card(tiny_card), &spills),
        tokens(cuda(1), &spills)
    );
    assert_eq!(
        tokens(cuda(1).with_cuda_offset(12).unwrap(), &fits)[..5],
        plain[3..]
    );
    // Unlike the CPU's generator, CUDA's uses all 64 bits of a seed.
    assert_ne!(tokens(cuda(1 + (1 << 32)), &fits), plain);
}

#[test]
fn the_cuda_releases_favour_opposite_words() {
    // Element `i` gets the first word of subsequence `i`. Among equals the least noise wins.
    let word = |id: &u32| sampler_host::Philox::new(42, (*id).into(), 0).next_word();
    let flat = Probs::new(&[1f32; 1000]).unwrap();
    let winner = |method| Replay::new(method, 42).draw(&flat, 1).unwrap()[0];
    assert_eq!(winner(Method::TorchCuda), (0..1000).min_by_key(word));
    assert_eq!(winner(Method::TorchCuda2_15), (0..1000).max_by_key(word));
}

#[test]
fn bad_rows_are_refused_by_cause() {
    let message = |row: &[f32]| Probs::new(row).unwrap_err().to_string();
    assert!(message(&[0.5, -0.25]).contains("token 1 is -0.25"));
    assert!(message(&[f32::NAN, 1.0]).contains("token 0 is NaN"));
    assert!(message(&[1.0, f32::INFINITY]).contains("token 1 is inf"));
    assert!(matches!(Probs::new(&[0.0f32, -0.0]), Err(Error::AllZero)));
    assert!(matches!(
        Probs::new(&[f32::MAX; 2]),
        Err(Error::SumOverflow)
    ));
    for (values, vocab) in [(0, 0), (0, 3), (4, 0), (4, 3)] {
        let batch = Probs::batch(&vec![1f32; values], vocab);
        assert!(
            matches!(batch, Err(Error::Shape { .. })),
            "{values} {vocab}"
        );
    }
    let second_is_zero = Probs::batch(&[1f32, 0.0, 0.0, 0.0], 2).unwrap_err();
    assert!(second_is_zero.to_string().starts_with("row 1: every token"));

    let from_logits = |row: [f32; 2]| Probs::from_logits(&row, 2, Softmax::default());
    assert!(matches!(
        from_logits([f32::NEG_INFINITY; 2]),
        Err(Error::AllZero)
    ));
    for bad in [f32::NAN, f32::INFINITY] {
        assert!(matches!(
            from_logits([0.0, bad]),
            Err(Error::Logit { token: 1, .. })
        ));
    }
    assert_eq!(
        from_logits([f32::MIN, f32::MAX]).unwrap().values(),
        [0.0, 1.0]
    );
}

#[test]
fn a_refused_call_leaves_the_generator_alone() {
    let probs = Probs::new(&[1f32; 500]).unwrap();
    for &method in Method::ALL {
        let mut replay = Replay::new(method, 5);
        for num_samples in [0, usize::MAX] {
            assert!(matches!(
                replay.draw(&probs, num_samples),
                Err(Error::NumSamples { .. })
            ));
        }
        assert_eq!(
            replay.draw(&probs, 1).unwrap(),
            Replay::new(method, 5).draw(&probs, 1).unwrap()
        );
    }
    assert!(Replay::new(Method::TorchCpu, 0).draw(&probs, 501).is_err());
    assert!(Replay::new(Method::TorchCuda, 0).draw(&probs, 2).is_err());
    assert!(
        Replay::new(Method::TorchCuda, 0)
            .with_cuda_offset(2)
            .is_err()
    );
    assert!(Card::new(0, 2048).is_err() && Card::new(132, 255).is_err());
}

#[test]
fn names_round_trip_and_a_wrong_one_lists_them() {
    let wrong = "torch".parse::<Method>().unwrap_err().to_string();
    for &method in Method::ALL {
        assert_eq!(method.to_string().parse::<Method>().unwrap(), method);
        assert!(wrong.contains(method.name()));
    }
}

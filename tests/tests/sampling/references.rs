//! Real logits, and the answers of other software.

use sampler_host::{LogprobsMode, Philox, SamplingParamsBuilder};
use sampler_tests::oracle::{self, Expected};
use sampler_tests::{Backend, Request, fixtures, one_row};
use serde_json::{Value, from_value};

use crate::{agreed, sampling};

const MODELS: [&str; 2] = ["logits/gpt2.npy", "logits/smollm2-135m-instruct.npy"];

fn request_of(case: &Value) -> Request {
    let mut params = case["params"].as_object().unwrap().clone();
    params.entry("temperature").or_insert(1.into());
    if let Some(runs) = params.remove("bad_token_ids") {
        params.insert("bad_token_sequences".into(), runs);
    }
    let fields: SamplingParamsBuilder = from_value(params.into()).unwrap();
    let history: Vec<u32> = from_value(case["history"].clone()).unwrap();
    Request::new(fields.logprobs(5).logprobs_mode(LogprobsMode::Processed)).after(&history, &[])
}

#[test]
fn kept_sets_and_logprobs_are_those_of_transformers() {
    let (models, file) = (
        MODELS.map(fixtures::logits),
        fixtures::json("transformers-cases.json"),
    );
    let cases = file["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 60);
    for (number, case) in cases.iter().enumerate() {
        let model = MODELS
            .iter()
            .position(|&name| case["logits"] == name)
            .unwrap();
        let (request, row) = (
            request_of(case),
            &models[model][case["row"].as_u64().unwrap() as usize],
        );
        let report = agreed(Backend::all(), |backend| backend.draw(&request, row)).unwrap();

        let ids: Vec<u32> = from_value(case["top_ids"].clone()).unwrap();
        let logprobs: Vec<f32> = from_value(case["top_logprobs"].clone()).unwrap();
        assert!(
            report.top.iter().map(|entry| entry.id).eq(ids),
            "case {number}"
        );
        for (entry, logprob) in report.top.iter().zip(logprobs) {
            assert!(
                (entry.logprob - logprob).abs() < 1e-4,
                "case {number}: {entry:?}, not {logprob}"
            );
        }

        let (mut sampler, pair) = Backend::fastest().holding(&request, row.len(), 1);
        let kept = sampler.distribution(one_row(row), pair).unwrap();
        assert_eq!(report.kept, Some(kept.len()), "case {number}");
        let is_close = |side: &str| {
            case["margin"][side]
                .as_f64()
                .is_some_and(|margin| margin < 1e-6)
        };
        if is_close("below") || is_close("above") {
            assert!(
                case["kept_count"]
                    .as_u64()
                    .unwrap()
                    .abs_diff(kept.len() as u64)
                    <= 1,
                "case {number}"
            );
        } else {
            let id_sum: u64 = kept.iter().map(|entry| u64::from(entry.id)).sum();
            assert_eq!(case["kept_count"], kept.len(), "case {number}");
            assert_eq!(case["kept_id_sum"], id_sum, "case {number}");
        }
    }
}

#[test]
fn real_rows_give_the_brute_force_token() {
    let rows = MODELS.into_iter().flat_map(fixtures::logits);
    for (seed, row) in (0..).zip(rows) {
        let fields = match seed % 4 {
            0 => sampling(seed).temperature(1.2),
            1 => sampling(seed).top_p(0.9),
            2 => sampling(seed).temperature(0.8).top_k(40).top_p(0.95),
            _ => sampling(seed).min_p(0.02).logprobs(20),
        };
        let request = Request::new(fields);
        let outcome = agreed(Backend::all(), |backend| backend.draw(&request, &row));
        oracle::check(&Expected::new(&request, &row), &outcome);
    }
}

#[test]
fn philox_gives_the_values_of_curand() {
    let file = fixtures::json("curand.json");
    let cases = file["philox4x32_10"].as_array().unwrap();
    assert_eq!(cases.len(), 11);
    assert_eq!(file["state_bytes"]["philox4x32_10"], size_of::<Philox>());
    for case in cases {
        let wide = |name: &str| case[name].as_str().unwrap().parse::<u64>().unwrap();
        let fresh = || Philox::new(wide("seed"), wide("subsequence"), wide("offset"));
        let check = |name: &str, values: &dyn Fn(Philox) -> Value| {
            assert_eq!(values(fresh()), case[name], "{name} of {case}");
        };
        check("curand", &|mut philox| {
            (0..9).map(|_| philox.next_word()).collect()
        });
        check("uniform_bits", &|mut philox| {
            (0..5).map(|_| philox.uniform().to_bits()).collect()
        });
        check("curand4_then_curand", &|mut philox| {
            philox
                .next_four()
                .into_iter()
                .chain([philox.next_word()])
                .collect()
        });
        check("uniform_double_bits", &|mut philox| {
            philox.uniform_f64().to_bits().to_string().into()
        });
        check("after_skipahead_1000003", &|mut philox| {
            philox.skip_words(1_000_003);
            philox.next_word().into()
        });
        check("after_skipahead_sequence_17", &|mut philox| {
            philox.skip_subsequences(17);
            philox.next_word().into()
        });
    }
}

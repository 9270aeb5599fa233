//! The filters beyond top-k, top-p and min-p, and their order.

use sampler_host::{
    LogprobsMode, Sampler, SamplingParams, SamplingParamsBuilder, Stage, bf16, replay,
};
use sampler_tests::generate::{self, RowRecipe, Shape};
use sampler_tests::oracle::Expected;
use sampler_tests::{Backend, Request, Scope, fixtures, for_all};

use crate::{BAN, agreed, assert_refused, sampling};

/// Its probabilities are the logits' exponentials, and its entropy is 1.269.
fn five() -> [f32; 5] {
    [0.5f32, 0.25, 0.15, 0.07, 0.03].map(f32::ln)
}

fn kept(fields: SamplingParamsBuilder, row: &[f32]) -> Vec<u32> {
    let request = Request::new(fields);
    agreed(Backend::unthreaded(), |backend| backend.kept(&request, row))
}

fn xtc(threshold: f32) -> SamplingParamsBuilder {
    sampling(1).xtc_probability(1.0).xtc_threshold(threshold)
}

#[test]
fn each_filter_keeps_what_its_rule_gives_by_hand() {
    let plain = || sampling(1);
    let cases: [(SamplingParamsBuilder, &[u32]); _] = [
        (plain().temperature(2.0).top_p(0.85), &[0, 1, 2, 3]),
        (
            plain().temperature(2.0).top_p(0.85).temperature_last(true),
            &[0, 1, 2],
        ),
        (plain().top_n_sigma(1.0), &[0, 1]),
        (plain().top_n_sigma(2.0), &[0, 1, 2]),
        (plain().top_n_sigma(-1.0), &[0, 1, 2, 3, 4]),
        (plain().typical_p(0.2), &[1]),
        (plain().typical_p(0.7), &[0, 1]),
        (plain().typical_p(0.2).min_keep(3), &[0, 1, 2]),
        (plain().epsilon_cutoff(0.1), &[0, 1, 2]),
        (plain().epsilon_cutoff(0.9), &[0]),
        (plain().eta_cutoff(0.1), &[0, 1, 2]),
        (plain().mirostat(2).mirostat_tau(1.5).top_k(1), &[0, 1, 2]),
        (plain().top_p(0.0).min_keep(2), &[0, 1]),
        (plain().top_k(2).min_p(1.0).min_keep(4), &[0, 1]),
        (xtc(0.1), &[2, 3, 4]),
        (xtc(0.0), &[4]),
        (xtc(0.1).min_keep(4), &[0, 1, 2, 3, 4]),
        (xtc(0.1).temperature(0.0), &[0]),
        (xtc(0.1).temperature(0.0).temperature_last(true), &[2]),
        (
            xtc(0.1).top_k(2).samplers(vec![Stage::Xtc, Stage::TopK]),
            &[2, 3],
        ),
        (xtc(0.1).top_k(2).samplers(vec![Stage::TopK]), &[0, 1]),
    ];
    for (fields, due) in cases {
        assert_eq!(kept(fields.clone(), &five()), due, "{fields:?}");
    }
}

#[test]
fn ties_and_exact_boundaries_fall_as_defined() {
    // The deviation is exactly 1, and bans do not count.
    assert_eq!(
        kept(sampling(1).top_n_sigma(2.0), &[0.0, BAN, -2.0]),
        [0, 2]
    );
    // Of tied tokens, XTC leaves the last, and typical-p all.
    assert_eq!(kept(xtc(0.5), &[1.0, 1.0]), [1]);
    assert_eq!(
        kept(sampling(1).typical_p(0.01), &[0.0, 1.0, 0.0, 0.0, 0.0]),
        [0, 2, 3, 4]
    );
}

#[test]
fn a_dynamic_temperature_follows_the_entropy() {
    let fields = sampling(1).dynatemp_range(0.5).logprobs(2);
    let request = Request::new(fields.logprobs_mode(LogprobsMode::Processed));
    let top = agreed(Backend::unthreaded(), |backend| {
        backend.draw(&request, &five())
    })
    .unwrap()
    .top;
    let temperature = 2f32.ln() / (top[0].logprob - top[1].logprob);
    assert!((temperature - 1.289).abs() < 1e-3, "{temperature}");
}

/// Beside the dropped tokens, those of the band would have no mass at a low temperature.
#[test]
fn bands_agree_with_the_oracle_at_extreme_temperatures_on_tied_bf16_rows() {
    let rows = fixtures::logits("logits/smollm2-135m-instruct.npy");
    let bands = [
        xtc(0.02),
        xtc(0.05).top_k(40).top_p(0.95),
        sampling(2).typical_p(0.3),
        sampling(3).top_n_sigma(1.5).typical_p(0.5).min_p(0.1),
    ];
    let temperatures = [0.0, 1e-45, 1e-30, 0.004, 0.7, 300.0, 1e30, f32::MAX];
    let mut dropped_heads = 0;
    for (number, temperature) in temperatures.into_iter().enumerate() {
        // Part of a row keeps the oracle and the simulator quick, and still has thousands of ties.
        let narrow = |&logit: &f32| bf16::from_f32(logit).to_f32();
        let row: Vec<f32> = rows[15 - number][..6000].iter().map(narrow).collect();
        for fields in &bands {
            let fields = fields
                .clone()
                .temperature(temperature)
                .temperature_last(true);
            let request = Request::new(fields.logprobs(3).logprobs_mode(LogprobsMode::Processed));
            let report = agreed(Backend::unthreaded(), |backend| {
                backend.draw(&request, &row)
            });
            let (expected, report) = (Expected::new(&request, &row).unwrap(), report.unwrap());
            assert!(!expected.processed.is_in_doubt(), "{request:?}");
            expected.check(&report);
            let first = row[report.top[0].id as usize];
            dropped_heads += usize::from(row.iter().any(|&logit| logit > first));
        }
    }
    assert!(
        dropped_heads >= 16,
        "only {dropped_heads} bands dropped the first token"
    );
}

/// A GPU keeps the maxima of so long a row in global memory, and lowers them window by window.
#[test]
fn a_band_of_a_very_long_row_drops_tokens_with_and_without_entries() {
    let mut row = RowRecipe::new(Shape::Broad, 2).build(262_209);
    let likely = [7, 100_000, 262_150, 262_208];
    for (id, logit) in likely.into_iter().zip([14.0, 13.5, 13.0, 12.0]) {
        row[id] = logit;
    }
    let fields = xtc(0.01)
        .logit_bias([(262_150, 0.25), (262_207, 9.0)])
        .logprobs(2);
    let request = Request::new(fields.logprobs_mode(LogprobsMode::Processed));
    let report = agreed(Backend::unthreaded(), |backend| {
        backend.draw(&request, &row)
    })
    .unwrap();
    Expected::new(&request, &row).unwrap().check(&report);
    assert_eq!([report.top[0].id, report.top[1].id], [262_208, 262_207]);
}

/// The oracle passes any allowed token where rounding leaves the kept set open.
#[test]
fn the_oracle_is_sure_of_nearly_all_generated_cases() {
    let (cases, doubts) = (std::cell::Cell::new(0), std::cell::Cell::new(0));
    let strategy = |_: &Scope| (generate::row(), generate::request(300));
    for_all(600, strategy, |_, (row, request)| {
        if let Ok(expected) = Expected::new(&request.build(), &row.build(300)) {
            cases.update(|count| count + 1);
            doubts.update(|count| count + u32::from(expected.processed.is_in_doubt()));
        }
    });
    assert!(doubts.get() * 15 < cases.get(), "{doubts:?} of {cases:?}");
}

#[test]
fn named_tokens_get_their_logprobs_wherever_they_rank() {
    let row = RowRecipe::new(Shape::Natural, 5).build(3000);
    let best = kept(sampling(1).top_k(2), &row);
    let named = |mode| {
        let fields = sampling(1)
            .top_k(1)
            .logprob_token_ids([best[1], best[0], best[1]]);
        let request = Request::new(fields.logprobs_mode(mode));
        let report = agreed(Backend::all(), |backend| backend.draw(&request, &row)).unwrap();
        Expected::new(&request, &row).unwrap().check(&report);
        report.named
    };
    assert_eq!(
        named(LogprobsMode::Processed),
        [(best[1], BAN), (best[0], 0.0), (best[1], BAN)]
    );
    let raw = named(LogprobsMode::Raw);
    assert!(BAN < raw[0].1 && raw[0].1 < raw[1].1 && raw[1].1 < 0.0);
}

#[test]
fn a_stage_is_greedy_only_if_nothing_before_it_drops_the_first_token() {
    let is_greedy = |fields: SamplingParamsBuilder| fields.build().unwrap().is_greedy();
    assert!(is_greedy(
        SamplingParams::builder().temperature_last(true).min_keep(3)
    ));
    assert!(is_greedy(
        sampling(1)
            .top_p(0.9)
            .temperature(0.0)
            .temperature_last(true)
    ));
    assert!(is_greedy(xtc(0.1).temperature(0.0)));
    assert!(!is_greedy(xtc(0.1).temperature(0.0).temperature_last(true)));
    assert!(!is_greedy(sampling(1).temperature(0.0).dynatemp_range(0.5)));
    assert!(!is_greedy(
        sampling(1).top_k(1).samplers(vec![Stage::Temperature])
    ));
}

#[test]
fn orders_and_values_that_cannot_be_honoured_are_refused() {
    use Stage::{Dry, Penalties, TopK};
    let edited = || {
        sampling(1)
            .top_k(5)
            .repetition_penalty(1.1)
            .dry_multiplier(0.8)
    };
    let cases = [
        (
            edited().samplers(vec![TopK, Penalties]),
            "lists `penalties` after `top_k`",
        ),
        (
            edited().samplers(vec![Dry, Penalties]),
            "lists `penalties` after `dry`",
        ),
        (
            edited().samplers(vec![Penalties, TopK, Dry]),
            "lists `dry` after `top_k`",
        ),
        (
            edited().samplers(vec![TopK, Dry, TopK]),
            "lists `top_k` twice",
        ),
        (sampling(1).mirostat(1), "Mirostat 1 is not supported"),
        (sampling(1).mirostat(3), "`mirostat` must be 0 or 2"),
        (
            sampling(1).typical_p(1.5),
            "`typical_p` must be from 0 to 1",
        ),
        (
            sampling(1).top_n_sigma(f32::NAN),
            "`top_n_sigma` must be finite",
        ),
        (
            sampling(1).logprobs(1000).logprob_token_ids(0..25),
            "to 1025, and the limit is 1024",
        ),
    ];
    for (fields, words) in cases {
        assert_refused(fields.build(), words);
    }
    // Without an effect, an edit may stand anywhere.
    assert!(
        sampling(1)
            .top_k(5)
            .samplers(vec![TopK, Dry, Penalties])
            .build()
            .is_ok()
    );
}

#[test]
fn an_identity_follows_the_order_that_runs() {
    let sampler = |fields: SamplingParamsBuilder| Sampler::with_params(fields.build().unwrap());
    let mismatch = |a, b| sampler(a).identity().mismatch(&sampler(b).identity());
    let first = || sampling(1).temperature(2.0).min_p(0.1);
    let listed = || first().samplers(vec![Stage::MinP, Stage::Temperature]);
    assert_eq!(
        mismatch(first(), first().temperature_last(true)),
        Some("samplers")
    );
    assert_eq!(mismatch(listed(), first().temperature_last(true)), None);
    let idle = sampling(1)
        .temperature(0.8)
        .temperature_last(true)
        .min_keep(1)
        .xtc_threshold(0.2);
    assert!(sampler(idle).is_spec_sampling());
}

#[test]
fn other_methods_get_the_temperature_of_the_draw() {
    let divided = |fields: SamplingParamsBuilder| {
        replay::processed_logits(&[1.0, 0.0, 3.0], &Request::new(fields).sequence()).unwrap()
    };
    let late = sampling(1)
        .temperature(0.5)
        .top_p(0.9)
        .temperature_last(true);
    assert_eq!(divided(late), [2.0, BAN, 6.0]);
    assert_eq!(
        divided(sampling(1).dynatemp_range(3.0).dynatemp_exponent(0.0)),
        [0.25, 0.0, 0.75]
    );
}

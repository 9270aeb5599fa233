//! The audit against numpy's counts, brute force and real draws.

use sampler_host::audit::{Audit, Basis, Subject};
use sampler_host::f16;
use sampler_host::replay::{Error, Method, Probability, Probs, Softmax};
use sampler_host::{SamplingParams, Sequence};
use sampler_tests::fixtures;

const CDFS: [(Method, &str); 2] = [
    (Method::CdfF32Serial, "serial_f32"),
    (Method::CdfTorchCumsum, "torch_cumsum"),
];

fn audit_of<T: Probability>(row: &[T]) -> Audit {
    Audit::from_probs(Probs::new(row).unwrap()).unwrap()
}

fn is_near(value: f64, expected: f64, tolerance: f64) -> bool {
    (value - expected).abs() <= tolerance * expected
}

/// Calls `check` with each row of real logits and numpy's findings on it.
fn for_real_rows(check: impl Fn(&[f32], &serde_json::Value)) {
    let file = fixtures::json("zero-width.json");
    let cases = file["rows"].as_array().unwrap();
    for cases in cases.chunk_by(|a, b| a["logits"] == b["logits"]) {
        let rows = fixtures::logits(cases[0]["logits"].as_str().unwrap());
        for case in cases {
            check(&rows[case["row"].as_u64().unwrap() as usize], case);
        }
    }
}

#[test]
fn torchs_probabilities_give_numpys_counts() {
    for_real_rows(|row, case| {
        let probs = Probs::from_logits(row, row.len(), Softmax::Avx512).unwrap();
        // To this precision, the sum shows that these are torch's probabilities.
        let sum = case["exact_sum"].as_f64().unwrap();
        assert!(is_near(probs.values().iter().sum(), sum, 1e-12), "{case}");

        let audit = Audit::from_probs(probs).unwrap();
        for (method, name) in CDFS {
            let (report, expected) = (audit.report(method), &case[name]);
            assert_eq!(
                expected["zero_width"],
                report.zero_width.ids.len(),
                "{case}"
            );
            let mass = expected["mass"].as_f64().unwrap();
            assert!(is_near(report.zero_width.mass * sum, mass, 1e-9), "{case}");
            // The uniforms above the last entry are one step short of the gap to 1.
            let gap = 1.0 - expected["final_cdf"].as_f64().unwrap() - 2f64.powi(-24);
            assert!((report.off_the_end - gap.max(0.0)).abs() < 1e-15, "{case}");
        }
    });
}

#[test]
fn logits_give_nearly_those_counts_with_another_cpus_softmax() {
    for_real_rows(|row, case| {
        let audit = Audit::from_logits(row, Softmax::Avx2).unwrap();
        for (method, name) in CDFS {
            let count = audit.report(method).zero_width.ids.len() as f64;
            assert!(
                is_near(count, case[name]["zero_width"].as_f64().unwrap(), 0.02),
                "{case}"
            );
        }
    });
}

#[test]
fn the_default_draw_keeps_every_rate_down_to_2_to_the_minus_50() {
    for_real_rows(|row, case| {
        let audit = Audit::from_logits(row, Softmax::default()).unwrap();
        let report = audit.report(Subject::Default);
        assert_eq!(report.basis, Basis::Bound);
        let tokens = audit.truth().iter().zip(&report.chances);
        for (&p, chance) in tokens.filter(|&(&p, _)| p > 2f64.powi(-50)) {
            assert!(
                is_near(chance.low, p, 1e-5) && is_near(chance.high, p, 1e-5),
                "{p}: {case}"
            );
        }
    });
}

#[test]
fn a_small_row_has_the_figures_worked_out_by_hand() {
    // The CDF is 0, 2^-26, 2^-25, 1/2, 1/2, 3/4, and the uniforms step by 2^-24.
    let step = 2f64.powi(-24);
    let audit = audit_of(&[
        0.0,
        step / 4.0,
        step / 4.0,
        0.5 - step / 2.0,
        step / 4.0,
        0.25,
    ]);
    let report = audit.report(Method::CdfF32Serial);
    assert_eq!(report.basis, Basis::Exact);
    assert_eq!(report.zero_width.ids, [4]);
    assert_eq!(report.unreachable.ids, [1, 2, 4]);
    assert_eq!((report.impossible, report.off_the_end), (step, 0.25 - step));
    assert_eq!(
        (report.most_underdrawn.id, report.most_underdrawn.ratio),
        (1, 0.0)
    );
    assert_eq!(report.most_overdrawn.id, 3);
    assert!(is_near(report.total_variation, 0.25, 1e-6));

    // Only the CDF of `torch.multinomial` scales the row to 1.
    let scaled = audit.report(Method::TorchCpuReplacement);
    assert!(scaled.off_the_end == 0.0 && scaled.total_variation < 1e-7);
}

#[test]
fn a_sequence_decides_the_truth() {
    let params = SamplingParams::builder()
        .temperature(0.5)
        .top_k(2)
        .presence_penalty(9.0);
    let sequence = Sequence::new(params.build().unwrap()).with_output([3]);
    let logits = [0.0, 2f32.ln(), -1.0, 5.0];
    let audit = Audit::from_sequence(&logits, &sequence, Softmax::default()).unwrap();
    for subject in Subject::all() {
        let report = audit.report(subject);
        for (chance, p) in report.chances.iter().zip([0.2, 0.8, 0.0, 0.0]) {
            assert!(
                (chance.low - p).abs() < 1e-4 && (chance.high - p).abs() < 1e-4,
                "{subject}"
            );
        }
        let mut seen = 0;
        let measured = audit.measure(subject, 20_001, 1, || seen += 1).unwrap();
        assert_eq!(
            (seen, measured.draws, measured.invalid),
            (20_001, 20_001, 0)
        );
        assert!(
            measured.degrees_of_freedom == 1 && measured.p_value > 1e-3,
            "{subject}"
        );
    }
}

#[test]
fn a_measurement_catches_a_biased_race() {
    // Up to 2.15 a third of these ratios overflow f16, and the tie goes to the lower id.
    let audit = audit_of(&[f16::from_f32(30_000.0); 2]);
    let p_value = |method| audit.measure(method, 10_000, 0, || ()).unwrap().p_value;
    assert!(p_value(Method::TorchCpu2_15) < 1e-6);
    assert!(p_value(Method::TorchCpu) > 1e-3);

    let short = audit_of(&[0.25f32, 0.25]).measure(Method::CdfF32Serial, 1000, 0, || ());
    assert!((400..600).contains(&short.unwrap().invalid));
}

#[test]
fn extreme_rows_give_finite_figures() {
    let from_logits = |row: &[f32]| Audit::from_logits(row, Softmax::default()).unwrap();
    for audit in [
        from_logits(&[7.0]),
        from_logits(&[f32::MIN, f32::MAX, f32::NEG_INFINITY]),
        from_logits(&[-740.0, 0.0, -110.0]),
        audit_of(&[5e-324, 1e-320]),
        audit_of(&[1e300, 1e-300, 1.0]),
        audit_of(&[f32::MAX, 1e-45]),
        audit_of(&[f16::MAX, f16::MAX, f16::ZERO]),
    ] {
        for subject in Subject::all() {
            let report = audit.report(subject);
            let context = format!("{audit:?}: {report:?}");
            let chances = report
                .chances
                .iter()
                .flat_map(|chance| [chance.low, chance.high]);
            let mut shares = chances.chain([report.total_variation, report.off_the_end]);
            assert!(
                shares.all(|share| (0.0..=1.0).contains(&share)),
                "{context}"
            );
            assert!(
                report
                    .chances
                    .iter()
                    .all(|chance| chance.low <= chance.high),
                "{context}"
            );
            assert!(report.most_overdrawn.ratio.is_finite(), "{context}");
            let measured = audit.measure(subject, 100, 0, || ()).unwrap();
            assert!((0.0..=1.0).contains(&measured.p_value), "{context}");
        }
    }
}

#[test]
fn what_cannot_be_audited_is_refused() {
    let batch = Probs::batch(&[1f32; 4], 2).unwrap();
    assert!(matches!(
        Audit::from_probs(batch),
        Err(Error::SeveralRows(2))
    ));

    let refusal = |row: &[f32], params: sampler_host::SamplingParamsBuilder| {
        let sequence = Sequence::new(params.build().unwrap());
        Audit::from_sequence(row, &sequence, Softmax::default())
            .unwrap_err()
            .to_string()
    };
    let params = SamplingParams::builder;
    assert!(refusal(&[], params()).contains("0 values"));
    assert!(refusal(&[0.0, f32::NAN], params()).contains("token 1 is NaN"));
    assert!(refusal(&[0.0], params().bad_token_ids([0])).contains("no token is allowed"));
    assert!(refusal(&[0.0], params().bad_token_ids([1])).contains("bad_token_ids"));
    assert!(refusal(&[-9.0, -8.0], params().temperature(1e-40)).contains("overflows"));
}

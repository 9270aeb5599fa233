//! `LogitsProcessor` gives the library's tokens. `examples/candle` holds it against candle's own.

use candle_core::{Device, Tensor};
use sampler_candle::generation::{LogitsProcessor, Sampling};
use sampler_candle::sampler_host::{Sampler, Sequence};

use crate::{VOCAB, assert_refused, devices, nucleus, row, values};

const _: () = {
    const fn is_shared<T: Send + Sync>() {}
    is_shared::<LogitsProcessor>();
};

fn processor() -> LogitsProcessor {
    LogitsProcessor::new(7, Some(0.8), Some(0.9))
}

#[test]
fn the_tokens_go_on_across_devices_and_vocabularies() {
    let (mut processor, devices) = (processor(), devices());
    for step in 0..18 {
        let logits = values([VOCAB, 9, 300][step / 2 % 3]);
        let sequence = Sequence::new(nucleus(7).build().unwrap()).with_step(step as u32);
        let expected = Sampler::from_sequence(sequence).sample(&logits).unwrap();
        let logits = row(&logits, &devices[step / 3 % devices.len()]);
        assert_eq!(
            processor.sample(&logits.unsqueeze(0).unwrap()).unwrap(),
            expected
        );
    }
}

#[test]
fn a_sequence_outlasts_its_first_room() {
    let penalised =
        Sequence::new(nucleus(7).frequency_penalty(0.1).build().unwrap()).with_prompt([1, 2]);
    for (mut processor, sequence) in [
        (processor(), Sequence::new(nucleus(7).build().unwrap())),
        (LogitsProcessor::from_sequence(penalised.clone()), penalised),
    ] {
        let (logits, mut reference) = (values(20), Sampler::from_sequence(sequence));
        let tensor = row(&logits, &Device::Cpu);
        for _ in 0..2100 {
            let token = reference.sample(&logits).unwrap();
            reference.accept(token).unwrap();
            assert_eq!(processor.sample(&tensor).unwrap(), token);
        }
    }
}

#[test]
fn a_closure_edits_the_probabilities() {
    for device in devices() {
        let (logits, mut plain, mut idle) =
            (row(&values(VOCAB), &device), processor(), processor());
        for _ in 0..4 {
            assert_eq!(
                idle.sample_f(&logits, |_| {}).unwrap(),
                plain.sample(&logits).unwrap()
            );
        }
    }

    let logits = row(&[0.0, 2.0 * 3f32.ln(), f32::NEG_INFINITY], &Device::Cpu);
    let (mut processor, mut counts) = (LogitsProcessor::new(7, Some(2.0), None), [0; 3]);
    for _ in 0..2000 {
        let edit = |probabilities: &mut [f32]| {
            assert!((probabilities[1] - 0.75).abs() < 1e-6 && probabilities[2] == 0.0);
            probabilities[1..].copy_from_slice(&[0.0, 1.0]);
        };
        counts[processor.sample_f(&logits, edit).unwrap() as usize] += 1;
    }
    // A fifth, within four standard deviations.
    assert!(
        counts[1] == 0 && (328..=472).contains(&counts[0]),
        "{counts:?}"
    );

    let mut greedy = LogitsProcessor::new(7, None, Some(0.9));
    assert_eq!(greedy.sample_f(&logits, |_| unreachable!()).unwrap(), 1);
}

#[test]
fn bad_settings_are_named_by_the_draw() {
    let (logits, temperature) = (row(&[1.0, 2.0], &Device::Cpu), 1.0);
    for (sampling, words) in [
        (Sampling::All { temperature: -1.0 }, "`temperature`"),
        (
            Sampling::GumbelSoftmax {
                temperature: f64::NAN,
            },
            "`temperature`",
        ),
        (
            Sampling::TopK { k: 0, temperature },
            "`k` must be at least 1",
        ),
        (
            Sampling::TopP {
                p: f64::NAN,
                temperature,
            },
            "`top_p`",
        ),
    ] {
        assert_refused(
            LogitsProcessor::from_sampling(7, sampling).sample(&logits),
            words,
        );
    }
}

#[test]
fn a_refused_draw_changes_nothing() {
    for device in devices() {
        let (logits, mut plain, mut troubled) =
            (row(&values(VOCAB), &device), processor(), processor());
        let batch = Tensor::from_vec(values(2 * VOCAB), (2, VOCAB), &device).unwrap();
        let broken = row(&[f32::NAN; VOCAB], &device);
        for _ in 0..3 {
            assert_refused(troubled.sample(&batch), "not one row");
            assert_refused(troubled.sample(&row(&[], &Device::Cpu)), "`vocab`");
            assert_refused(troubled.sample(&broken), "NaN");
            assert_refused(troubled.sample_f(&broken, |_| unreachable!()), "NaN");
            assert_refused(
                troubled.sample_f(&logits, |row| row[3] = -1.0),
                "token 3 the probability -1",
            );
            assert_eq!(
                troubled.sample(&logits).unwrap(),
                plain.sample(&logits).unwrap()
            );
        }
    }
}

//! The filter, against the f64 oracle.

use proptest::collection::vec;
use proptest::prelude::*;
use sampler_host::lmdeploy::Xorwow;
use sampler_host::{RowError, SamplingParams, bf16, f16};
use sampler_kernels::launch::Dtype;
use sampler_kernels::lmdeploy::narrow;
use sampler_tests::generate::{self, RowRecipe, Shape};
use sampler_tests::oracle::Expected;
use sampler_tests::{Backend, Request, fixtures, for_all};

use crate::Value;
use crate::buffers::{Buffers, Call, UNTOUCHED};
use crate::draw::draw_and_check;

fn unfiltered() -> Request {
    Request::new(SamplingParams::builder().temperature(1.0))
}

fn top_k(k: u32) -> Request {
    Request::new(SamplingParams::builder().top_k(k))
}

/// Filters to f32, and holds every row against the oracle.
fn filter_and_check(call: &Call, cpu_only: bool) -> Buffers<f32, Xorwow> {
    let mut buffers = Buffers::new(call.pairs.len(), call.vocab + 3);
    buffers.filter(call, cpu_only).unwrap();
    for (row, pair) in call.pairs.iter().enumerate() {
        let expected = pair.ok_or(RowError::Skipped).and_then(|(row, request)| {
            Expected::new(
                &call.requests[request],
                &call.logits[row * call.vocab..][..call.vocab],
            )
        });
        let (kept, status) = (buffers.kept[row] as usize, buffers.statuses[row]);
        let (ids, rest) = buffers.indices[row * buffers.stride..][..buffers.stride].split_at(kept);
        assert!(rest.iter().all(|&id| id == UNTOUCHED));
        let softmax = match expected {
            Ok(expected) => expected.processed,
            Err(error) => {
                assert_eq!((kept, status), (0, error as u32));
                continue;
            }
        };
        if softmax.is_in_doubt() {
            assert!(status == 0 && kept > 0);
            continue;
        }
        assert!(status == 0 && softmax.counts().contains(&kept));
        assert!(softmax.ids().take(kept).eq(ids.iter().map(|&id| id as u32)));

        let found = buffers.kept_probabilities(row);
        assert!(found.is_sorted_by(|a, b| a >= b));
        assert!((found.iter().sum::<f64>() - 1.0).abs() < 1e-5);
        if softmax.counts() == (kept..=kept) && softmax.has_exact_temperature() {
            let due = softmax.probabilities();
            for (&id, found) in ids.iter().zip(found) {
                let due = due[id as usize];
                assert!(
                    (found - due).abs() <= 1e-5 * due + 1e-45,
                    "{found}, not {due}"
                );
            }
        }
    }
    buffers
}

#[test]
fn any_mix_of_edits_and_filters_matches_the_oracle() {
    let batch = |vocab| {
        (
            Just(vocab),
            vec((generate::row(), generate::request(vocab)), 1..4),
        )
    };
    for_all(
        160,
        |scope| generate::vocab(scope.max_vocab).prop_flat_map(batch),
        |scope, (vocab, batch)| {
            let built = batch
                .iter()
                .map(|(row, request)| (row.build(vocab), request.build()));
            let (rows, requests): (Vec<_>, _) = built.unzip();
            let is_bulk = !scope.is_simulated() && Backend::all().any(Backend::is_simulated);
            filter_and_check(&Call::new(&rows, requests), is_bulk);
        },
    );
}

#[test]
fn whole_rows_are_sorted_around_every_edge_of_a_tile() {
    for vocab in [1, 256, 257, 2047, 2048, 2049, 4097] {
        let rows = [Shape::Natural, Shape::Tied].map(|shape| RowRecipe::new(shape, 1).build(vocab));
        filter_and_check(&Call::new(&rows, vec![unfiltered(); 2]), false);
    }
}

#[test]
fn long_rows_go_through_one_two_and_three_merges() {
    for (vocab, k) in [(32_768, 700), (32_769, 3000), (524_289, 1500)] {
        let mut row = RowRecipe::new(Shape::Natural, 2).build(vocab);
        row[vocab - 1] = 6.5;
        let buffers = filter_and_check(&Call::new(&[row], vec![top_k(k)]), false);
        assert!(buffers.indices.contains(&(vocab as i32 - 1)));
    }
}

#[test]
fn real_rows_are_filtered_and_drawn_from() {
    let rows = &fixtures::logits("logits/gpt2.npy")[..2];
    let nucleus = Request::new(SamplingParams::builder().temperature(0.8).top_p(0.95));
    let mut buffers = filter_and_check(&Call::new(rows, vec![unfiltered(), nucleus]), false);
    assert_eq!(buffers.kept[0], 50_257);
    draw_and_check(&mut buffers);
}

#[test]
fn halves_are_the_f32_probabilities_rounded() {
    fn run<T: Value>(call: &Call, wide: &Buffers<f32, Xorwow>) {
        let mut buffers = Buffers::<T, Xorwow>::new(wide.rows, wide.stride);
        buffers.filter(call, false).unwrap();
        let rounded = wide.probabilities.iter().map(|&value| T::of(value).get());
        assert!(rounded.eq(buffers.probabilities.iter().map(|value| value.get())));
        assert_eq!(buffers.indices, wide.indices);
        draw_and_check(&mut buffers);
    }
    let call = Call::new(
        &[(0..1200).map(|id| id as f32 / 10.0).collect()],
        vec![unfiltered()],
    );
    let wide = filter_and_check(&call, false);
    run::<f16>(&call, &wide);
    run::<bf16>(&call, &wide);
}

#[test]
fn rounding_is_that_of_the_half_crate_at_every_tie() {
    let ties = (0..=u32::MAX).step_by(1 << 12);
    let around = ties.flat_map(|bits| [bits.wrapping_sub(1), bits, bits + 1]);
    for value in around.map(f32::from_bits).filter(|value| !value.is_nan()) {
        assert_eq!(
            narrow(value, Dtype::F16),
            u32::from(f16::from_f32(value).to_bits())
        );
        assert_eq!(
            narrow(value, Dtype::Bf16),
            u32::from(bf16::from_f32(value).to_bits())
        );
    }
}

#[test]
fn failed_and_skipped_pairs_keep_nothing_and_are_not_drawn_from() {
    let rows = [
        vec![1.0, 2.0, 0.0],
        vec![1.0, f32::NAN, 0.0],
        vec![f32::NEG_INFINITY; 3],
    ];
    let call = Call {
        pairs: vec![Some((1, 0)), Some((0, 1)), None, Some((2, 2)), Some((0, 3))],
        ..Call::new(
            &rows,
            vec![top_k(2), top_k(2), top_k(2), Request::default()],
        )
    };
    let mut buffers = filter_and_check(&call, false);
    assert_eq!(buffers.kept, [0, 2, 0, 0, 1]);
    buffers.draw().unwrap();
    assert_eq!(
        buffers.lengths,
        [0, 1, 0, 0, 1].map(|drawn| UNTOUCHED + drawn)
    );
}

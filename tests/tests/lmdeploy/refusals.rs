//! Calls that every back end refuses, in the same words and without writing.

use sampler_host::lmdeploy::{SamplingParams, Xorwow, invoke_sampling};
use sampler_tests::Request;

use crate::assert_refused;
use crate::buffers::{Buffers, Call};

type Plain = Buffers<f32, Xorwow>;
type Fault<'a> = (&'a str, fn(&mut Plain));

#[test]
fn a_draw_names_what_does_not_fit() {
    let faults: [Fault; 15] = [
        ("`logits` has length 3, but needs 4", |b| {
            _ = b.probabilities.pop()
        }),
        ("`indices` has length 3", |b| _ = b.indices.pop()),
        ("`kept` has length 1", |b| _ = b.kept.pop()),
        ("`curandstate` has length 1", |b| _ = b.states.pop()),
        ("`output_ids` has length 1", |b| _ = b.ids.pop()),
        ("`sequence_length` has length 1", |b| _ = b.lengths.pop()),
        ("`sampled_logprobs` has length 2047", |b| {
            _ = b.list_logprobs.pop()
        }),
        ("`sampled_indexes` has length 2047", |b| {
            _ = b.list_ids.pop()
        }),
        ("`sampled_nums` has length 1", |b| _ = b.list_lengths.pop()),
        ("`output_logprobs` has length 1", |b| _ = b.logprobs.pop()),
        ("`output_positions` has length 1", |b| _ = b.positions.pop()),
        ("`statuses` has length 1", |b| _ = b.statuses.pop()),
        ("`stride` must be from 1", |b| b.stride = 0),
        ("`stride` must be from 1", |b| b.stride = usize::MAX),
        ("`batch_size` must be from 0", |b| b.rows = usize::MAX),
    ];
    for (words, fault) in faults {
        let mut buffers = Plain::holding(&[[0.5, 0.5]; 2]);
        fault(&mut buffers);
        assert_refused(buffers.draw(), words);
    }
}

#[test]
fn part_of_the_list_is_refused() {
    let mut buffers = Plain::holding(&[[1.0]]);
    let params = SamplingParams {
        sampled_nums: None,
        ..buffers.params()
    };
    assert_refused(invoke_sampling(params), "`sampled_nums` must be set");
}

fn call(pairs: &[Option<(usize, usize)>]) -> Call {
    Call {
        pairs: pairs.to_vec(),
        ..Call::new(&[vec![0.0, 1.0, 2.0]], vec![Request::default(); 2])
    }
}

#[test]
fn a_filter_names_what_does_not_fit() {
    let faults: [Fault; 5] = [
        ("`probabilities` has length 5", |b| {
            _ = b.probabilities.pop()
        }),
        ("`indices` has length 5", |b| _ = b.indices.pop()),
        ("`kept` has length 1", |b| _ = b.kept.pop()),
        ("`statuses` has length 1", |b| _ = b.statuses.pop()),
        ("`stride` must be from 3", |b| b.stride = 2),
    ];
    for (words, fault) in faults {
        let mut buffers = Plain::new(2, 3);
        fault(&mut buffers);
        assert_refused(buffers.filter(&call(&[Some((0, 0)), None]), false), words);
    }
    for (words, second) in [("named twice", (0, 0)), ("row 1 is named", (1, 1))] {
        let call = call(&[Some((0, 0)), Some(second)]);
        assert_refused(Plain::new(2, 3).filter(&call, false), words);
    }
}

#[test]
fn a_call_without_rows_writes_nothing() {
    let before = Plain::holding(&[[0.5, 0.3, 0.2]]);
    let mut buffers = Plain {
        rows: 0,
        ..before.clone()
    };
    buffers
        .filter(&call(&[]), false)
        .and(buffers.draw())
        .unwrap();
    before.assert_same(&buffers);
}

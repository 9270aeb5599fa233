//! The small conveniences of the public types.

use std::error::Error as _;

use sampler_host::{
    BatchSampler, Capacity, CpuSampler, Pair, RowError, SamplingParams, Sequence, SlotId,
};
use sampler_tests::one_row;

const ROW: [f32; 2] = [0.0, f32::NEG_INFINITY];

fn holding_one() -> (CpuSampler, SlotId) {
    let mut sampler = CpuSampler::new(Capacity::new(2).batch(2).processed_rows(1)).unwrap();
    let params = SamplingParams::builder().logprobs(0).build().unwrap();
    let slot = sampler.insert(&Sequence::new(params)).unwrap();
    (sampler, slot)
}

#[test]
fn ids_and_pairs_can_be_taken_apart() {
    let (_, slot) = holding_one();
    assert_eq!(SlotId::from_raw(slot.to_raw()), Some(slot));
    assert_eq!(SlotId::from_raw(u32::MAX), None);
    let pair = Pair::new(5, slot);
    assert_eq!(
        (pair.row(), pair.slot(), Pair::SKIP.slot()),
        (5, Some(slot), None)
    );
}

#[test]
fn draws_can_be_looped_over_and_logprobs_written() {
    let (mut sampler, slot) = holding_one();
    let pairs = [Pair::SKIP, Pair::new(0, slot)];
    let mut written = Vec::new();
    for draw in sampler.sample(one_row(&ROW), &pairs).unwrap() {
        written.push(draw.map(|draw| serde_json::to_string(&draw.logprob()).unwrap()));
    }
    let logprob = r#"{"id":0,"logprob":0.0,"rank":1}"#.to_owned();
    assert_eq!(written, [Err(RowError::Skipped), Ok(logprob)]);
}

#[test]
fn a_processors_failure_is_the_errors_source() {
    let (mut sampler, slot) = holding_one();
    let pairs = [Pair::new(0, slot)];
    let result = sampler.sample_with(one_row(&ROW), &pairs, &[0], &mut |rows| {
        Err(format!("{rows:?}").into())
    });
    let source = result.unwrap_err().source().map(ToString::to_string);
    assert_eq!(source.as_deref(), Some("StagedRows { len: 1, .. }"));
}

//! Stored parameters, sequences and samplers of each version, in JSON and in postcard.
//!
//! postcard knows fields only by their position. Every value is followed by other data, so a
//! reader that takes a byte too many or too few is caught.

use std::fmt::Debug;

use sampler_host::{LogprobsMode, Sampler, SamplingParams, SamplingParamsBuilder, Sequence, Stage};
use sampler_tests::fixtures;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::every_edit;

const FOLLOWING: (u8, u32) = (1, 0xfeed_f00d);
const ROW: [f32; 8] = [0.5, 1.0, 0.0, 1.5, 0.25, 2.0, -1.0, 0.75];

/// What the fixture holds for a value in a format.
fn pinned(name: &str, format: &str) -> String {
    let files = ["golden/stored-v1.txt", "golden/stored-v2.txt"].map(fixtures::read);
    let lines = String::from_utf8(files.concat()).unwrap();
    let start = format!("{name}, {format}: ");
    let found = lines.lines().find_map(|line| line.strip_prefix(&start));
    found.unwrap_or_default().to_owned()
}

fn to_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn from_hex(hex: &str) -> Vec<u8> {
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
    (0..hex.len()).step_by(2).map(byte).collect()
}

/// Checks that the pinned forms open as `value`, as far as `view` shows, and that it is still
/// written so, for the sake of a reader that runs the older release.
fn check<T, V>(name: &str, value: &T, view: impl Fn(&T) -> V)
where
    T: Serialize + DeserializeOwned,
    V: Debug + PartialEq,
{
    let written = (value, FOLLOWING);
    let (json, hex) = (pinned(name, "json"), pinned(name, "postcard"));
    assert_eq!(serde_json::to_string(&written).unwrap(), json, "{name}");
    assert_eq!(
        to_hex(&postcard::to_allocvec(&written).unwrap()),
        hex,
        "{name}"
    );

    // A database or a `Value` may return the keys in another order.
    let sorted: serde_json::Value = serde_json::from_str(&json).unwrap();
    let opened: [(T, (u8, u32)); 3] = [
        serde_json::from_str(&json).unwrap(),
        serde_json::from_value(sorted).unwrap(),
        postcard::from_bytes(&from_hex(&hex)).unwrap(),
    ];
    for (opened, following) in opened {
        assert_eq!(
            (view(&opened), following),
            (view(value), FOLLOWING),
            "{name}"
        );
    }
}

/// Every field of version 1, each with a value of its own.
fn every_field() -> SamplingParamsBuilder {
    let fields = every_edit().fields.embedding_bias([0.5, f32::NEG_INFINITY]);
    fields.end_id(9).stop_token_ids([31, 32]).logprobs(3)
}

#[test]
fn parameters() {
    let unchecked = SamplingParams::builder().top_p(7.0).count_kept(true);
    check("default builder", &SamplingParams::builder(), Clone::clone);
    check("unchecked builder", &unchecked, Clone::clone);
    check("full builder", &every_field(), Clone::clone);
    check("default params", &SamplingParams::default(), Clone::clone);
    check("full params", &every_field().build().unwrap(), Clone::clone);
}

#[test]
fn sequences() {
    let full = every_edit().masked(&[0xf0, 7]).sequence().with_step(900);
    check(
        "new sequence",
        &Sequence::new(SamplingParams::default()),
        Clone::clone,
    );
    check("full sequence", &full, Clone::clone);
}

#[test]
fn samplers() {
    // What an accepted token does shows whether the prompt was open and whether a draw was pending.
    let future = |sampler: &Sampler| {
        let mut sampler = sampler.clone();
        let takes_other_vocab = sampler.penalized_logits(&ROW[1..]).is_ok();
        sampler.accept(2).unwrap();
        (
            takes_other_vocab,
            sampler.sample(&ROW).unwrap(),
            sampler.to_sequence(),
        )
    };
    let fields = SamplingParams::builder()
        .temperature(0.9)
        .frequency_penalty(0.25);
    let mut sampler = Sampler::with_params(fields.seed(7).build().unwrap());
    sampler.accept(5).unwrap();
    check("sampler in its prompt", &sampler, future);

    let resumed = Sampler::from_sequence(sampler.to_sequence().with_output([3]));
    check("resumed sampler", &resumed, future);

    sampler.set_mask(Some(&[253])).unwrap();
    let token = sampler.sample(&ROW).unwrap();
    sampler.accept(token).unwrap();
    sampler.sample(&ROW).unwrap();
    check("running sampler", &sampler, future);
}

#[test]
fn mirostat_and_the_order_of_stages() {
    let ordered = SamplingParams::builder().samplers(vec![Stage::Dry, Stage::TypicalP, Stage::Xtc]);
    check(
        "ordered builder",
        &ordered.typical_p(0.5).logprob_token_ids([3]),
        Clone::clone,
    );

    let fields = SamplingParams::builder()
        .mirostat(2)
        .mirostat_tau(1.5)
        .seed(7);
    let mut sampler = Sampler::with_params(fields.build().unwrap());
    let token = sampler.sample(&ROW).unwrap();
    sampler.accept(token).unwrap();
    check("Mirostat's sequence", &sampler.to_sequence(), Clone::clone);
    let token = sampler.sample(&ROW).unwrap();
    check("Mirostat's sampler", &sampler, |sampler| {
        let mut sampler = sampler.clone();
        sampler.accept(token).unwrap();
        sampler.to_sequence()
    });
}

/// The default parameters in postcard, with the escape in the place of `logprobs_mode`, and in it
/// one field whose value is a single byte.
fn escaping(name: &str, value: u8) -> Vec<u8> {
    const ESCAPE: u8 = 2;
    let fields_before = [0; 22];
    let escape = [ESCAPE, 1, name.len() as u8];
    let after = postcard::to_allocvec(&(true, FOLLOWING)).unwrap();
    [
        &fields_before,
        &escape[..],
        name.as_bytes(),
        &[value],
        &after,
    ]
    .concat()
}

#[test]
fn the_escape_holds_fields_by_name() {
    let open = |bytes: &[u8]| postcard::from_bytes::<(SamplingParamsBuilder, (u8, u32))>(bytes);
    let expected = SamplingParams::builder().logprobs_mode(LogprobsMode::Processed);
    assert_eq!(
        open(&escaping("logprobs_mode", 1)),
        Ok((expected.count_kept(true), FOLLOWING))
    );
    assert!(open(&escaping("of_a_later_release", 1)).is_err());
    assert!(open(&escaping("count_kept", 1)).is_err());
}

#[test]
fn a_later_version_is_refused_as_that() {
    let later = r#"[3, "a field of version 3"]"#;
    for refusal in [
        serde_json::from_str::<Sequence>(later).unwrap_err(),
        serde_json::from_str::<Sampler>(later).unwrap_err(),
    ] {
        assert!(refusal.to_string().contains("has version 3"), "{refusal}");
    }
}

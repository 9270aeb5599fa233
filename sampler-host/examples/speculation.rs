//! Speculative decoding with a draft model, under both rules, beside plain sampling.
//!
//! `cargo run -p sampler-host --example speculation`

use sampler_host::{
    Acceptance, BatchSampler, Capacity, CpuSampler, Draft, Logits, Pair, Result, Sampler,
    SamplingParams, Sequence,
};

const VOCAB: usize = 32;
const DRAFT_LEN: usize = 4;
const TOKENS: usize = 24;

/// Stands in for a model: logits that depend on the last token. `error` makes a worse model.
fn forward(last: u32, error: f32) -> impl Iterator<Item = f32> {
    (0..VOCAB as u32)
        .map(move |id| 4.0 * ((7 * last + 3 * id) as f32).sin() + error * ((5 * id) as f32).cos())
}

/// Returns the tokens, and how many calls of the target model they took.
fn speculate(sequence: &Sequence, by_rejection: bool) -> Result<(Vec<u32>, usize)> {
    let mut sampler = CpuSampler::new(Capacity::new(VOCAB).slots(2).draft_len(DRAFT_LEN))?;
    let (target, drafter) = (sampler.insert(sequence)?, sampler.insert(sequence)?);
    let (mut text, mut calls) = (sequence.prompt().to_vec(), 0);
    while text.len() <= TOKENS {
        let (mut path, mut draft_rows) = (vec![text[text.len() - 1]], Vec::new());
        for row in 0..DRAFT_LEN {
            draft_rows.extend(forward(path[row], 1.0));
            let draws =
                sampler.sample(Logits::new(&draft_rows, VOCAB)?, &[Pair::new(row, drafter)])?;
            path.push(draws.get(0)?.token());
        }

        // One call of the target model scores every position of the draft.
        let target_rows: Vec<f32> = path.iter().flat_map(|&last| forward(last, 0.0)).collect();
        calls += 1;
        let rule = if by_rejection {
            Acceptance::Rejection(Logits::new(&draft_rows, VOCAB)?)
        } else {
            Acceptance::Match
        };
        let verdicts = sampler.verify(
            Logits::new(&target_rows, VOCAB)?,
            &[Draft::new(target, &path[1..], 0)],
            rule,
        )?;
        let verdict = verdicts.get(0)?;
        let accepted = verdict.accepted();
        text.extend(verdict.tokens());

        // The drafter keeps its accepted tokens, and takes the target's last.
        sampler.roll_back(drafter, DRAFT_LEN - accepted)?;
        sampler.push(drafter, text[text.len() - 1])?;
    }
    Ok((text[1..=TOKENS].to_vec(), calls))
}

fn main() -> Result<()> {
    let params = SamplingParams::builder()
        .top_k(8)
        .repetition_penalty(1.1)
        .seed(7)
        .build()?;
    let sequence = Sequence::new(params).with_prompt([0]);

    let (mut sampler, mut plain) = (Sampler::from_sequence(sequence.clone()), Vec::new());
    for _ in 0..TOKENS {
        let token = sampler
            .sample(&forward(plain.last().copied().unwrap_or(0), 0.0).collect::<Vec<_>>())?;
        sampler.accept(token)?;
        plain.push(token);
    }
    println!("plain,     {TOKENS:2} calls: {plain:?}");

    let (matched, calls) = speculate(&sequence, false)?;
    println!("matching,  {calls:2} calls: {matched:?}");
    assert_eq!(
        matched, plain,
        "matching gives the tokens of plain sampling"
    );

    let (tokens, calls) = speculate(&sequence, true)?;
    println!("rejection, {calls:2} calls: {tokens:?}");
    Ok(())
}

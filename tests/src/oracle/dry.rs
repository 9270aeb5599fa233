//! DRY, by comparing the end of the window with every earlier place in it.

use std::collections::BTreeMap;

use sampler_host::SamplingParamsBuilder;

/// What each penalised token loses.
pub(super) fn penalties(fields: &SamplingParamsBuilder, history: &[u32]) -> BTreeMap<u32, f32> {
    let multiplier = fields.dry_multiplier.unwrap_or(0.0);
    if multiplier == 0.0 {
        return BTreeMap::new();
    }
    let last_n = fields.dry_penalty_last_n.unwrap_or(64) as usize;
    let window = &history[history.len().saturating_sub(last_n)..];
    let (allowed, breakers) = (
        fields.dry_allowed_length.unwrap_or(2) as usize,
        &fields.dry_breaker_ids,
    );
    let tail = after_last_breaker(window, breakers);

    let length_before = |position: usize| {
        let pairs = window[..position].iter().rev().zip(tail.iter().rev());
        pairs
            .take_while(|(earlier, later)| earlier == later)
            .count()
    };
    let runs = (1..window.len())
        .rev()
        .map(|position| (window[position], length_before(position)));
    let mut lengths = BTreeMap::new();
    for (token, length) in runs.filter(|&(_, length)| length >= allowed).take(1024) {
        let longest = lengths.entry(token).or_insert(0);
        *longest = length.max(*longest);
    }
    lengths.retain(|&token, _| !breakers.contains(&vec![token]));

    let base = f64::from(fields.dry_base.unwrap_or(1.75));
    let penalty = |length: usize| {
        let mut power = 1.0;
        for _ in 0..(length - allowed).min(1024) {
            if power * base <= f64::from(f32::MAX) + (1u128 << 104) as f64 {
                power *= base;
            }
        }
        (f64::from(multiplier) * power).min(f32::MAX.into()) as f32
    };
    (lengths
        .into_iter()
        .map(|(token, length)| (token, penalty(length))))
    .collect()
}

fn after_last_breaker<'a>(window: &'a [u32], breakers: &[Vec<u32>]) -> &'a [u32] {
    let after_one_at = |start: usize| {
        let rests = breakers
            .iter()
            .filter_map(|run| window[start..].strip_prefix(&run[..]));
        rests.min_by_key(|rest| rest.len())
    };
    (0..window.len())
        .rev()
        .find_map(after_one_at)
        .unwrap_or(window)
}

//! Pinned tokens for each way in which a back end avoids work, on real rows of about 50,000 logits.

use sampler_host::{Logit, Logits, LogprobsMode, SamplingParams, bf16};
use sampler_tests::oracle::Expected;
use sampler_tests::{Backend, Report, Request, fixtures};

/// Each step has a row of its own.
const STEPS: usize = 8;
/// The oracle is slow, so it checks only the first steps.
const ORACLE_STEPS: usize = 2;

/// The ids of a row's `count` largest logits.
fn best(row: &[f32], count: usize) -> Vec<u32> {
    let mut ids: Vec<u32> = (0..row.len() as u32).collect();
    let order = |&a: &u32, &b: &u32| row[b as usize].total_cmp(&row[a as usize]).then(a.cmp(&b));
    ids.select_nth_unstable_by(count, order);
    ids.truncate(count);
    ids.sort_by(order);
    ids
}

/// A prompt in which the likely tokens of each row follow those of the row before, so that
/// penalties and n-gram bans hit the tokens that would otherwise win.
fn prompt_of_likely_pairs(rows: &[Vec<f32>]) -> Vec<u32> {
    let mut prompt = Vec::new();
    for neighbours in rows.windows(2) {
        let followers = best(&neighbours[1], 2);
        for first in best(&neighbours[0], 6) {
            prompt.extend(followers.iter().flat_map(|&second| [first, second]));
        }
    }
    prompt
}

fn cases(rows: &[Vec<f32>]) -> Vec<(&'static str, Request)> {
    let greedy = || SamplingParams::builder().seed(2026);
    let warm = || greedy().temperature(1.2);
    let processed = || warm().logprobs(5).logprobs_mode(LogprobsMode::Processed);
    let penalised = greedy()
        .temperature(0.7)
        .repetition_penalty(1.05)
        .frequency_penalty(0.1)
        .presence_penalty(0.5);
    let biased = (rows.iter()).map(|row| (best(row, 1)[0], -4.0));
    let plain = [
        ("greedy", greedy()),
        ("temperature", warm()),
        ("min-p", warm().min_p(0.05)),
        ("top-k 5", warm().top_k(5)),
        ("top-k 40, top-p", warm().top_k(40).top_p(0.9)),
        ("top-k 1024", warm().top_k(1024)),
        ("top-k 1025", warm().top_k(1025).count_kept(true)),
        ("top-p", warm().top_p(0.8)),
        ("top-p, min-p", warm().top_p(0.8).min_p(0.01)),
        ("tiny top-p", greedy().temperature(2.5).top_p(0.01)),
        ("raw logprobs, greedy", greedy().logprobs(20)),
        ("raw logprobs, top-p", warm().top_p(0.8).logprobs(5)),
        ("raw logprobs, top-k", warm().top_k(40).logprobs(5)),
        ("processed logprobs", processed()),
        ("processed logprobs, top-p", processed().top_p(0.8)),
        ("processed logprobs, top-k", processed().top_k(1024)),
        ("processed logprobs, min-p", processed().min_p(0.05)),
        ("sparse biases", warm().logit_bias(biased).logprobs(1)),
    ];
    let with_history = [
        ("penalties", penalised.clone()),
        ("penalty window", penalised.penalty_last_n(64).top_k(40)),
        ("n-grams, greedy", greedy().no_repeat_ngram_size(2)),
        ("n-grams", warm().top_k(5).no_repeat_ngram_size(2)),
    ];
    let words = rows[0].len().div_ceil(32);
    let few = (0..words).map(|word| u32::from(word % 50 == 7) << (word % 32));
    let masks = [
        ("dense mask", vec![0x5a5a_5a5a; words]),
        ("sparse mask", few.collect()),
    ];

    let prompt = prompt_of_likely_pairs(rows);
    let mut cases = Vec::from(plain.map(|(name, fields)| (name, Request::new(fields))));
    cases.extend(
        with_history.map(|(name, fields)| (name, Request::new(fields).after(&prompt, &[]))),
    );
    cases.extend(masks.map(|(name, mask)| (name, Request::new(warm().top_p(0.9)).masked(&mask))));
    cases
}

/// A step as the fixture has it: the token, and a hash of every bit that was reported with it.
fn describe(report: &Report) -> String {
    let listed = report.logprob.iter().chain(&report.top);
    let words = listed.flat_map(|entry| [entry.id, entry.logprob.to_bits(), entry.rank]);
    let hash = (words.chain(report.kept.map(|kept| kept as u32)))
        .reduce(|hash, word| hash.rotate_left(5).wrapping_mul(0x9e37_79b1) ^ word);
    match hash {
        Some(hash) => format!(" {}/{hash:08x}", report.token),
        None => format!(" {}", report.token),
    }
}

fn run<T: Logit>(backend: Backend, request: &Request, rows: &[Vec<T>]) -> Vec<Report> {
    let vocab = rows[0].len();
    let (mut sampler, pair) = backend.holding(request, vocab, rows.len());
    let step = |row: &Vec<T>| {
        let draws = sampler.sample(Logits::new(row, vocab).unwrap(), &[pair]);
        draws.unwrap().get(0).unwrap().into()
    };
    rows.iter().map(step).collect()
}

fn check<T: Logit + Into<f32>>(file: &str, type_name: &str, narrow: fn(f32) -> T) {
    let pinned = String::from_utf8(fixtures::read("golden/shortcuts.txt")).unwrap();
    let rows = fixtures::logits(file).into_iter().rev().take(STEPS);
    let rows: Vec<Vec<T>> = rows
        .map(|row| row.into_iter().map(narrow).collect())
        .collect();
    let widen = |row: &Vec<T>| row.iter().copied().map(T::into).collect();
    let wide: Vec<Vec<f32>> = rows.iter().map(widen).collect();

    for (name, mut request) in cases(&wide) {
        let reports = run(Backend::fastest(), &request, &rows);
        let steps: String = reports.iter().map(describe).collect();
        let line = format!("{type_name}, {name}:{steps}");
        assert!(pinned.lines().any(|pinned| pinned == line), "got\n{line}");

        for backend in Backend::unthreaded().skip(1) {
            let same = run(backend, &request, &rows);
            assert_eq!(same, reports, "{name} on {backend:?}");
        }
        // The pinned values are also the right ones.
        for (report, row) in reports.iter().zip(&wide).take(ORACLE_STEPS) {
            Expected::new(&request, row).unwrap().check(report);
            request.output.push(report.token);
        }
    }
}

#[test]
fn on_f32_rows() {
    check("logits/gpt2.npy", "f32", |logit| logit);
}

#[test]
fn on_bf16_rows() {
    check("logits/smollm2-135m-instruct.npy", "bf16", bf16::from_f32);
}

//! What ten times the size costs, and what the cumulative logprob costs.

use anyhow::{Result, ensure};
use sampler_bench::{Table, marked};
use sampler_decode::GenerationParams;

use crate::rig::{Rig, timed};

const MOST_GROWTH: f64 = 15.0;
const ROUNDS: usize = 3;

type Work<'a> = &'a dyn Fn(usize) -> Result<()>;

pub fn print(rig: &Rig, only: &str) -> Result<()> {
    let sampled = || {
        GenerationParams::default()
            .temperature(0.8)
            .ignore_eos(true)
    };
    let beams = |width| sampled().use_beam_search(true).best_of(width);
    let penalised = |params: GenerationParams| params.repetition_penalty(1.1);
    let run = |len, params: GenerationParams| {
        rig.builder().build()?.generate(rig.ids(len), &params)?;
        Ok(())
    };
    let queue = |count: usize| {
        let (long, short) = (sampled().max_tokens(count), sampled().max_tokens(2));
        let requests = (0..count).map(|at| ([1], if at == 0 { &long } else { &short }));
        let results = rig.builder().build()?.generate_all(requests);
        ensure!(results.iter().all(Result::is_ok), "a queued request failed");
        Ok(())
    };
    let cancel = |count: usize| {
        let mut generator = rig.builder().build()?;
        let ids: Result<Vec<_>, _> = (0..count)
            .map(|_| generator.submit([1], &sampled()))
            .collect();
        ensure!(
            ids?.into_iter().rev().all(|id| generator.cancel(id)),
            "a request was lost"
        );
        Ok(())
    };
    let lines: [(&str, usize, Work); 9] = [
        ("output", 1000, &|len| run(1, sampled().max_tokens(len))),
        ("output, a penalty", 1000, &|len| {
            run(1, penalised(sampled()).max_tokens(len))
        }),
        ("output of 8 beams", 1000, &|len| {
            run(1, beams(8).max_tokens(len))
        }),
        ("output of 8 beams, a penalty", 1000, &|len| {
            run(1, penalised(beams(8)).max_tokens(len))
        }),
        ("beam width", 5, &|width| run(1, beams(width))),
        ("beam width", 50, &|width| run(1, beams(width))),
        ("queue, the first one long", 1000, &queue),
        ("queue, cancelled from its end", 1000, &cancel),
        ("prompt, n 8, a penalty, n-gram ban", 10_000, &|len| {
            run(len, penalised(sampled()).n(8).no_repeat_ngram_size(3))
        }),
    ];
    let columns = [
        ("What grows", 36),
        ("From", 6),
        ("Before", 8),
        ("After", 8),
        ("Ratio", 14),
    ];
    let table = Table::start("Ten times the size, in ms of CPU", &columns);
    for (name, size, work) in lines.into_iter().filter(|line| line.0.contains(only)) {
        let [before, after] = least_times([&|| work(size), &|| work(10 * size)])?;
        let ratio = after / before;
        table.row([
            name.to_owned(),
            size.to_string(),
            format!("{before:.1}"),
            format!("{after:.1}"),
            marked(
                format!("{ratio:.1}"),
                (ratio > MOST_GROWTH).then_some(MOST_GROWTH),
            ),
        ]);
    }
    Ok(())
}

pub fn print_cumulative_logprob(rig: &Rig, only: &str) -> Result<()> {
    const TOKENS: usize = 5000;
    let greedy = GenerationParams::default()
        .max_tokens(TOKENS)
        .ignore_eos(true);
    let sampled = greedy.clone().temperature(0.8);
    let columns = [
        ("Setting", 36),
        ("Reported", 0),
        ("Declined", 0),
        ("Ratio", 0),
    ];
    let table = Table::start("A step and `cumulative_logprob`, in µs of CPU", &columns);
    let lines = [
        ("greedy", greedy),
        ("temperature", sampled.clone()),
        ("top-k 50", sampled.top_k(50)),
    ];
    for (name, params) in lines.into_iter().filter(|line| line.0.contains(only)) {
        let run = |is_reported| {
            let params = params.clone().return_cumulative_logprob(is_reported);
            rig.builder().build()?.generate([1], &params)?;
            Ok(())
        };
        let times = least_times([&|| run(true), &|| run(false)])?;
        let [reported, declined] = times.map(|ms| ms * 1e3 / TOKENS as f64);
        let figures = [reported, declined, reported / declined].map(|x| format!("{x:.1}"));
        table.row([name.to_owned()].into_iter().chain(figures));
    }
    Ok(())
}

/// Runs the two in turns, and gives the least time of each.
fn least_times(works: [&dyn Fn() -> Result<()>; 2]) -> Result<[f64; 2]> {
    let mut least = [f64::INFINITY; 2];
    for _ in 0..ROUNDS {
        for (work, least) in works.iter().zip(&mut least) {
            let (result, time) = timed(work);
            result?;
            *least = least.min(time);
        }
    }
    Ok(least)
}

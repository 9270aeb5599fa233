//! 64 rows a call: what a second thread gains, and the memory that the sampler works in.

use std::sync::Arc;

use anyhow::Result;
use rayon::{ThreadPool, ThreadPoolBuilder};
use sampler_bench::{Group, Rows, Setting, Table, Workload, rounded};
use sampler_host::{BatchSampler, CpuSampler, InstructionSet, Logits, Pair, Threads};
use serde_json::json;

use crate::clock::Race;
use crate::ours::Ours;
use crate::target::{Target, figure};
use crate::{Args, heap, read};

const BATCH: usize = 64;
/// Unless the bare read gains less.
const LEAST_GAIN: f64 = 1.7;
/// Two gains that are the same come out a few percent apart.
const WITHIN_NOISE: f64 = 0.95;
/// Of the batch's logits.
const MOST_WORKING_PERCENT: f64 = 5.0;

#[derive(Clone, Copy, PartialEq)]
enum Who {
    /// On so many threads.
    Ours(u8),
    Read(u8),
}

/// Gives the number of missed targets.
pub fn run(args: &Args, settings: &[Setting], rows: &[Rows]) -> Result<usize> {
    let columns = [
        ("Setting", 21),
        ("Vocabulary", 0),
        ("1 thread", 0),
        ("2 threads", 0),
        ("Gain", 15),
        ("Read's gain", 0),
        ("Working bytes", 0),
        ("% of logits", 12),
        ("Bytes a slot", 0),
    ];
    let title = "64 rows of f32 a call. Working bytes are the heap of a sampler on two threads, \
                 with all that a step adds.\nA slot holds a request's own state, with room for \
                 4,096 more tokens.";
    let table = (!args.json).then(|| Table::start(title, &columns));
    let pool = Arc::new(ThreadPoolBuilder::new().num_threads(2).build()?);
    let is_wanted = |s: &&Setting| s.group == Group::Common || !args.settings.is_empty();
    let set = InstructionSet::default();
    let mut misses = 0;
    for rows in rows {
        for &setting in settings.iter().filter(is_wanted) {
            let workload = Workload::<f32>::new(setting, rows, BATCH);
            let mut race = Race::new();
            for (count, pool) in [(1, None), (2, Some(&pool))] {
                let threads = pool.cloned().map_or(Threads::None, Threads::Pool);
                race.enter(
                    Who::Ours(count),
                    BATCH,
                    Ours::new(&workload, BATCH, threads, set)?,
                );
                read::enter(
                    &mut race,
                    Who::Read(count),
                    &workload,
                    set,
                    pool.map(Arc::as_ref),
                );
            }
            let times = race.run(args.rounds)?;
            let [one, two] = [1, 2].map(|count| times.get(Who::Ours(count)));
            let [read_one, read_two] = [1, 2].map(|count| times.get(Who::Read(count)));
            let (gain, read_gain) = (one / two, read_one / read_two);
            let (working, slot) = memory(&workload, &pool)?;
            let percent = 100.0 * working as f64 / size_of_val(workload.logits()) as f64;

            let gain_target = Target::AtLeast(LEAST_GAIN.min(read_gain * WITHIN_NOISE));
            let memory_target = Target::AtMost(MOST_WORKING_PERCENT);
            let missed = [
                (!gain_target.admits(gain)).then_some("threads"),
                (!memory_target.admits(percent)).then_some("memory"),
            ];
            let missed: Vec<_> = missed.into_iter().flatten().collect();
            misses += missed.len();
            match &table {
                Some(table) => table.row([
                    setting.name.to_owned(),
                    workload.vocab.to_string(),
                    figure(one),
                    figure(two),
                    gain_target.cell(gain),
                    figure(read_gain),
                    working.to_string(),
                    memory_target.cell(percent),
                    slot.to_string(),
                ]),
                None => println!(
                    "{}",
                    json!({
                        "setting": format!("{}@batch-{BATCH}", setting.name),
                        "vocab": workload.vocab,
                        "rows": workload.label,
                        "dtype": "f32",
                        "ours_us": rounded(one),
                        "read_us": rounded(read_one),
                        "peers_us": {},
                        "ours_two_threads_us": rounded(two),
                        "read_two_threads_us": rounded(read_two),
                        "working_bytes": working,
                        "slot_bytes": slot,
                        "missed": missed,
                    })
                ),
            }
        }
    }
    Ok(misses)
}

/// The bytes that a sampler and its steps take, and those of one slot.
fn memory(workload: &Workload<f32>, pool: &Arc<ThreadPool>) -> Result<(usize, usize)> {
    let (sequences, threads) = (workload.sequences()?, Threads::Pool(pool.clone()));
    let logits = Logits::new(workload.logits(), workload.vocab)?;
    let (sampler, built) =
        heap::peak_during(|| CpuSampler::with_threads(workload.capacity(BATCH), threads));
    let mut sampler = sampler?;
    let insert = |(row, sequence)| Ok(Pair::new(row, sampler.insert(sequence)?));
    let (pairs, slots) = heap::peak_during(|| {
        sequences
            .iter()
            .enumerate()
            .map(insert)
            .collect::<Result<Vec<_>>>()
    });
    let pairs = pairs?;
    let (stepped, steps) =
        heap::peak_during(|| (0..4).try_for_each(|_| sampler.sample(logits, &pairs).map(drop)));
    stepped?;
    Ok((built + steps, slots / BATCH))
}

//! Times a step over shards, beside gathering the rows and sampling them on every rank.

use std::time::Instant;

use anyhow::{Result, ensure};
use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};
use sampler_host::{Capacity, Logits, Pair, SamplingParams, Sequence, Shard, bf16};

use crate::{Rank, gather_logits, model, on_cpu, owned};

const VOCAB: usize = 128_256;
const STEPS: usize = 101;

/// Does work on all ranks at once, and notes how many microseconds the slowest took.
fn time<T>(world: &SimpleCommunicator, times: &mut Vec<f64>, work: impl FnOnce() -> T) -> T {
    world.barrier();
    let (start, result, mut slowest) = (Instant::now(), work(), 0.0);
    let own = start.elapsed().as_secs_f64() * 1e6;
    world.all_reduce_into(&own, &mut slowest, SystemOperation::max());
    times.push(slowest);
    result
}

/// The median and the worst.
fn summarise(mut times: Vec<f64>) -> (f64, f64) {
    times.sort_by(f64::total_cmp);
    (times[times.len() / 2], times[times.len() - 1])
}

pub fn compare(world: &SimpleCommunicator) -> Result<()> {
    let sampling = SamplingParams::builder().temperature(0.8);
    let settings = [
        ("Greedy", 1, SamplingParams::builder()),
        ("Min-p 0.05", 1, sampling.clone().min_p(0.05)),
        (
            "Top-k 50, top-p 0.9",
            1,
            sampling.clone().top_k(50).top_p(0.9),
        ),
        ("Top-p 0.9", 2, sampling.clone().top_p(0.9)),
        ("5 raw logprobs", 2, sampling.logprobs(5)),
    ];
    if world.rank() == 0 {
        println!(
            "| Setting | Batch | Shards, µs (worst) | Gathering, µs (worst) | Ratio |\n|---|--:|--:|--:|--:|"
        );
    }
    for (name, exchanges, fields) in settings {
        for batch in [1, 64] {
            let shard = Shard::even(world.rank() as usize, world.size() as usize, VOCAB);
            let (capacity, width) = (Capacity::new(VOCAB).slots(batch), shard.end - shard.start);
            let sampler = on_cpu(capacity.shard(shard.exchanges(exchanges)))?;
            let mut rank = Rank {
                world,
                sampler,
                width,
                gathered: Vec::new(),
            };
            let (mut whole, mut pairs) = (on_cpu(capacity)?, Vec::new());
            for row in 0..batch {
                let sequence = Sequence::new(fields.clone().seed(row as u64).build()?);
                whole.insert(&sequence)?;
                pairs.push(Pair::new(row, rank.sampler.insert(&sequence)?));
            }
            let slices = model::logits(&Vec::from_iter(0..batch as u32), shard.start..shard.end);
            let stride = width * shard.ranks;
            let (mut by_rank, mut rows) = (
                vec![bf16::ZERO; batch * stride],
                vec![bf16::ZERO; batch * stride],
            );
            let mut gather_and_sample = || {
                // As in an engine: one all-gather, then a copy that puts each row's slices together.
                gather_logits(world, &slices, &mut by_rank);
                for (index, slice) in by_rank.chunks(width).enumerate() {
                    rows[index % batch * stride + index / batch * width..][..width]
                        .copy_from_slice(slice);
                }
                let draws = whole.sample(Logits::strided(&rows, VOCAB, stride)?, &pairs)?;
                anyhow::Ok(draws.iter().map(owned).collect::<Result<Vec<_>, _>>()?)
            };

            let (mut sharded, mut gathered) = (Vec::new(), Vec::new());
            for _ in 0..STEPS {
                let ours = time(world, &mut sharded, || rank.sample(&slices, &pairs))?;
                let theirs = time(world, &mut gathered, &mut gather_and_sample)?;
                ensure!(ours == theirs, "the two ways differ");
            }
            // The first step touches memory for the first time.
            let [(ours, our_worst), (theirs, their_worst)] =
                [sharded, gathered].map(|times| summarise(times[1..].to_vec()));
            if shard.rank == 0 {
                let ratio = theirs / ours;
                println!(
                    "| {name} | {batch} | {ours:.0} ({our_worst:.0}) | {theirs:.0} ({their_worst:.0}) | {ratio:.1} |"
                );
            }
        }
    }
    Ok(())
}

//! Each MPI rank holds a slice of every row, and all draw the tokens of the whole rows.
//!
//! ```sh
//! cargo build --release -p example-mpi --features mpi
//! mpirun -n 4 target/release/example-mpi cpu     # or `cuda`; `time` compares with gathering the rows
//! ```

mod model;
mod timing;

use anyhow::{Result, bail, ensure};
use half::slice::HalfFloatSliceExt;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};
use sampler_host::cuda::{CudaSampler, Device, Stream};
use sampler_host::{
    BatchSampler, Capacity, CpuSampler, Draw, Logits, Pair, RowError, SamplingParams, Sequence,
    Shard, Threads, TokenLogprob, bf16,
};

/// A token, and its logprob if that was asked for.
type Drawn = (u32, Option<TokenLogprob>);

fn owned(draw: Result<Draw, RowError>) -> Result<Drawn, RowError> {
    draw.map(|draw| (draw.token(), draw.logprob()))
}

/// One rank's sampler, and its way to the others.
struct Rank<'a> {
    world: &'a SimpleCommunicator,
    sampler: Box<dyn BatchSampler>,
    /// Logits in a slice, with its padding.
    width: usize,
    gathered: Vec<u32>,
}

impl Rank<'_> {
    /// Draws for each pair from this rank's slices. Every rank gets the same.
    fn sample(&mut self, slices: &[bf16], pairs: &[Pair]) -> Result<Vec<Drawn>> {
        let (world, logits) = (self.world, Logits::new(slices, self.width)?);
        let all_gather = |message: &[u32], gathered: &mut Vec<u32>| {
            gathered.resize(message.len() * world.size() as usize, 0);
            world.all_gather_into(message, &mut gathered[..]);
        };
        all_gather(self.sampler.offer(logits, pairs)?, &mut self.gathered);
        if self.sampler.capacity().answer_len() != 0 {
            all_gather(
                self.sampler.answer(logits, &self.gathered)?,
                &mut self.gathered,
            );
        }
        let drawn: Vec<_> = self
            .sampler
            .merge(&self.gathered)?
            .iter()
            .map(owned)
            .collect();

        // The statuses are the same everywhere, so all ranks join the same further gathers.
        let settle = |(drawn, &pair): (Result<Drawn, RowError>, &Pair)| match drawn {
            Err(RowError::NeedsWholeRow) => self.sample_whole_row(slices, pair),
            drawn => Ok(drawn?),
        };
        drawn.into_iter().zip(pairs).map(settle).collect()
    }

    fn sample_whole_row(&mut self, slices: &[bf16], pair: Pair) -> Result<Drawn> {
        let slice = &slices[pair.row() as usize * self.width..][..self.width];
        let mut row = vec![bf16::ZERO; self.width * self.world.size() as usize];
        gather_logits(self.world, slice, &mut row);
        let vocab = self.sampler.capacity().vocab;
        let pairs = Vec::from_iter(pair.slot().map(|slot| Pair::new(0, slot)));
        let draws = self
            .sampler
            .sample(Logits::new(&row[..vocab], vocab)?, &pairs)?;
        Ok(owned(draws.get(0))?)
    }
}

/// MPI knows no bf16, so the logits go as their bits.
fn gather_logits(world: &SimpleCommunicator, own: &[bf16], all: &mut [bf16]) {
    world.all_gather_into(own.reinterpret_cast(), all.reinterpret_cast_mut());
}

/// The ranks are the parallelism, so each samples on one thread.
fn on_cpu(capacity: Capacity) -> Result<Box<dyn BatchSampler>> {
    Ok(Box::new(CpuSampler::with_threads(capacity, Threads::None)?))
}

/// The rank's own card if there is one for each, and otherwise the first.
fn on_cuda(capacity: Capacity, rank: usize) -> Result<Box<dyn BatchSampler>> {
    let device = Device::new(rank).or_else(|_| Device::new(0))?;
    let stream = Stream::new(&device)?;
    Ok(Box::new(CudaSampler::with_stream(
        capacity, &device, stream,
    )?))
}

/// Generates over the shards, and checks every step against one sampler that sees the whole rows.
fn generate(world: &SimpleCommunicator, is_on_cuda: bool) -> Result<()> {
    const VOCAB: usize = 10_007;
    let sampling = SamplingParams::builder().temperature(0.9);
    let requests = [
        ("greedy", SamplingParams::builder()),
        ("min-p", sampling.clone().min_p(0.05)),
        (
            "top-k, XTC",
            sampling.clone().top_k(40).xtc_probability(0.5),
        ),
        (
            "top-p, penalty",
            sampling.clone().top_p(0.9).presence_penalty(1.0),
        ),
        ("logprobs", sampling.clone().logprobs(5)),
        ("typical-p (gathered)", sampling.typical_p(0.9)),
    ];
    let shard = Shard::even(world.rank() as usize, world.size() as usize, VOCAB);
    let capacity = Capacity::new(VOCAB).slots(requests.len());
    let sampler = match is_on_cuda {
        true => on_cuda(capacity.shard(shard), shard.rank)?,
        false => on_cpu(capacity.shard(shard))?,
    };
    let mut rank = Rank {
        world,
        sampler,
        width: shard.end - shard.start,
        gathered: Vec::new(),
    };
    let (mut whole, mut pairs) = (on_cpu(capacity)?, Vec::new());
    for (row, (_, fields)) in requests.iter().enumerate() {
        let sequence = Sequence::new(fields.clone().seed(row as u64).build()?);
        // Samplers that are told the same give out the same slots.
        whole.insert(&sequence)?;
        pairs.push(Pair::new(row, rank.sampler.insert(&sequence)?));
    }

    let mut texts = vec![vec![0]; requests.len()];
    for _ in 0..8 {
        let last = Vec::from_iter(texts.iter().map(|text| text[text.len() - 1]));
        let drawn = rank.sample(&model::logits(&last, shard.start..shard.end), &pairs)?;
        let rows = model::logits(&last, 0..VOCAB);
        let expected = whole.sample(Logits::new(&rows, VOCAB)?, &pairs)?;
        ensure!(
            expected.iter().map(owned).eq(drawn.iter().copied().map(Ok)),
            "rank {} differs from the whole rows",
            shard.rank
        );
        for (text, (token, _)) in texts.iter_mut().zip(drawn) {
            text.push(token);
        }
    }
    if shard.rank == 0 {
        for ((name, _), text) in requests.iter().zip(texts) {
            println!("{name:>20}: {:?}", &text[1..]);
        }
    }
    Ok(())
}

fn run(world: &SimpleCommunicator) -> Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some("cpu") => generate(world, false),
        Some("cuda") => generate(world, true),
        Some("time") => timing::compare(world),
        _ => bail!("give one argument: cpu, cuda or time"),
    }
}

fn main() {
    let universe = mpi::initialize().expect("MPI is started only here");
    let world = universe.world();
    if let Err(error) = run(&world) {
        eprintln!("rank {}: {error:#}", world.rank());
        // The other ranks may be waiting for this one.
        world.abort(1);
    }
}

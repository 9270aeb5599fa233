//! The GPU's shortcuts give what its general plan gives, and give way to it when they must.
//!
//! A block takes no shortcut if another pair names its slot's index. So a pair with a stale id, which
//! fails by itself, forces the general plan on its neighbour.

use std::sync::LazyLock;

use sampler_host::cuda::{CudaSampler, DeviceBuffer, DeviceLogits, Step};
use sampler_host::{
    BatchSampler, CpuSampler, Logits, LogprobsMode, Pair, Philox, SamplingParams,
    SamplingParamsBuilder, bf16,
};
use sampler_simulator_control::Simulator;
use sampler_tests::{Outcome, Request, fixtures, outcomes};

use crate::DEVICE;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Shortcut,
    Plan,
}

/// The line of the loaded PTX that only the general plan runs.
static PLAN_LINE: LazyLock<u32> = LazyLock::new(|| {
    let capability = std::env::var("SAMPLER_SIM_COMPUTE_CAPABILITY");
    let ptx = if capability.is_ok_and(|capability| capability == "75") {
        include_str!("../../../sampler-host/src/cuda/kernels.ptx")
    } else {
        include_str!("../../../sampler-host/src/cuda/kernels-sm80.ptx")
    };
    1 + ptx
        .lines()
        .position(|line| line.contains("by_plan"))
        .unwrap() as u32
});

/// Draws beside `Pair::SKIP` or beside a stale pair. The simulator also tells which way it went.
fn draw(request: &Request, row: &[f32], forces_plan: bool) -> (Outcome, Option<Way>) {
    let capacity = request.capacity(row.len(), 1).slots(2);
    let mut gpu = CudaSampler::new(capacity).unwrap();
    let stale = gpu.insert(&request.sequence()).unwrap();
    // With the other slot taken, the index must be used again.
    gpu.insert(&request.sequence()).unwrap();
    gpu.remove(stale).unwrap();
    let slot = gpu.insert(&request.sequence()).unwrap();
    assert_eq!(
        slot.to_raw() as u16,
        stale.to_raw() as u16,
        "the index is used again"
    );
    let neighbour = if forces_plan {
        Pair::new(0, stale)
    } else {
        Pair::SKIP
    };
    let pairs = DeviceBuffer::from_slice(&DEVICE, &[Pair::new(0, slot), neighbour]).unwrap();
    let logits = DeviceBuffer::from_slice(&DEVICE, row).unwrap();
    let mut readback = gpu.new_readback().unwrap();

    let simulator = Simulator::get();
    if let Some(simulator) = simulator {
        simulator.reset_counters();
        simulator.set_profiling(true);
    }
    let logits = DeviceLogits::new(&logits, row.len()).unwrap();
    gpu.enqueue(Step::with_device_pairs(logits, &pairs))
        .unwrap();
    gpu.read_back(1, &mut readback).unwrap();
    let outcome = outcomes(readback.wait().unwrap()).remove(0);
    let way = simulator.map(|simulator| {
        let finish = simulator.launches().pop().unwrap();
        // The neighbour's block always takes the plan, to report its status.
        let warps = finish
            .profile
            .iter()
            .find(|run| run.line == *PLAN_LINE)
            .unwrap()
            .count;
        if warps == 2 * u64::from(finish.cost.block[0] / 32) {
            Way::Plan
        } else {
            Way::Shortcut
        }
    });
    (outcome, way)
}

#[track_caller]
fn check(name: &str, request: &Request, row: &[f32], way: Way) {
    let mut cpu = CpuSampler::new(request.capacity(row.len(), 1)).unwrap();
    let pair = Pair::new(0, cpu.insert(&request.sequence()).unwrap());
    let expected = outcomes(
        cpu.sample(Logits::new(row, row.len()).unwrap(), &[pair])
            .unwrap(),
    )
    .remove(0);
    assert!(expected.is_ok(), "{name}: {expected:?}");

    for (forces_plan, way) in [(false, way), (true, Way::Plan)] {
        let (outcome, taken) = draw(request, row, forces_plan);
        assert_eq!(outcome, expected, "{name}, by {way:?}");
        assert!(
            taken.is_none_or(|taken| taken == way),
            "{name}: not by {way:?}"
        );
    }
}

fn seeded(seed: u64) -> SamplingParamsBuilder {
    SamplingParams::builder().temperature(0.8).seed(seed)
}

fn processed(seed: u64) -> SamplingParamsBuilder {
    seeded(seed)
        .logprobs_mode(LogprobsMode::Processed)
        .logprobs(3)
}

fn uniform(len: usize, width: f32) -> Vec<f32> {
    let mut generator = Philox::new(len as u64, 0, 0);
    (0..len).map(|_| width * generator.uniform()).collect()
}

#[test]
fn real_rows_take_the_shortcuts() {
    let rows = fixtures::logits("logits/gpt2.npy");
    // Whole groups are read in another way than a row that ends within one.
    let whole_groups = &rows[12][..785 * 64];
    let ties =
        |row: &[f32]| Vec::from_iter(row.iter().map(|&logit| bf16::from_f32(logit).to_f32()));
    // A peaked row, a broad one, and the broadest with the ties of bf16.
    for (seed, row) in (0..).zip([rows[0].clone(), whole_groups.to_vec(), ties(&rows[13])]) {
        let settings = [
            ("greedy", processed(seed).temperature(0.0)),
            ("temperature", seeded(seed)),
            ("min-p", processed(seed).min_p(0.05)),
            ("top-k", seeded(seed).top_k(50).top_p(0.9).logprobs(3)),
            (
                "top-k, described",
                processed(seed).top_k(64).top_p(0.9).min_p(0.01),
            ),
            ("large top-k", processed(seed).top_k(1024).top_p(0.9)),
            (
                "temperature last",
                processed(seed)
                    .top_k(40)
                    .top_p(0.95)
                    .min_p(0.05)
                    .temperature_last(true),
            ),
            (
                "temperature last, large top-k",
                seeded(seed).top_k(500).top_p(0.9).temperature_last(true),
            ),
            ("top-p", seeded(seed).top_p(0.9)),
            ("small top-p", seeded(seed).top_p(0.01)),
            ("top-p, described", processed(seed).top_p(0.9)),
            ("large top-p, described", processed(seed).top_p(0.999)),
            ("top-p within min-p", processed(seed).top_p(0.99).min_p(0.1)),
        ];
        let (prompt, mask) = (
            Vec::from_iter((0..300).map(|index| 7 * index)),
            vec![0xdbdb_7777; row.len().div_ceil(32)],
        );
        for (name, fields) in settings {
            let name = format!("{name} on row {seed}");
            check(&name, &Request::new(fields.clone()), &row, Way::Shortcut);
            if seed == 2 {
                // A penalty below 1 lifts these negative logits, so entries raise their groups' maxima.
                let edited = Request::new(fields.repetition_penalty(0.97))
                    .after(&prompt, &[])
                    .masked(&mask);
                check(&format!("{name}, edited"), &edited, &row, Way::Shortcut);
            }
        }
    }
}

#[test]
fn a_top_p_cut_is_found_behind_a_peak_and_among_many_ties() {
    // One token is nearly all of what top-p keeps, and thousands lie near the cut.
    let mut peaked = uniform(9000, 4.0);
    peaked[77] = 15.2;
    check(
        "peaked",
        &Request::new(processed(1).top_p(0.999)),
        &peaked,
        Way::Shortcut,
    );
    for top_p in [0.001, 0.37, 0.7, 0.999] {
        let request = Request::new(processed(1).top_p(top_p));
        check("all equal", &request, &[-3.0; 9000], Way::Shortcut);
        // The two lower logits share a bin of the first histogram.
        let levels = Vec::from_iter((0..9000).map(|id| [1.0, 0.5, 0.5001][id % 3]));
        check("three levels", &request, &levels, Way::Shortcut);
    }
}

#[test]
fn bounds_and_exact_sums_agree_on_whether_top_p_keeps_a_winner() {
    // Each group holds likely and unlikely tokens, so the bounds often cannot tell.
    let row = uniform(4096, 4.0);
    for seed in 0..24 {
        check(
            "top-p",
            &Request::new(seeded(seed).top_p(0.5)),
            &row,
            Way::Shortcut,
        );
    }
}

#[test]
fn dropped_winners_among_ties_leave_only_the_ids_before_them() {
    for seed in 0..12 {
        let request = Request::new(seeded(seed).top_p(0.2));
        check("all equal", &request, &[1.5; 9000], Way::Shortcut);
    }
}

#[test]
fn shortcuts_give_way_to_the_plan() {
    let top_k = Request::new(processed(1).top_k(50).top_p(0.9));
    check("no floor", &top_k, &[0.0; 20_000], Way::Plan);

    let mut crowded = uniform(20_000, 1.0);
    crowded[..640].iter_mut().for_each(|logit| *logit += 5.0);
    check("the list overflows", &top_k, &crowded, Way::Plan);
    check(
        "k is past the list",
        &Request::new(seeded(1).top_k(3000)),
        &crowded,
        Way::Plan,
    );

    let only_first = Request::new(seeded(2).temperature(1e-38).top_p(1e-6));
    check(
        "too many winners are dropped",
        &only_first,
        &[1.5; 60_000],
        Way::Plan,
    );

    // These light tokens' masses round up to twice their weight, so the cut lies below the histogram.
    let light = |id: usize| match id % 64 {
        0 => 0.0,
        1..20 => -17.9 + id as f32 * 1e-5,
        _ => -17.905 - id as f32 * 1e-5,
    };
    let nearly_all = Request::new(processed(1).temperature(1.0).top_p(1.0 - 1.2e-6));
    check(
        "rounded masses",
        &nearly_all,
        &Vec::from_iter((0..8192).map(light)),
        Way::Plan,
    );

    // At such a temperature no histogram spans the row.
    let hot = Request::new(processed(1).temperature(1e38).top_p(0.5));
    let far_apart = Vec::from_iter(uniform(9000, 1e38).iter().map(|logit| -logit));
    check("no histogram", &hot, &far_apart, Way::Plan);
}

//! Shuffles, votes, barriers and atomics, against the results that CUDA's manuals give.

use crate::rig::{Rig, SEMANTICS, Shape, shape};

/// A warp, and half of another.
const THREADS: u64 = 48;

#[track_caller]
fn check(rig: &Rig, kernel: &str, threads: u64, operands: [u64; 2], expected: impl Fn(u64) -> u64) {
    let results = rig.run(
        kernel,
        shape(1, threads as u32),
        threads as usize,
        &operands,
    );
    assert_eq!(
        results,
        Vec::from_iter((0..threads).map(expected)),
        "{kernel}{operands:?}"
    );
}

#[test]
fn shuffles_stay_within_their_width() {
    let rig = Rig::new(SEMANTICS);
    for width in [2, 8, 32] {
        for n in [0, 1, 3, 8, 31] {
            let start = |t| t / width * width;
            let shuffle = |kernel, source: &dyn Fn(u64) -> u64| {
                check(&rig, kernel, 64, [n, width], |t| 100 + source(t));
            };
            shuffle("shuffle", &|t| start(t) + (t + n) % width);
            shuffle("shuffle_up", &|t| if t % width >= n { t - n } else { t });
            shuffle("shuffle_down", &|t| {
                if t % width + n < width { t + n } else { t }
            });
            // A butterfly may read an earlier segment, but not a later one.
            shuffle("shuffle_xor", &|t| {
                if start(t ^ n) <= start(t) { t ^ n } else { t }
            });
        }
    }
}

#[test]
fn votes_see_their_own_warp() {
    let rig = Rig::new(SEMANTICS);
    for n in [0u64, 1, 32, 37, 64] {
        let voters = |t| n.saturating_sub(t / 32 * 32).min(32);
        check(&rig, "ballot", 64, [n, 0], |t| (1 << voters(t)) - 1);
        check(&rig, "vote_any", 64, [n, 0], |t| (voters(t) > 0).into());
        check(&rig, "vote_all", 64, [n, 0], |t| (voters(t) == 32).into());
    }
    check(&rig, "half_ballots", 64, [0, 0], |t| 0xaaaa << (t & 16));
    for kernel in ["match_u32", "match_u64"] {
        check(&rig, kernel, 64, [4, 0], |t| 0x1111_1111 << (t % 4));
    }
}

#[test]
fn barriers_reduce_over_the_block() {
    let rig = Rig::new(SEMANTICS);
    for n in [0, 1, 47, 48, 64] {
        check(&rig, "block_count", THREADS, [n, 0], |_| n.min(THREADS));
        check(&rig, "block_or", THREADS, [n, 0], |_| (n > 0).into());
        check(&rig, "block_and", THREADS, [n, 0], |_| {
            (n >= THREADS).into()
        });
    }
}

#[test]
fn lanes_meet_again_after_a_loop_with_two_ways_out() {
    let steps = |start: u64| {
        let next = |&n: &u64| (n != 1).then(|| if n % 2 == 1 { 3 * n + 1 } else { n / 2 });
        std::iter::successors(Some(start), next).count() as u64 - 1
    };
    check(&Rig::new(SEMANTICS), "collatz", 64, [1, 0], |t| {
        steps((t ^ 1) + 1)
    });
}

#[test]
fn threads_are_numbered_with_x_fastest() {
    let shape = Shape {
        grid: [2, 3, 2],
        block: [4, 3, 4],
        ..shape(0, 0)
    };
    let results = Rig::new(SEMANTICS).run("coordinates", shape, 12 * 48, &[]);
    let expected = (0..12).flat_map(|b| (0..48).map(move |t| b << 16 | t << 8 | (t % 32)));
    assert_eq!(results, Vec::from_iter(expected));
}

#[test]
fn atomics_return_the_old_value_and_store_the_new() {
    let (top32, top64) = (u64::from(u32::MAX), u64::MAX);
    // The kernel, the old value, two operands and the new value.
    let cases = [
        ("add_u32", [top32, 2, 0], 1),
        ("add_u64", [top32, 2, 0], top32 + 2),
        ("min_u32", [top32, 2, 0], 2),
        ("min_s32", [2, top32, 0], top32),
        ("min_u64", [top64, 2, 0], 2),
        ("min_s64", [2, top64, 0], top64),
        ("max_u32", [2, top32, 0], top32),
        ("max_s32", [top32, 2, 0], 2),
        ("max_u64", [2, top64, 0], top64),
        ("max_s64", [top64, 2, 0], 2),
    ];
    let bitwise = [
        ("and", [12, 10, 0], 8),
        ("or", [12, 10, 0], 14),
        ("xor", [12, 10, 0], 6),
        ("exch", [12, 10, 0], 10),
        ("cas", [12, 12, 5], 5),
        ("cas", [12, 10, 5], 12),
    ];
    let rig = Rig::new(SEMANTICS);
    let check = |kernel: &str, operands: [u64; 3], new: u64| {
        let old = operands[0];
        assert_eq!(
            rig.run(kernel, shape(1, 1), 4, &operands),
            [old, new, old, new],
            "{kernel}"
        );
    };
    for (kernel, operands, new) in cases {
        check(kernel, operands, new);
    }
    for (name, operands, new) in bitwise {
        check(&format!("{name}_u32"), operands, new);
        check(
            &format!("{name}_u64"),
            operands.map(|value| value << 30),
            new << 30,
        );
    }
}

/// The ticket that each of 4 blocks' 64 threads drew from one atomic counter.
fn tickets(rig: &Rig) -> Vec<u64> {
    rig.run("tickets", shape(4, 64), 257, &[256])
}

#[test]
fn contended_atomics_lose_nothing() {
    let mut tickets = tickets(&Rig::new(SEMANTICS));
    tickets.sort_unstable();
    assert_eq!(tickets, Vec::from_iter(0..=256));
}

#[test]
fn the_seed_decides_the_order_of_blocks_warps_and_lanes() {
    let simulator = simulator!();
    let rig = Rig::new(SEMANTICS);
    let with_seed = |seed| {
        simulator.set_seed(seed);
        tickets(&rig)
    };
    let runs: Vec<_> = (0..16).map(with_seed).collect();
    assert_eq!(runs[3], with_seed(3));
    for rival in [64, 32, 16] {
        let wins = runs.iter().filter(|run| run[0] < run[rival]).count();
        assert!(
            (1..16).contains(&wins),
            "thread 0 beat thread {rival} {wins} times"
        );
    }
}

//! A step allocates nothing, from the first one on.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;

use proptest::prelude::*;
use sampler_host::{
    Acceptance, BatchSampler, CpuSampler, Draft, Logits, Pair, Sampler, Shard, StagedRows, Threads,
};
use sampler_tests::generate::{self, RowRecipe, Shape};
use sampler_tests::{Backend, Request, Scope, for_all};

use crate::{roomy, sampling};

/// What one thread has asked of the allocator.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Allocations {
    pub count: usize,
    pub bytes: usize,
}

thread_local!(static SO_FAR: Cell<Allocations> = const { Cell::new(Allocations { count: 0, bytes: 0 }) });

impl Allocations {
    pub fn during<T>(work: impl FnOnce() -> T) -> (T, Self) {
        SO_FAR.take();
        (work(), SO_FAR.take())
    }

    fn note(layout: Layout) {
        let Self { count, bytes } = SO_FAR.get();
        SO_FAR.set(Self {
            count: count + 1,
            bytes: bytes.saturating_add(layout.size()),
        });
    }
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        Allocations::note(layout);
        // SAFETY: the caller's promises are the ones that this call needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        Allocations::note(layout);
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn the_counter_counts() {
    let (_, allocations) = Allocations::during(|| black_box(vec![1u8; 100]));
    assert_eq!(
        allocations,
        Allocations {
            count: 1,
            bytes: 100
        }
    );
}

#[test]
fn no_step_on_the_cpu_allocates_under_any_options() {
    let cases = |scope: &Scope| {
        generate::vocab(scope.max_vocab)
            .prop_flat_map(|vocab| (Just(vocab), generate::row(), generate::request(vocab)))
    };
    for_all(100, cases, |scope, (vocab, row, request)| {
        let (values, mask) = (row.build(vocab).repeat(2), vec![!0; vocab.div_ceil(32)]);
        let logits = Logits::new(&values, vocab).unwrap();
        for backend in scope
            .backends
            .iter()
            .filter(|backend| matches!(backend, Backend::Cpu(_)))
        {
            let mut sampler = backend.build(roomy(vocab, 2));
            let slot = sampler.insert(&request.build().sequence()).unwrap();
            let (pairs, drafts) = (
                [Pair::new(1, slot), Pair::SKIP],
                [Draft::new(slot, &[0], 0)],
            );
            let ((), allocations) = Allocations::during(|| {
                sampler.sample(logits, &pairs).unwrap();
                sampler
                    .sample_with(logits, &pairs, &[0], &mut |rows: &mut StagedRows| {
                        Ok(rows.slices().map(drop)?)
                    })
                    .unwrap();
                sampler.verify(logits, &drafts, Acceptance::Match).unwrap();
                sampler
                    .verify(logits, &drafts, Acceptance::Rejection(logits))
                    .unwrap();
                sampler.score(logits, &[0, 0], 1024).unwrap();
                sampler.push(slot, 0).unwrap();
                sampler.roll_back(slot, 1).unwrap();
                sampler.set_mask(slot, Some(&mask)).unwrap();
            });
            assert_eq!(allocations.count, 0, "{backend:?}");
        }
    });
}

#[test]
fn no_step_of_a_shard_allocates() {
    let cases = |_: &Scope| (generate::row(), generate::request(300));
    for_all(100, cases, |_, (row, request)| {
        let (row, capacity) = (
            row.build(300),
            roomy(300, 2).shard(Shard::new(0, 1, 0..300)),
        );
        let (logits, mut sampler) = (
            Logits::new(&row, 300).unwrap(),
            Backend::fastest().build(capacity),
        );
        let slot = sampler.insert(&request.build().sequence()).unwrap();
        let (mut offers, mut answers) = (
            vec![0; capacity.offer_len()],
            vec![0; capacity.answer_len()],
        );
        let ((), allocations) = Allocations::during(|| {
            offers.copy_from_slice(sampler.offer(logits, &[Pair::new(0, slot)]).unwrap());
            answers.copy_from_slice(sampler.answer(logits, &offers).unwrap());
            sampler.merge(&answers).unwrap();
        });
        assert_eq!(allocations.count, 0);
    });
}

#[test]
fn no_step_shared_among_threads_allocates() {
    let (vocab, batch) = (1 << 15, 8);
    let values = RowRecipe::new(Shape::Natural, 1).build(vocab * batch);
    let logits = Logits::new(&values, vocab).unwrap();
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(2)
        .build()
        .unwrap();
    pool.install(|| {
        let mut sampler = CpuSampler::with_threads(roomy(vocab, batch), Threads::Rayon).unwrap();
        let sequence =
            Request::new(sampling(1).top_p(0.9).frequency_penalty(0.1).logprobs(5)).sequence();
        let pairs: Vec<_> = (0..batch)
            .map(|row| Pair::new(row, sampler.insert(&sequence).unwrap()))
            .collect();
        // rayon sets up each thread the first time that it steals, and allocates for a broadcast.
        let mut count_over = |steps: usize| {
            let before = pool.broadcast(|_| SO_FAR.get().count).iter().sum::<usize>();
            (0..steps).for_each(|_| _ = sampler.sample(logits, &pairs).unwrap());
            pool.broadcast(|_| SO_FAR.get().count).iter().sum::<usize>() - before
        };
        count_over(4);
        let (idle, busy) = (count_over(0), count_over(100));
        assert!(
            busy < idle + 10,
            "{busy} allocations in 100 steps, and {idle} in none"
        );
    });
}

#[test]
fn a_lone_sampler_allocates_only_as_it_starts_and_as_its_history_doubles() {
    let row = RowRecipe::new(Shape::Natural, 1).build(5000);
    let fields = sampling(1)
        .top_p(0.9)
        .repetition_penalty(1.1)
        .no_repeat_ngram_size(3)
        .logprobs(5);
    let mut sampler = Sampler::with_params(fields.build().unwrap());
    let mut step = |_| {
        let token = sampler.sample(&row).unwrap();
        sampler.accept(token).unwrap();
    };
    step(0);
    assert_eq!(Allocations::during(|| (1..1000).for_each(step)).1.count, 0);
}

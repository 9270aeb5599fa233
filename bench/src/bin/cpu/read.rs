//! The floor: aligned vector loads of every byte of a row, folded with one cheap instruction.

use std::hint::black_box;

use anyhow::Result;
use rayon::ThreadPool;
use rayon::prelude::*;
use sampler_bench::{Element, Workload};
use sampler_host::InstructionSet;

use crate::clock::{Contender, Race};

/// Gives the exclusive or of all bytes.
type Fold = unsafe fn(&[u8]) -> u8;

struct Read<'a, T> {
    workload: &'a Workload<T>,
    fold: Fold,
    pool: Option<&'a ThreadPool>,
}

/// Enters each form of the read under one key, so that the fastest counts.
pub fn enter<'a, K: Copy, T: Element>(
    race: &mut Race<'a, K>,
    key: K,
    workload: &'a Workload<T>,
    set: InstructionSet,
    pool: Option<&'a ThreadPool>,
) {
    for fold in folds(set) {
        race.enter(
            key,
            workload.count(),
            Read {
                workload,
                fold,
                pool,
            },
        );
    }
}

impl<T: Element> Contender for Read<'_, T> {
    fn pass(&mut self) -> Result<()> {
        let read = |row| {
            let row: &[T] = black_box(self.workload.row(row));
            // SAFETY: logits are plain bits, and `folds` chose instructions that the processor has.
            black_box(unsafe { (self.fold)(row.align_to().1) });
        };
        let rows = 0..self.workload.count();
        match self.pool {
            Some(pool) => pool.install(|| rows.into_par_iter().for_each(read)),
            None => rows.for_each(read),
        }
        Ok(())
    }
}

/// With and without prefetching, since processors differ on which is faster.
fn folds(set: InstructionSet) -> Vec<Fold> {
    match set.name() {
        #[cfg(target_arch = "x86_64")]
        "avx512" => vec![x86::avx512::<0>, x86::avx512::<2048>],
        #[cfg(target_arch = "x86_64")]
        "avx2" => vec![x86::avx2::<0>, x86::avx2::<2048>],
        _ => vec![portable],
    }
}

/// The compiler vectorises this with the target's baseline instructions, such as NEON.
fn portable(bytes: &[u8]) -> u8 {
    bytes.iter().fold(0, |sum, byte| sum ^ byte)
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::portable;

    macro_rules! fold {
        ($name:ident, $feature:literal, $vector:ty, $zero:ident, $xor:ident) => {
            /// Prefetches `AHEAD` bytes ahead, unless that is 0.
            #[target_feature(enable = $feature)]
            pub fn $name<const AHEAD: usize>(bytes: &[u8]) -> u8 {
                // SAFETY: any bits are a vector.
                let (head, vectors, tail) = unsafe { bytes.align_to::<$vector>() };
                let (blocks, rest) = vectors.as_chunks::<4>();
                let mut sums = [$zero(); 4];
                for block in blocks {
                    for line in (0..size_of_val(block)).step_by(64).filter(|_| AHEAD > 0) {
                        let ahead = block.as_ptr().cast::<i8>().wrapping_add(AHEAD + line);
                        _mm_prefetch::<_MM_HINT_T0>(ahead);
                    }
                    for (sum, &vector) in sums.iter_mut().zip(block) {
                        *sum = $xor(*sum, vector);
                    }
                }
                let sum = [sums.iter().chain(rest).fold($zero(), |a, &b| $xor(a, b))];
                // SAFETY: a vector is plain bytes.
                portable(head) ^ portable(unsafe { sum.align_to().1 }) ^ portable(tail)
            }
        };
    }

    fold!(
        avx512,
        "avx512f",
        __m512i,
        _mm512_setzero_si512,
        _mm512_xor_si512
    );
    fold!(
        avx2,
        "avx2",
        __m256i,
        _mm256_setzero_si256,
        _mm256_xor_si256
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_read_sees_every_byte() {
        for fold in InstructionSet::available().flat_map(folds) {
            for position in 3..1000 {
                let mut bytes = [0; 1000];
                bytes[position] = 7;
                // SAFETY: the instruction set is available.
                assert_eq!(unsafe { fold(&bytes[3..]) }, 7, "byte {position}");
            }
        }
    }
}

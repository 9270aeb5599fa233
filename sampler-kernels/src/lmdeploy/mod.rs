//! LMDeploy's interface: rows of probabilities in rank order, and a draw from them by inverse CDF.
//!
//! A *column* is a place in such a row. This module has the arithmetic that both back ends share, and
//! `device::lmdeploy` has the kernels.

mod draw;
pub mod launch;
mod number;

pub use draw::{Choice, LIST_PITCH, Passes, Scale, choose, magnitude};
pub use number::{narrow, probability};

use crate::philox::Philox;
use crate::xorwow::Xorwow;

/// Which of cuRAND's states an array holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum StateKind {
    /// [`Philox`].
    Philox,
    /// [`Xorwow`].
    Xorwow,
}

/// One of cuRAND's states. Any bits are a valid one.
pub trait State: Copy {
    /// Which.
    const KIND: StateKind;

    /// `curand_init(seed, 0, 0)`.
    fn seeded(seed: u64) -> Self;

    /// `curand_uniform`.
    fn take_uniform(&mut self) -> f32;

    /// What [`take_uniform`](Self::take_uniform) will give.
    #[inline(always)]
    fn peek_uniform(mut self) -> f32 {
        self.take_uniform()
    }
}

impl State for Philox {
    const KIND: StateKind = StateKind::Philox;

    #[inline(always)]
    fn seeded(seed: u64) -> Self {
        Self::new(seed, 0, 0)
    }

    #[inline(always)]
    fn take_uniform(&mut self) -> f32 {
        self.uniform()
    }
}

impl State for Xorwow {
    const KIND: StateKind = StateKind::Xorwow;

    #[inline(always)]
    fn seeded(seed: u64) -> Self {
        Self::new(seed)
    }

    #[inline(always)]
    fn take_uniform(&mut self) -> f32 {
        self.uniform()
    }
}

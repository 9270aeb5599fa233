//! The exported functions. A call that is missing here fails to link, or to load.
//!
//! Those named `cu…` take their arguments and their safety contracts from the CUDA driver's
//! manual. Those named `simulator_…` are called by `sampler-simulator-control`.

mod context;
mod control;
mod copy;
mod fill;
mod graph;
mod memory;
mod module;
mod node;
mod stream;

use super::{Driver, Handle};
use crate::error::{Code, Result, require};

const NULL_STREAM: Handle = 0;

/// Rows of bytes. One row is a plain span.
#[derive(Clone, Copy)]
struct Rows {
    start: u64,
    /// The bytes in a row.
    width: usize,
    /// The bytes from one row's start to the next.
    pitch: usize,
    count: usize,
}

impl Rows {
    fn span(start: u64, len: usize) -> Self {
        Self {
            start,
            width: len,
            pitch: len,
            count: 1,
        }
    }

    fn bytes(self) -> usize {
        self.width.saturating_mul(self.count)
    }

    fn starts(self) -> impl Iterator<Item = u64> {
        (0..self.count).map(move |row| self.start + (row * self.pitch) as u64)
    }

    /// Requires that the rows, of which there are some, lie apart and in one allocation.
    fn check(self, driver: &mut Driver) -> Result {
        let Self {
            start,
            width,
            pitch,
            count,
        } = self;
        require!(
            width <= pitch,
            InvalidValue,
            "rows of {width} bytes at a pitch of {pitch}"
        );
        let len = pitch.saturating_mul(count - 1).saturating_add(width);
        driver.memory.find(start, len).map(drop).map_err(|error| {
            Code::InvalidValue.because(format!("{len} bytes at {start:#x}: {}", error.message))
        })
    }
}

//! Empty samplers that calls without slots borrow, since building one costs more than a draw.

use std::sync::{Mutex, MutexGuard};

use sampler_host::{Capacity, Sequence};

use crate::backend::{Backend, Place};
use crate::error::Result;

const MOST_KEPT: usize = 8;

/// Keeps a loop from building a sampler at each of its first few lengths.
const LEAST_HISTORY: usize = 256;

/// The most recently used last.
static SPARES: Mutex<Vec<Backend>> = Mutex::new(Vec::new());

/// Never waits: in a forked child, the lock may belong to a thread that is gone.
fn spares() -> Option<MutexGuard<'static, Vec<Backend>>> {
    SPARES.try_lock().ok()
}

/// The tokens that a slot needs for one more draw.
pub fn room(sequence: &Sequence) -> usize {
    sequence.prompt().len() + sequence.output().len() + 1
}

/// Lends a sampler that can take all of `sequences`. `work` must leave it empty, or fail.
pub fn with_spare<T>(
    place: Place,
    vocab: usize,
    sequences: &[Sequence],
    work: impl FnOnce(&mut Backend) -> Result<T>,
) -> Result<T> {
    let history = sequences.iter().map(room).fold(LEAST_HISTORY, usize::max);
    let fitting = |capacity: Capacity| {
        let params = sequences.iter().map(Sequence::params);
        params.fold(capacity, Capacity::fitting)
    };
    let fits = |spare: &Backend| {
        let capacity = *spare.sampler.capacity();
        (spare.place, capacity.vocab) == (place, vocab)
            && capacity.slots >= sequences.len()
            && capacity.history >= history
            && fitting(capacity) == capacity
    };
    let found = spares().and_then(|mut spares| {
        let index = spares.iter().rposition(fits)?;
        Some(spares.remove(index))
    });
    let mut backend = match found {
        Some(backend) => backend,
        None => {
            let capacity = Capacity::new(vocab).slots(sequences.len().next_power_of_two());
            Backend::new(
                place,
                fitting(capacity.history(history.next_power_of_two())),
            )?
        }
    };
    let value = work(&mut backend)?;
    // Dropping a GPU's sampler waits for the device, so that happens outside the lock.
    let _evicted = spares().and_then(|mut spares| {
        spares.push(backend);
        (spares.len() > MOST_KEPT).then(|| spares.remove(0))
    });
    Ok(value)
}

//! Spreading the rows of a call over threads.

use std::sync::{Arc, Mutex, PoisonError};

use rayon::ThreadPool;
use rayon::prelude::*;

use super::shard::SliceRoom;
use super::{InstructionSet, Workspace};
use crate::Capacity;

/// Below this many logits in a call, waking other threads costs more than it saves.
const LOGITS_WORTH_SHARING: usize = 1 << 18;

/// The threads that share the rows of a call. A small call stays on the calling thread.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Threads {
    /// rayon's current pool: the global one, or the one in whose `install` the call is made.
    #[default]
    Rayon,
    /// This pool.
    Pool(Arc<ThreadPool>),
    /// The calling thread alone. No pool is started.
    None,
}

/// Threads, and a workspace for each.
#[derive(Debug)]
pub(super) struct Workers {
    threads: Threads,
    workspaces: Vec<Workspace>,
    vocab: usize,
}

impl Workers {
    pub fn new(threads: Threads, capacity: &Capacity) -> Self {
        let (vocab, most_rows) = (capacity.vocab, capacity.max_batch());
        let count = match &threads {
            Threads::Rayon if most_rows > 1 => rayon::current_num_threads(),
            Threads::Pool(pool) => pool.current_num_threads(),
            Threads::Rayon | Threads::None => 1,
        };
        let entries = vocab.min(capacity.history + capacity.rule_ids);
        let mut workspace = Workspace::new(vocab, entries.next_multiple_of(8));
        if let Some(shard) = capacity.shard {
            workspace.slice_room = SliceRoom::new(&shard.setup(capacity));
        }
        let workspaces = vec![workspace; count.min(most_rows)];
        Self {
            threads,
            workspaces,
            vocab,
        }
    }

    /// The threads and the instruction set, to build other workers with.
    pub fn choices(&self) -> (Threads, InstructionSet) {
        (self.threads.clone(), self.workspaces[0].instruction_set)
    }

    pub fn set_instruction_set(&mut self, instruction_set: InstructionSet) {
        for workspace in &mut self.workspaces {
            workspace.instruction_set = instruction_set;
        }
    }

    pub fn first(&mut self) -> &mut Workspace {
        &mut self.workspaces[0]
    }

    /// Does the work of every row. Rows differ in cost, so each thread takes the next when it is free.
    pub fn for_each<I>(&mut self, rows: I, work: impl Fn(&mut Workspace, I::Item) + Sync)
    where
        I: ExactSizeIterator + Send,
    {
        let count = self.workspaces.len().min(rows.len());
        if count < 2 || rows.len() * self.vocab < LOGITS_WORTH_SHARING {
            return rows.for_each(|row| work(self.first(), row));
        }
        let rows = Mutex::new(rows);
        let next = || rows.lock().unwrap_or_else(PoisonError::into_inner).next();
        let mut share = || {
            let drain = |workspace: &mut Workspace| {
                std::iter::from_fn(next).for_each(|row| work(workspace, row))
            };
            self.workspaces[..count]
                .par_iter_mut()
                .with_max_len(1)
                .for_each(drain);
        };
        match &self.threads {
            Threads::Pool(pool) => pool.install(share),
            Threads::Rayon | Threads::None => share(),
        }
    }
}

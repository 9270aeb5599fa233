//! What the driver keeps for each host thread.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use sampler_simulator_control::{Calls, Failing};

use super::capture::Mode;
use super::queue::StreamId;
use super::{Handle, card};
use crate::error::Error;
use crate::machine::Report;
use crate::order::Order;

/// Unlike the standard library's, it still works while the thread's destructors run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ThreadId(u64);

impl ThreadId {
    pub fn current() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        thread_local!(static ID: u64 = NEXT.fetch_add(1, Ordering::Relaxed));
        Self(ID.with(|&id| id))
    }
}

/// A failure of work that a thread enqueued.
pub struct Fault {
    pub error: Error,
    pub stream: StreamId,
    /// Whether a wait has returned it yet.
    pub reported: bool,
}

pub struct Thread {
    alive: Weak<()>,
    /// The stack of contexts, whose last is current.
    pub contexts: Vec<Handle>,
    pub context_retains: i64,
    pub capture_mode: Mode,
    pub order: Order,
    pub calls: Calls,
    /// Resets of the counters so far. Launches are recorded only after the first.
    pub resets: u64,
    pub reports: Vec<Report>,
    pub profiling: bool,
    /// The kind of call that is to fail, and which of them, from 1.
    pub injection: Option<(Failing, u64)>,
    pub fault: Option<Fault>,
    /// Why the last refused call was refused.
    pub refusal: Option<String>,
}

impl Default for Thread {
    /// The state of the calling thread before its first call.
    fn default() -> Self {
        thread_local!(static ALIVE: Arc<()> = Arc::new(()));
        Self {
            alive: ALIVE.try_with(Arc::downgrade).unwrap_or_default(),
            contexts: Vec::new(),
            context_retains: 0,
            capture_mode: Mode::Global,
            order: Order(card::default_seed()),
            calls: Calls::default(),
            resets: 0,
            reports: Vec::new(),
            profiling: false,
            injection: None,
            fault: None,
            refusal: None,
        }
    }
}

impl Thread {
    pub fn has_exited(&self) -> bool {
        self.alive.strong_count() == 0
    }

    /// Counts a call towards the injected failure, and says whether this is the one.
    pub fn must_fail(&mut self, class: Failing) -> bool {
        match &mut self.injection {
            Some((kind, left)) if [class, Failing::AnyCall].contains(kind) => *left -= 1,
            _ => return false,
        }
        self.injection.take_if(|(_, left)| *left == 0).is_some()
    }
}

//! Streams. Work runs only when a wait depends on it, so a missing wait shows as stale data.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::thread::{Fault, ThreadId};
use super::{Driver, Handle, Object, bad_handle};
use crate::error::{Code, Result, require};
use crate::machine::Launch;
use crate::order::Order;

/// Names enqueued work. Later work has higher tickets.
pub type Ticket = u64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum StreamId {
    Legacy,
    PerThread(ThreadId),
    /// A blocking stream and the legacy stream wait for each other.
    Created {
        handle: Handle,
        blocking: bool,
    },
}

impl StreamId {
    pub fn is_blocking(self) -> bool {
        !matches!(
            self,
            Self::Created {
                blocking: false,
                ..
            }
        )
    }

    /// Whether new work on `self` comes after what `other` already holds.
    fn follows(self, other: Self) -> bool {
        self == other
            || self == Self::Legacy && other.is_blocking()
            || other == Self::Legacy && self.is_blocking()
    }
}

#[derive(Clone)]
pub enum Work {
    /// A launch, and the handle of its function.
    Kernel(Arc<Launch>, Handle),
    /// Between device or pinned addresses.
    Copy { to: u64, from: u64, len: usize },
    /// From pageable memory, which was read when the call was made.
    Write { to: u64, bytes: Vec<u8> },
    Fill {
        to: u64,
        len: usize,
        pattern: [u8; 4],
    },
}

struct Task {
    work: Vec<Work>,
    after: Vec<Ticket>,
    stream: StreamId,
    /// Who enqueued it, and that thread's settings at the time.
    owner: ThreadId,
    seed: u64,
    resets: u64,
    profiling: bool,
    polled: bool,
}

#[derive(Default)]
pub struct Queue {
    pending: BTreeMap<Ticket, Task>,
    /// The last task of each stream that has any pending.
    tails: HashMap<StreamId, Ticket>,
    issued: Ticket,
}

impl Queue {
    /// What new work on a stream would have to wait for.
    pub fn ahead_of(&self, stream: StreamId) -> Vec<Ticket> {
        let tails = self
            .tails
            .iter()
            .filter(|(other, _)| stream.follows(**other));
        tails.map(|(_, &ticket)| ticket).collect()
    }

    pub fn everything(&self) -> Vec<Ticket> {
        self.tails.values().copied().collect()
    }

    pub fn enqueued_by(&self, owner: ThreadId) -> Vec<Ticket> {
        let own = self.pending.iter().filter(|(_, task)| task.owner == owner);
        own.map(|(&ticket, _)| ticket).collect()
    }

    /// Removes a task and all that it depends on, oldest first.
    fn take(&mut self, ticket: Ticket) -> impl Iterator<Item = Task> + use<> {
        let (mut due, mut open) = (BTreeMap::new(), vec![ticket]);
        while let Some(ticket) = open.pop() {
            if let Some(task) = self.pending.remove(&ticket) {
                open.extend(&task.after);
                due.insert(ticket, task);
            }
        }
        self.tails.retain(|_, tail| !due.contains_key(tail));
        due.into_values()
    }
}

impl Driver {
    pub(super) fn stream(&self, handle: Handle) -> Result<StreamId> {
        match (handle, self.objects.get(&handle)) {
            (0 | 1, _) => Ok(StreamId::Legacy),
            (2, _) => Ok(StreamId::PerThread(ThreadId::current())),
            (_, Some(&Object::Stream { blocking })) => Ok(StreamId::Created { handle, blocking }),
            _ => Err(bad_handle(handle)),
        }
    }

    /// Puts work on a stream, or into the graph that the stream is capturing.
    pub(super) fn submit(&mut self, stream: StreamId, work: Work) -> Result {
        match self.capture_on(stream)? {
            Some(capture) => capture.work.push(work),
            None => drop(self.enqueue(stream, vec![work], None)),
        }
        Ok(())
    }

    pub(super) fn enqueue(
        &mut self,
        stream: StreamId,
        work: Vec<Work>,
        also_after: Option<Ticket>,
    ) -> Ticket {
        let mut after = self.queue.ahead_of(stream);
        after.extend(also_after);
        let thread = self.thread();
        let task = Task {
            work,
            after,
            stream,
            owner: ThreadId::current(),
            seed: thread.order.next(),
            resets: thread.resets,
            profiling: thread.profiling,
            polled: false,
        };
        self.queue.issued += 1;
        self.queue.pending.insert(self.queue.issued, task);
        self.queue.tails.insert(stream, self.queue.issued);
        self.queue.issued
    }

    /// Runs the given work. Unordered streams run newest first, the order least likely meant.
    pub(super) fn complete(&mut self, mut tickets: Vec<Ticket>) {
        tickets.sort_unstable();
        for ticket in tickets.into_iter().rev() {
            for task in self.queue.take(ticket) {
                self.run(&task);
            }
        }
    }

    /// A wait by the host, for work on `stream` or on none in particular.
    pub(super) fn wait(&mut self, tickets: Vec<Ticket>, stream: Option<StreamId>) -> Result {
        self.thread().calls.waits += 1;
        self.complete(tickets);
        self.report_fault(stream)
    }

    pub(super) fn wait_for_stream(&mut self, stream: StreamId) -> Result {
        self.forbid_waiting_on(stream)?;
        self.wait(self.queue.ahead_of(stream), Some(stream))
    }

    /// The wait before something is released, which goes ahead even after a fault.
    pub(super) fn drain(&mut self) {
        self.thread().calls.waits += 1;
        self.complete(self.queue.everything());
    }

    /// A query. Pending work is not ready when first asked about, and runs when asked again.
    pub(super) fn poll(&mut self, tickets: Vec<Ticket>, stream: Option<StreamId>) -> Result {
        let mut ready = true;
        for ticket in &tickets {
            if let Some(task) = self.queue.pending.get_mut(ticket) {
                ready &= std::mem::replace(&mut task.polled, true);
            }
        }
        if !ready {
            return Err(Code::NotReady.into());
        }
        self.complete(tickets);
        self.report_fault(stream)
    }

    /// The fault that concerns the caller: its own, one on the created stream that it waits for,
    /// or one that its owner did not live to see.
    pub(super) fn fault(&mut self, stream: Option<StreamId>) -> &mut Option<Fault> {
        let me = ThreadId::current();
        let stream = stream.filter(|&stream| stream != StreamId::Legacy);
        let inherited = self.threads.iter().find(|(_, thread)| {
            thread.fault.as_ref().is_some_and(|fault| {
                Some(fault.stream) == stream || thread.has_exited() && !fault.reported
            })
        });
        if let Some((&owner, _)) = inherited
            && self.threads.get(&me).is_none_or(|own| own.fault.is_none())
        {
            self.thread().fault = self.threads.get_mut(&owner).and_then(|t| t.fault.take());
        }
        &mut self.thread().fault
    }

    fn report_fault(&mut self, stream: Option<StreamId>) -> Result {
        self.fault(stream).as_mut().map_or(Ok(()), |fault| {
            fault.reported = true;
            Err(fault.error.code.into())
        })
    }

    fn run(&mut self, task: &Task) {
        // As on a card, nothing runs after a fault.
        if self.threads[&task.owner].fault.is_some() {
            return;
        }
        let mut order = Order(task.seed);
        let outcome =
            (task.work.iter()).try_for_each(|work| self.perform(work, task, order.next()));
        if let (Err(error), Some(owner)) = (outcome, self.threads.get_mut(&task.owner)) {
            eprintln!("simulator: {}", error.message);
            owner.fault = Some(Fault {
                error,
                stream: task.stream,
                reported: false,
            });
        }
    }

    fn perform(&mut self, work: &Work, task: &Task, seed: u64) -> Result {
        let memory = &mut self.memory;
        match *work {
            Work::Kernel(ref launch, function) => {
                require!(
                    self.objects.contains_key(&function),
                    LaunchFailed,
                    "kernel {} runs after its module was unloaded",
                    launch.kernel.name
                );
                let report = launch.run(memory, &mut self.register_file, seed, task.profiling)?;
                let owner = self.threads.get_mut(&task.owner);
                if let Some(owner) = owner.filter(|o| o.resets > 0 && o.resets == task.resets) {
                    owner.reports.push(report);
                }
                Ok(())
            }
            Work::Copy { to, from, len } => (memory.copy(to, from, len)).map_err(|error| {
                error.at(format!("copy of {len} bytes from {from:#x} to {to:#x}"))
            }),
            Work::Write { to, ref bytes } => {
                (memory.write(to, bytes)).map_err(|error| error.at(format!("copy to {to:#x}")))
            }
            Work::Fill { to, len, pattern } => (memory.fill(to, len, pattern))
                .map_err(|error| error.at(format!("fill at {to:#x}"))),
        }
    }
}

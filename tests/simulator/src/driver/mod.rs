//! The driver: its state, and what every exported call goes through.
//!
//! One lock covers everything, running kernels included. What a test can observe or inject is
//! kept per thread, so that tests on other threads do not disturb it.

mod api;
mod capture;
mod card;
mod queue;
mod thread;

use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use sampler_simulator_control::Failing;

use crate::error::{Code, Result, require};
use crate::isa::Row;
use crate::machine::Launch;
use crate::memory::Memory;
use crate::ptx::{Kernel, Program};
use capture::Capture;
use queue::{Queue, StreamId, Ticket, Work};
use thread::{Thread, ThreadId};

/// Any of the driver's opaque pointers. A handle is never used twice.
type Handle = usize;

const PRIMARY_CONTEXT: Handle = 0x100;

#[derive(Default)]
struct Driver {
    initialised: bool,
    primary_retains: u64,
    primary_resets: u64,
    handles_issued: usize,
    /// What handles and allocations' addresses stand for.
    objects: HashMap<Handle, Object>,
    /// Who must release each object. What outlives its context stays here, as a leak.
    owners: HashMap<Handle, (ThreadId, Resource)>,
    /// Contexts besides the primary one. They can be current, but hold nothing.
    other_contexts: Vec<Handle>,
    /// Decoding is slow, and tests load the same text again and again.
    programs: Vec<(String, Arc<Program>)>,
    captures: HashMap<StreamId, Capture>,
    threads: HashMap<ThreadId, Thread>,
    queue: Queue,
    memory: Memory,
    register_file: Vec<Row>,
}

enum Object {
    /// The handles of the module's functions.
    Module(Vec<Handle>),
    Function(Function),
    Stream {
        blocking: bool,
    },
    Event(Recording),
    Graph(Vec<Work>),
    GraphInstance(Vec<Work>),
    /// A launch in a graph, the handle of its function, and the address of each of its arguments.
    KernelNode(Arc<Launch>, Handle, Vec<usize>),
}

/// The kinds of thing that can leak.
#[derive(Clone, Copy, PartialEq)]
enum Resource {
    Allocation,
    Module,
    Stream,
    Event,
    Graph,
}

struct Function {
    kernel: Arc<Kernel>,
    max_dynamic_shared_bytes: u64,
}

/// Where an event was last recorded.
#[derive(Clone, Copy)]
enum Recording {
    Never,
    At(Ticket, StreamId),
    Captured(StreamId),
}

/// What a call needs before it starts, and which injected failures apply to it.
#[derive(Clone, Copy, PartialEq)]
enum Call {
    /// Works before `cuInit`.
    Setup,
    /// Needs no current context.
    Query,
    /// Gives back something that lives outside a context. It never fails by injection.
    Leave,
    /// Needs the primary context to be current, like those below.
    Use,
    Allocate,
    Launch,
    /// Gives back something that lives in the context. It never fails by injection.
    Release,
}

fn driver() -> MutexGuard<'static, Driver> {
    static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(Mutex::default);
    DRIVER.lock().expect("a panic in a driver call aborts")
}

/// Runs the body of an exported call.
fn call(kind: Call, body: impl FnOnce(&mut Driver) -> Result) -> Code {
    let driver = &mut *driver();
    let Err(error) = driver.admit(kind).and_then(|()| body(driver)) else {
        return Code::Success;
    };
    if !error.message.is_empty() {
        eprintln!("simulator: {}", error.message);
        driver.thread().refusal = Some(error.message);
    }
    error.code
}

impl Driver {
    fn admit(&mut self, kind: Call) -> Result {
        if kind != Call::Setup && !self.initialised {
            return Err(Code::NotInitialized.into());
        }
        let injectable = match kind {
            Call::Leave | Call::Release => None,
            Call::Allocate => Some((Failing::Allocation, Code::OutOfMemory)),
            Call::Launch => Some((Failing::Launch, Code::LaunchOutOfResources)),
            Call::Setup | Call::Query | Call::Use => Some((Failing::AnyCall, Code::Unknown)),
        };
        if let Some((class, code)) = injectable
            && self.thread().must_fail(class)
        {
            return Err(code.into());
        }
        if matches!(kind, Call::Setup | Call::Query | Call::Leave) {
            return Ok(());
        }
        let current = self.thread().contexts.last().copied();
        require!(
            current.is_some(),
            InvalidContext,
            "no context is current on this thread"
        );
        require!(
            current == Some(PRIMARY_CONTEXT),
            InvalidContext,
            "a context other than the primary one is current"
        );
        require!(
            self.primary_retains > 0,
            ContextIsDestroyed,
            "the primary context has been released"
        );
        Ok(())
    }

    /// The state of the calling thread.
    fn thread(&mut self) -> &mut Thread {
        self.threads.entry(ThreadId::current()).or_default()
    }

    fn new_handle(&mut self) -> Handle {
        self.handles_issued += 1;
        PRIMARY_CONTEXT + 16 * self.handles_issued
    }

    fn create(&mut self, resource: Resource, object: Object) -> Handle {
        let handle = self.new_handle();
        self.objects.insert(handle, object);
        self.owners.insert(handle, (ThreadId::current(), resource));
        handle
    }

    fn destroy(&mut self, resource: Resource, handle: Handle) -> Result<Object> {
        let matches = self
            .owners
            .get(&handle)
            .is_some_and(|owner| owner.1 == resource);
        let object = matches.then(|| self.objects.remove(&handle)).flatten();
        let object = object.ok_or_else(|| bad_handle(handle))?;
        self.owners.remove(&handle);
        Ok(object)
    }
}

fn bad_handle(handle: Handle) -> crate::error::Error {
    Code::InvalidHandle.because(format!(
        "the handle {handle:#x} is destroyed or of the wrong kind"
    ))
}

/// A pointer through which a call returns a value.
#[repr(transparent)]
struct Out<'a, T>(Option<&'a mut MaybeUninit<T>>);

impl<T> Out<'_, T> {
    fn set(self, value: T) -> Result {
        let Some(place) = self.0 else {
            return Err(Code::InvalidValue.because("a null pointer for a result"));
        };
        place.write(value);
        Ok(())
    }

    /// For results that the caller may decline.
    fn offer(self, value: T) {
        if let Some(place) = self.0 {
            place.write(value);
        }
    }
}

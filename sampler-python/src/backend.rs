//! A sampler of the library, with the threads or the stream on which a call runs.

use std::str::FromStr;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{fmt, process};

use pyo3::PyErr;
use pyo3::exceptions::PyRuntimeError;
use rayon::{ThreadPool, ThreadPoolBuilder};
use sampler_host::cuda::{CudaSampler, Device, Stream};
use sampler_host::{BatchSampler, Capacity, CpuSampler};

use crate::error::{Error, Result};
use crate::rows::Rows;

/// A device, named as PyTorch names it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Cpu,
    Cuda(usize),
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cpu => write!(formatter, "cpu"),
            Self::Cuda(ordinal) => write!(formatter, "cuda:{ordinal}"),
        }
    }
}

impl FromStr for Place {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let (kind, ordinal) = name.split_once(':').unwrap_or((name, "0"));
        match (kind, ordinal.parse()) {
            ("cpu", Ok(_)) => Ok(Self::Cpu),
            ("cuda", Ok(ordinal)) => Ok(Self::Cuda(ordinal)),
            _ => Err(Error::of_value(format_args!(
                "`device` must be 'cpu', 'cuda' or 'cuda:N', not {name:?}"
            ))),
        }
    }
}

pub struct Backend {
    pub place: Place,
    pub sampler: Box<dyn BatchSampler>,
}

impl Backend {
    pub fn new(place: Place, capacity: Capacity) -> Result<Self> {
        let sampler: Box<dyn BatchSampler> = match place {
            Place::Cpu => Box::new(CpuSampler::new(capacity)?),
            Place::Cuda(ordinal) => {
                let device = Device::new(ordinal)?;
                let stream = Stream::new(&device)?;
                Box::new(CudaSampler::with_stream(capacity, &device, stream)?)
            }
        };
        Ok(Self { place, sampler })
    }

    /// Does work that reads `rows`, on the stream on which they are ready.
    pub fn run<T: Send>(
        &mut self,
        rows: &Rows,
        work: impl FnOnce(&mut dyn BatchSampler) -> Result<T> + Send,
    ) -> Result<T> {
        if ![Place::Cpu, self.place].contains(&rows.origin.place) {
            return Err(Error::of_value(format_args!(
                "`logits` lie on {}, but the sampler is on {}",
                rows.origin.place, self.place
            )));
        }
        let sampler = &mut *self.sampler;
        let Some(cuda) = sampler.as_cuda() else {
            return with_threads(|| work(sampler));
        };
        let own = cuda.stream().clone();
        cuda.set_stream(rows.stream.as_ref().unwrap_or(&own).clone())?;
        let result = work(sampler);
        // The caller may destroy its stream after the call, so the sampler must not keep it.
        let restored = sampler.as_cuda().map(|cuda| cuda.set_stream(own));
        let value = result?;
        restored.transpose()?;
        Ok(value)
    }
}

/// The process that imported the package, and so owns rayon's global pool.
static IMPORTER: OnceLock<u32> = OnceLock::new();

pub fn note_process() {
    IMPORTER.get_or_init(process::id);
}

/// A forked child has none of its parent's threads, and would wait for them for ever. It gets a
/// pool of its own.
pub fn with_threads<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    static CHILD: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let id = process::id();
    if IMPORTER.get() == Some(&id) {
        return work();
    }
    let mut child = CHILD.lock().unwrap_or_else(PoisonError::into_inner);
    let pool = match *child {
        Some((owner, pool)) if owner == id => pool,
        _ => {
            let failure = |error| -> PyErr { PyRuntimeError::new_err(format!("{error}")) };
            let pool = ThreadPoolBuilder::new().build().map_err(failure)?;
            child.insert((id, Box::leak(Box::new(pool)))).1
        }
    };
    drop(child);
    pool.install(work)
}

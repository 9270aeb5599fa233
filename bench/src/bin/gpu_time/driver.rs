//! The driver calls that timing needs beyond the sampler's own.

use std::ffi::c_void;
use std::ptr::null_mut;

use anyhow::{Result, ensure};
use libloading::Library;
use sampler_host::cuda::{DeviceSpan, DeviceValue, Stream};

type Handle = *mut c_void;

const NOT_SUPPORTED: u32 = 801;
const CAPTURE_MODE_THREAD_LOCAL: u32 = 1;

// Declared here because cust's result type cannot hold the codes of later drivers.
unsafe extern "C" {
    fn cuDeviceGet(device: *mut i32, ordinal: i32) -> u32;
    fn cuDevicePrimaryCtxRetain(context: *mut Handle, device: i32) -> u32;
    fn cuCtxSetCurrent(context: Handle) -> u32;
    fn cuEventCreate(event: *mut Handle, flags: u32) -> u32;
    fn cuEventRecord(event: Handle, stream: Handle) -> u32;
    fn cuEventSynchronize(event: Handle) -> u32;
    fn cuEventElapsedTime(milliseconds: *mut f32, start: Handle, end: Handle) -> u32;
    fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: Handle) -> u32;
    fn cuMemsetD32Async(to: u64, value: u32, count: usize, stream: Handle) -> u32;
    fn cuStreamBeginCapture_v2(stream: Handle, mode: u32) -> u32;
    fn cuStreamEndCapture(stream: Handle, graph: *mut Handle) -> u32;
    fn cuGraphInstantiateWithFlags(instance: *mut Handle, graph: Handle, flags: u64) -> u32;
    fn cuGraphLaunch(instance: Handle, stream: Handle) -> u32;
    fn cuGraphExecDestroy(instance: Handle) -> u32;
    fn cuGraphDestroy(graph: Handle) -> u32;
    fn cuLaunchKernel(
        function: Handle,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        shared_bytes: u32,
        stream: Handle,
        arguments: *mut Handle,
        extra: *mut Handle,
    ) -> u32;
}

macro_rules! call {
    ($function:ident $arguments:tt) => {{
        let code = $function $arguments;
        ensure!(code == 0, "{} failed with error {code}", stringify!($function));
    }};
}

/// Pairs of events in the first device's primary context, which live as long as the process.
pub struct Stopwatch {
    laps: Vec<[Handle; 2]>,
    /// A stand-in for a card runs the work, but refuses to time it.
    pub gives_times: bool,
}

impl Stopwatch {
    /// Also makes that context current on this thread, as all else in this module needs.
    pub fn new(laps: usize) -> Result<Self> {
        let (mut device, mut context) = (0, null_mut());
        let mut laps = vec![[null_mut(); 2]; laps];
        // SAFETY: each call writes one value through a live pointer.
        unsafe {
            call!(cuDeviceGet(&mut device, 0));
            call!(cuDevicePrimaryCtxRetain(&mut context, device));
            call!(cuCtxSetCurrent(context));
            for event in laps.as_flattened_mut() {
                call!(cuEventCreate(event, 0));
            }
        }
        let mut stopwatch = Self {
            laps,
            gives_times: true,
        };
        stopwatch.lap(0, &Stream::null(), || Ok(()))?;
        stopwatch.gives_times = stopwatch.read(0)?.is_some();
        Ok(stopwatch)
    }

    /// Puts a lap's two events around what `enqueue` puts on `stream`.
    pub fn lap(
        &self,
        lap: usize,
        stream: &Stream,
        enqueue: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let [start, end] = self.laps[lap];
        // SAFETY: the events and the stream are live, and belong to the current context.
        unsafe { call!(cuEventRecord(start, stream.as_raw())) };
        enqueue()?;
        // SAFETY: as above.
        unsafe { call!(cuEventRecord(end, stream.as_raw())) };
        Ok(())
    }

    /// Waits for a lap, and gives its microseconds if the driver does.
    pub fn read(&self, lap: usize) -> Result<Option<f64>> {
        let ([start, end], mut milliseconds) = (self.laps[lap], 0.0);
        // SAFETY: the events are live, and the last call only writes its output.
        let code = unsafe {
            call!(cuEventSynchronize(end));
            if self.gives_times {
                cuEventElapsedTime(&mut milliseconds, start, end)
            } else {
                NOT_SUPPORTED
            }
        };
        ensure!(
            [0, NOT_SUPPORTED].contains(&code),
            "cuEventElapsedTime failed with error {code}"
        );
        Ok((code == 0).then(|| f64::from(milliseconds) * 1e3))
    }
}

/// Any work on one stream, captured.
pub struct Graph {
    graph: Handle,
    instance: Handle,
}

/// A `CUDA_KERNEL_NODE_PARAMS`, as in CUDA 11.
#[repr(C)]
struct KernelNode {
    function: Handle,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    arguments: *mut Handle,
    extra: *mut Handle,
}

impl Graph {
    /// Captures what `enqueue` puts on `stream`.
    pub fn capture(stream: &Stream, enqueue: impl FnOnce() -> Result<()>) -> Result<Self> {
        let (mut graph, mut instance) = (null_mut(), null_mut());
        // SAFETY: the stream is live.
        unsafe {
            call!(cuStreamBeginCapture_v2(
                stream.as_raw(),
                CAPTURE_MODE_THREAD_LOCAL
            ))
        };
        let enqueued = enqueue();
        // SAFETY: as above, and each call only writes its output.
        unsafe {
            let ended = cuStreamEndCapture(stream.as_raw(), &mut graph);
            enqueued?;
            ensure!(ended == 0, "cuStreamEndCapture failed with error {ended}");
            call!(cuGraphInstantiateWithFlags(&mut instance, graph, 0));
        }
        Ok(Self { graph, instance })
    }

    /// # Safety
    ///
    /// The memory that the captured work uses must still be allocated.
    pub unsafe fn launch(&self, stream: &Stream) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(cuGraphLaunch(self.instance, stream.as_raw())) };
        Ok(())
    }

    /// A graph of this one's first kernel, `times` over. `None` if nothing follows that kernel, or if
    /// the driver is a stand-in that cannot look into a graph.
    pub fn first_kernel(&self, stream: &Stream, times: usize) -> Result<Option<Self>> {
        type List = unsafe extern "C" fn(Handle, *mut Handle, &mut usize) -> u32;
        type Describe = unsafe extern "C" fn(Handle, *mut KernelNode) -> u32;
        // SAFETY: the program links to this library, and these are the functions' signatures. Each
        // output has the room that its call is told of, and the last call fills in the node.
        let node = unsafe {
            let driver = Library::new("libcuda.so.1")?;
            let (Ok(list_nodes), Ok(list_roots), Ok(describe_kernel)) = (
                driver.get::<List>(b"cuGraphGetNodes"),
                driver.get::<List>(b"cuGraphGetRootNodes"),
                driver.get::<Describe>(b"cuGraphKernelNodeGetParams"),
            ) else {
                return Ok(None);
            };
            let (mut nodes, mut root, mut node) = (0, null_mut(), std::mem::MaybeUninit::uninit());
            call!(list_nodes(self.graph, null_mut(), &mut nodes));
            if nodes < 2 {
                return Ok(None);
            }
            call!(list_roots(self.graph, &mut root, &mut 1));
            call!(describe_kernel(root, node.as_mut_ptr()));
            node.assume_init()
        };
        let ([x, y, z], [width, height, depth]) = (node.grid, node.block);
        let launch = |_| {
            // SAFETY: this launch is captured and not run. Its arguments live as long as `self`.
            unsafe {
                call!(cuLaunchKernel(
                    node.function,
                    x,
                    y,
                    z,
                    width,
                    height,
                    depth,
                    node.shared_bytes,
                    stream.as_raw(),
                    node.arguments,
                    node.extra
                ));
            }
            Ok(())
        };
        Self::capture(stream, || (0..times).try_for_each(launch)).map(Some)
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: both are ours. The driver lets a running instance finish.
        unsafe {
            cuGraphExecDestroy(self.instance);
            cuGraphDestroy(self.graph);
        }
    }
}

/// Enqueues a copy of all of `from` to the start of `to`.
pub fn copy<T: DeviceValue>(to: DeviceSpan<T>, from: DeviceSpan<T>, stream: &Stream) -> Result<()> {
    let (to, bytes) = (to.slice(0, from.len())?, from.len() * size_of::<T>());
    // SAFETY: both spans have that many bytes, and a buffer waits for the device before it goes.
    unsafe {
        call!(cuMemcpyDtoDAsync_v2(
            to.address(),
            from.address(),
            bytes,
            stream.as_raw()
        ))
    };
    Ok(())
}

/// Enqueues setting every word of `span` to `value`.
pub fn fill(span: DeviceSpan<u32>, value: u32, stream: &Stream) -> Result<()> {
    // SAFETY: that is the span's own range, and a buffer waits for the device before it goes.
    unsafe {
        call!(cuMemsetD32Async(
            span.address(),
            value,
            span.len(),
            stream.as_raw()
        ))
    };
    Ok(())
}

//! A context with one module, and short ways to launch its kernels.

use std::ffi::c_void;
use std::ptr::{self, null_mut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cust::memory::{DeviceBuffer, DeviceCopy};
use cust::prelude::{Context, CudaFlags, Device, Module};
use cust::sys::{CUresult, CUstream};

pub const FAULTS: &str = include_str!("../ptx/faults.ptx");
pub const RUST: &str = include_str!("../ptx/rust.ptx");
pub const SEMANTICS: &str = include_str!("../ptx/semantics.ptx");

#[derive(Clone, Copy)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: CUstream,
}

/// A line of blocks on the null stream.
pub fn shape(blocks: u32, threads: u32) -> Shape {
    Shape {
        grid: [blocks, 1, 1],
        block: [threads, 1, 1],
        shared_bytes: 0,
        stream: null_mut(),
    }
}

pub struct Rig {
    pub module: Module,
    _context: Context,
    _turn: Option<MutexGuard<'static, ()>>,
}

impl Rig {
    /// Tests take turns, because one test's wait for the device runs another's pending work.
    pub fn new(ptx: &str) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        Self::with(
            ptx,
            Some(TURN.lock().unwrap_or_else(PoisonError::into_inner)),
        )
    }

    /// For a thread of the test whose turn it is.
    pub fn alongside(ptx: &str) -> Self {
        Self::with(ptx, None)
    }

    fn with(ptx: &str, turn: Option<MutexGuard<'static, ()>>) -> Self {
        cust::init(CudaFlags::empty()).unwrap();
        Self {
            _context: Context::new(Device::get_device(0).unwrap()).unwrap(),
            module: Module::from_ptx(ptx, &[]).unwrap(),
            _turn: turn,
        }
    }

    /// Enqueues a kernel. A parameter narrower than its argument takes the low bytes.
    pub fn launch<A>(&self, kernel: &str, shape: Shape, arguments: &[A]) -> CUresult {
        let function = self.module.get_function(kernel).unwrap();
        let pointer = |argument: &A| ptr::from_ref(argument).cast_mut().cast();
        let mut pointers: Vec<*mut c_void> = arguments.iter().map(pointer).collect();
        let Shape {
            grid,
            block,
            shared_bytes,
            stream,
        } = shape;
        cu!(cuLaunchKernel(
            function.to_raw(),
            grid[0],
            grid[1],
            grid[2],
            block[0],
            block[1],
            block[2],
            shared_bytes,
            stream,
            pointers.as_mut_ptr(),
            null_mut(),
        ))
    }

    /// Runs a kernel whose first parameter is `len` zeroed results, and returns those.
    pub fn run(&self, kernel: &str, shape: Shape, len: usize, rest: &[u64]) -> Vec<u64> {
        let out = DeviceBuffer::from_slice(&vec![0; len]).unwrap();
        let arguments = [&[address(&out)], rest].concat();
        assert_eq!(
            self.launch(kernel, shape, &arguments),
            CUresult::CUDA_SUCCESS
        );
        out.as_host_vec()
            .unwrap_or_else(|_| panic!("{kernel} failed"))
    }
}

pub fn address<T: DeviceCopy>(buffer: &DeviceBuffer<T>) -> u64 {
    buffer.as_device_ptr().as_raw()
}

/// Asserts that the simulator has a complaint, and that it says `expected`.
#[track_caller]
pub fn assert_fault(simulator: &sampler_simulator_control::Simulator, expected: &str) {
    let fault = simulator.take_fault().unwrap_or_default();
    assert!(
        fault.contains(expected),
        "expected `{expected}`, got `{fault}`"
    );
}

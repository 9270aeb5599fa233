//! Looking into a graph. One stream's capture is a chain, so its first node is its only root.

use std::sync::Arc;

use crate::driver::queue::Work;
use crate::driver::{Call, Driver, Handle, Object, Out, bad_handle, call};
use crate::error::{Code, Result, require};

/// A `CUDA_KERNEL_NODE_PARAMS`, as in CUDA 11.
#[repr(C)]
struct KernelParams {
    function: Handle,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    arguments: *const usize,
    extra: usize,
}

impl Driver {
    fn nodes(&self, graph: Handle) -> Result<&[Work]> {
        match self.objects.get(&graph) {
            Some(Object::Graph(work)) => Ok(work),
            _ => Err(bad_handle(graph)),
        }
    }
}

/// Only counts them.
#[unsafe(no_mangle)]
extern "C" fn cuGraphGetNodes(graph: Handle, nodes: usize, count: Out<usize>) -> Code {
    call(Call::Query, |driver| {
        require!(nodes == 0, NotSupported, "nodes can only be counted");
        count.set(driver.nodes(graph)?.len())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphGetRootNodes(graph: Handle, root: Out<Handle>, room: &mut usize) -> Code {
    call(Call::Query, |driver| {
        require!(*room == 1, NotSupported, "room for one root is expected");
        let Some(Work::Kernel(launch, function)) = driver.nodes(graph)?.first() else {
            return Err(Code::NotSupported.because("the graph does not start with a kernel"));
        };
        let places = launch.kernel.parameters.iter();
        let arguments = places.map(|place| launch.parameters[place.start..].as_ptr() as usize);
        let node = Object::KernelNode(Arc::clone(launch), *function, arguments.collect());
        let handle = driver.new_handle();
        driver.objects.insert(handle, node);
        root.set(handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphKernelNodeGetParams(node: Handle, params: Out<KernelParams>) -> Code {
    call(Call::Query, |driver| match driver.objects.get(&node) {
        Some(Object::KernelNode(launch, function, arguments)) => params.set(KernelParams {
            function: *function,
            grid: launch.grid,
            block: launch.block,
            shared_bytes: launch.dynamic_shared_bytes,
            arguments: arguments.as_ptr(),
            extra: 0,
        }),
        _ => Err(bad_handle(node)),
    })
}

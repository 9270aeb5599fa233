//! What the simulator refuses at once: unknown PTX, launches past a card's limits, bad calls.

use std::ptr::null_mut;

use cust::memory::DeviceBuffer;
use cust::prelude::Module;
use cust::sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
use cust::sys::CUresult::*;

use crate::rig::{Rig, SEMANTICS, Shape, address, assert_fault, shape};

fn module(body: &str) -> String {
    format!(
        ".version 7.0\n.target sm_75\n.address_size 64\n\
         .visible .entry k() {{ .reg .b32 %r<2>; .reg .b64 %rd;\n{body}\n}}"
    )
}

#[test]
fn unknown_ptx_does_not_load() {
    let simulator = simulator!();
    let _rig = Rig::new(&module("add.rn.f32 %r0, %r1, %r1;"));
    for (body, expected) in [
        ("frobnicate.b32 %r0;", "line 5: `frobnicate.b32`"),
        ("add.rn.ftz.f32 %r0, %r1, %r1;", "does not support"),
        ("add.f32 %r0, %r1, %r1;", "does not support"),
        ("ex2.approx.f32 %r0, %r1;", "does not support"),
        ("ld.global.lu.b32 %r0, [%rd];", "does not support `lu`"),
        (
            "atom.cta.global.add.u32 %r0, [%rd], 1;",
            "does not support `cta`",
        ),
        ("mov.u32 %r0, %clock;", "does not support `%clock`"),
        ("add.s32 %r0, %r1;", "wrong number of operands"),
        ("add.s32 %r0, %r1, %r2;", "`%r2` is not declared"),
        ("bra nowhere;", "no label"),
        (".local .b8 depot[8];", "local memory"),
        ("{", "ends too early"),
    ] {
        assert!(Module::from_ptx(module(body), &[]).is_err(), "{body}");
        assert_fault(simulator, expected);
    }
}

#[test]
fn broken_control_flow_is_a_fault() {
    let simulator = simulator!();
    let split = ".reg .pred p; mov.u32 %r0, %tid.x; setp.eq.u32 p, %r0, 0;";
    for (body, expected) in [
        ("@p bra.uni end;", "lanes diverge at a `bra.uni`"),
        (
            "table: .branchtargets end; brx.idx %r0, table;",
            "past its table",
        ),
        ("again: bra again;", "loop for ever"),
    ] {
        let rig = Rig::new(&module(&format!("{split} {body} end: ret;")));
        rig.launch("k", shape(1, 2), &[0u64; 0]);
        assert_ne!(cu!(cuCtxSynchronize()), CUDA_SUCCESS);
        assert_fault(simulator, expected);
    }
}

#[test]
fn launches_past_the_limits_are_refused() {
    let simulator = simulator!();
    let rig = Rig::new(&module("ret;"));
    let launch = |grid, block, shared_bytes| {
        rig.launch(
            "k",
            Shape {
                grid,
                block,
                shared_bytes,
                stream: null_mut(),
            },
            &[0u64; 0],
        )
    };
    assert_eq!(launch([1, 65_535, 1], [1, 1, 64], 48 << 10), CUDA_SUCCESS);
    for (grid, block, shared_bytes) in [
        ([0, 1, 1], [1; 3], 0),
        ([1, 65_536, 1], [1; 3], 0),
        ([1; 3], [1025, 1, 1], 0),
        ([1; 3], [64, 32, 1], 0),
        ([1; 3], [1, 1, 65], 0),
        ([1; 3], [1; 3], (48 << 10) + 1),
    ] {
        assert_eq!(launch(grid, block, shared_bytes), CUDA_ERROR_INVALID_VALUE);
        assert_fault(simulator, "past the limits");
    }

    let function = rig.module.get_function("k").unwrap().to_raw();
    let more = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    assert_eq!(
        cu!(cuFuncSetAttribute(function, more, (64 << 10) + 1)),
        CUDA_ERROR_INVALID_VALUE
    );
    ok!(cuFuncSetAttribute(function, more, 64 << 10));
    assert_eq!(launch([1; 3], [1024, 1, 1], 64 << 10), CUDA_SUCCESS);
}

#[test]
fn freed_memory_and_destroyed_handles_are_refused() {
    let simulator = simulator!();
    let rig = Rig::new(SEMANTICS);
    let freed = address(&DeviceBuffer::from_slice(&[0u64]).unwrap());
    assert_eq!(cu!(cuMemFree_v2(freed)), CUDA_ERROR_INVALID_VALUE);
    rig.launch("clz", shape(1, 1), &[freed, 0, 0, 0]);
    assert_eq!(cu!(cuCtxSynchronize()), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_fault(simulator, "use after free");

    let mut stream = null_mut();
    ok!(cuStreamCreate(&mut stream, 0));
    ok!(cuStreamDestroy_v2(stream));
    assert_eq!(cu!(cuStreamSynchronize(stream)), CUDA_ERROR_INVALID_HANDLE);
}

#[test]
fn calls_need_the_primary_context() {
    let _simulator = simulator!();
    let _rig = Rig::new(SEMANTICS);
    let (mut primary, mut other) = (null_mut(), null_mut());
    ok!(cuCtxPopCurrent_v2(&mut primary));
    assert_eq!(cu!(cuCtxSynchronize()), CUDA_ERROR_INVALID_CONTEXT);
    ok!(cuCtxCreate_v2(&mut other, 0, 0));
    assert_eq!(cu!(cuCtxSynchronize()), CUDA_ERROR_INVALID_CONTEXT);
    ok!(cuCtxDestroy_v2(other));
    ok!(cuCtxPushCurrent_v2(primary));
    ok!(cuCtxSynchronize());
}

#[test]
fn copies_stay_in_bounds_and_give_the_host_nothing_uninitialised() {
    let simulator = simulator!();
    let _rig = Rig::new(SEMANTICS);
    let (mut memory, mut host) = (0, [0u8; 9]);
    let host = host.as_mut_ptr().cast();
    ok!(cuMemAlloc_v2(&mut memory, 8));
    assert_eq!(
        cu!(cuMemcpyHtoD_v2(memory, host, 9)),
        CUDA_ERROR_INVALID_VALUE
    );
    assert_eq!(
        cu!(cuMemsetD2D8_v2(memory, 4, 0, 1, 3)),
        CUDA_ERROR_INVALID_VALUE
    );
    assert_fault(simulator, "out of bounds");
    ok!(cuMemsetD8_v2(memory, 0, 7));
    assert_ne!(cu!(cuMemcpyDtoH_v2(host, memory, 8)), CUDA_SUCCESS);
    assert_fault(simulator, "byte 7");
    ok!(cuMemFree_v2(memory));
}

#[test]
fn no_times_are_given() {
    let _simulator = simulator!();
    let _rig = Rig::new(SEMANTICS);
    let result = cu!(cuEventElapsedTime(&mut 0.0, null_mut(), null_mut()));
    assert_eq!(result, CUDA_ERROR_NOT_SUPPORTED);
}

//! The instructions that need compute capability 8.0, against the results that the manual gives.

use cust::device::DeviceAttribute;
use cust::prelude::{CudaFlags, Device};

use crate::rig::{Rig, shape};

/// Gives nothing on an older device, and says that the test is skipped.
fn rig() -> Option<Rig> {
    cust::init(CudaFlags::empty()).unwrap();
    let major = Device::get_device(0)
        .unwrap()
        .get_attribute(DeviceAttribute::ComputeCapabilityMajor);
    if major.unwrap() < 8 {
        sampler_simulator_control::say_skipped();
        return None;
    }
    Some(Rig::new(include_str!("../ptx/semantics-sm80.ptx")))
}

#[test]
fn reductions_cover_their_members_and_wrap() {
    let Some(rig) = rig() else { return };
    for (first, step, width) in [
        (5i32, 1, 32),
        (-40, 1, 32),
        (3, -7, 8),
        (i32::MAX, 1 << 27, 16),
    ] {
        let values = |thread: i32| {
            let members = thread / width * width..(thread / width + 1) * width;
            members.map(|member| first.wrapping_add(member.wrapping_mul(step)))
        };
        let operands = [first, step, width].map(|value| u64::from(value as u32));
        for (kernel, join) in [
            ("reduce_add", i32::wrapping_add as fn(_, _) -> _),
            ("reduce_max", i32::max),
        ] {
            let expected =
                (0..64).map(|thread| u64::from(values(thread).reduce(join).unwrap() as u32));
            assert_eq!(
                rig.run(kernel, shape(1, 64), 64, &operands),
                Vec::from_iter(expected),
                "{kernel}{operands:?}"
            );
        }
    }
}

#[test]
fn a_maximum_can_keep_a_nan_in_either_half() {
    let Some(rig) = rig() else { return };
    let cases = [
        // 1 and -2, the two zeros, a subnormal, and infinity with NaN.
        ("f32", [0x3f80_0000, 0xc000_0000], 0x3f80_0000),
        ("f32", [0x8000_0000, 0], 0),
        ("f32", [1, 0], 1),
        ("f32", [0x7f80_0000, 0xffc0_0001], 0x7fff_ffff),
        // Each half has a winner of its own.
        ("f16x2", [0x3c00_c000, 0xc000_bc00], 0x3c00_bc00),
        ("f16x2", [0x7c01_0001, 0x7c00_8000], 0x7fff_0001),
        ("bf16x2", [0x3f80_c000, 0xc000_bf80], 0x3f80_bf80),
        ("bf16x2", [0x0001_7f80, 0x8000_ff81], 0x0001_7fff),
        // This is NaN as an f16, and a large number as a bf16.
        ("bf16x2", [0x7c01, 0x3f80], 0x7c01),
    ];
    for (ty, [a, b], expected) in cases {
        for operands in [[a, b], [b, a]] {
            let result = rig.run(&format!("max_or_nan_{ty}"), shape(1, 1), 1, &operands);
            assert_eq!(result, [expected], "{ty} {operands:x?}");
        }
    }
}

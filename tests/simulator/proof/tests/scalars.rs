//! Conversions and arithmetic, against the results that CUDA's manuals give.

use crate::rig::{Rig, SEMANTICS, shape};

/// The bits of an operand or a result, zero-extended.
trait Bits {
    fn bits(self) -> u64;
}

macro_rules! bits {
    ($($ty:ty: |$value:ident| $bits:expr;)+) => {$(
        impl Bits for $ty {
            fn bits(self) -> u64 {
                let $value = self;
                $bits
            }
        }
    )+};
}
bits! {
    i32: |value| (value as u32).into();
    u32: |value| value.into();
    i64: |value| value as u64;
    u64: |value| value;
    f32: |value| value.to_bits().into();
    f64: |value| value.to_bits();
}

/// Checks lines of the form `kernel(operands) == result;`.
macro_rules! check {
    ($($kernel:ident($($operand:expr),+) == $expected:expr;)+) => {
        let rig = Rig::new(SEMANTICS);
        $(
            let operands = [$($operand.bits(),)+ 0, 0];
            let result = rig.run(stringify!($kernel), shape(1, 1), 1, &operands[..3])[0];
            let call = stringify!($kernel($($operand),+));
            assert_eq!(result, $expected.bits(), "{call} gave {result:#x}");
        )+
    };
}

#[test]
fn conversions_round_and_clamp() {
    check! {
        float2int_rn(2.5f32) == 2;
        float2int_rn(-3.5f32) == -4;
        float2int_rz(-1.9f32) == -1;
        float2int_rz(3e9f32) == i32::MAX;
        float2int_rz(f32::NAN) == 0;
        float2int_rd(-0.1f32) == -1;
        float2uint_ru(0.1f32) == 1;
        float2uint_ru(-7f32) == 0;
        float2ull_rz(1e20f32) == u64::MAX;
        float2ull_rz(f32::NAN) == 1u64 << 63;
        double2int_rz(f64::NAN) == i32::MIN;
        uint2float_rn(16_777_217) == 16_777_216f32;
        uint2float_rn(16_777_219) == 16_777_220f32;
        // Going through f64 would round twice, and give 2^60.
        ull2float_rn((1u64 << 60) + (1 << 36) + 1) == 0x5d80_0001;
        double2float_rn(1e39) == f32::INFINITY;
        double2float_rn(1e-45) == 1;
        float2double(1) == 2f64.powi(-149);
        saturate(1.5f32) == 1f32;
        saturate(f32::NAN) == 0f32;
        f32_rint(-0.5f32) == -0f32;
        f32_trunc(-1.5f32) == -1f32;
        f32_floor(-1.5f32) == -2f32;
        f32_ceil(1.25f32) == 2f32;
        f64_rint(2.5) == 2.0;
        f64_trunc(1.75) == 1.0;
        f64_floor(-0.25) == -1.0;
        f64_ceil(-0.25) == -0.0;
        sat_u8_s32(-1) == 0;
        sat_u8_s32(300) == 255;
        sat_s32_u32(u32::MAX) == i32::MAX;
    }
}

#[test]
fn halves_round_to_even() {
    check! {
        float2half_rn(2049f32) == 0x6800;
        float2half_rn(2051f32) == 0x6802;
        float2half_rn(65519f32) == 0x7bff;
        float2half_rn(-65520f32) == 0xfc00;
        float2half_rn(2f32.powi(-25)) == 0;
        float2half_rn(3e-8f32) == 1;
        float2half_rn(f32::NAN) == 0x7fff;
        double2half(2_049.000_000_1) == 0x6801;
        half2float(0x3555) == 1365f32 / 4096.0;
        // (2, 1) * (3, 0.5) + (1, 1)
        half2_fma(0x4000_3c00, 0x4200_3800, 0x3c00_3c00) == 0x4700_3e00;
    }
}

#[test]
fn every_half_widens_exactly_and_narrows_back() {
    let results = Rig::new(SEMANTICS).run("every_half", shape(256, 256), 1 << 16, &[]);
    for (half, result) in (0..).zip(results) {
        let (wide, back) = (f32::from_bits((result >> 32) as u32), result as i32);
        let (exponent, fraction) = (half >> 10 & 31, f64::from(half & 1023) / 1024.0);
        let magnitude = match exponent {
            0 => fraction * 2f64.powi(-14),
            31 if fraction > 0.0 => {
                assert!(wide.is_nan() && back == 0x7fff, "{half:#x}");
                continue;
            }
            31 => f64::INFINITY,
            _ => (1.0 + fraction) * 2f64.powi(exponent - 15),
        };
        let expected = if half < 0x8000 { magnitude } else { -magnitude };
        assert_eq!((f64::from(wide).bits(), back), (expected.bits(), half));
    }
}

/// The integer types in the order of `semantics.cu`: their bits, and whether they are signed.
fn integer_types() -> impl Iterator<Item = (u32, bool)> {
    [false, true]
        .into_iter()
        .flat_map(|signed| [8, 16, 32, 64].map(|bits| (bits, signed)))
}

/// What the low bits of `value` mean in a type.
fn wrap(value: i128, (bits, signed): (u32, bool)) -> i128 {
    let low = value.rem_euclid(1 << bits);
    low - (i128::from(signed && low >> (bits - 1) == 1) << bits)
}

#[test]
fn integers_extend_by_their_own_sign_and_wrap() {
    let rig = Rig::new(SEMANTICS);
    for input in [
        0,
        0x7f,
        0x80,
        0x1234_5678_9abc_def1,
        0x8000_0000_7fff_8001,
        u64::MAX,
    ] {
        let mut expected = Vec::new();
        for from in integer_types() {
            let value = wrap(input.into(), from);
            expected.extend(integer_types().map(|to| wrap(value, to) as u64));
            expected.extend([(value as f32).bits(), (value as f64).bits()]);
        }
        assert_eq!(
            rig.run("from_integers", shape(1, 1), 80, &[input]),
            expected,
            "{input:#x}"
        );
    }
}

#[test]
fn floats_round_each_way_and_clamp_to_each_integer_type() {
    let rig = Rig::new(SEMANTICS);
    // The input, and its whole number: nearest, towards zero, down and up.
    let cases: [(f32, [i128; 4]); 6] = [
        (2.5, [2, 2, 2, 3]),
        (-1.5, [-2, -1, -2, -1]),
        (255.75, [256, 255, 255, 256]),
        (-40_000.25, [-40_000, -40_000, -40_001, -40_000]),
        (2f32.powi(63), [1 << 63; 4]),
        (f32::NEG_INFINITY, [i128::MIN; 4]),
    ];
    for (input, wholes) in cases {
        let clamped = |whole: i128| {
            integer_types().map(move |(bits, signed)| {
                let least = -(i128::from(signed) << (bits - 1));
                whole.clamp(least, least + (1 << bits) - 1) as u64
            })
        };
        let expected: Vec<u64> = wholes.into_iter().flat_map(clamped).collect();
        for (kernel, bits) in [
            ("from_f32", input.bits()),
            ("from_f64", f64::from(input).bits()),
        ] {
            assert_eq!(
                rig.run(kernel, shape(1, 1), 32, &[bits]),
                expected,
                "{kernel}({input})"
            );
        }
    }
}

#[test]
fn float_arithmetic_is_ieee() {
    let (above, below) = (1.0 + f32::EPSILON, 1.0 - f32::EPSILON);
    check! {
        f32_fma(above, below, -1f32) == -f32::EPSILON.powi(2);
        f32_mul_add(above, below, -1f32) == 0f32;
        f64_fma(1.0 + f64::EPSILON, 1.0 - f64::EPSILON, -1.0) == -f64::EPSILON.powi(2);
        f32_div(1f32, 3f32) == 0x3eaa_aaab;
        f32_div(f32::MIN_POSITIVE, 4f32) == 0x0020_0000;
        f32_div(0f32, 0f32) == 0x7fff_ffff;
        f32_min(f32::NAN, 2f32) == 2f32;
        f32_max(2f32, f32::NAN) == 2f32;
        f32_min(0f32, -0f32) == -0f32;
        f32_max(-0f32, 0f32) == 0f32;
        f32_copysign(3f32, -0f32) == -3f32;
        f32_not_less(f32::NAN, 1f32) == 1;
        f32_not_less(0f32, 1f32) == 0;
    }
}

#[test]
fn integer_and_bit_instructions() {
    check! {
        mulhi(-2, 3) == -1;
        umulhi(-2, 3) == 2;
        umul64hi(u64::MAX, u64::MAX) == u64::MAX - 1;
        mul_wide(i32::MIN, 4) == -(1i64 << 33);
        s32_div(-7, 2) == -3;
        s32_rem(-7, 2) == -1;
        s32_shr(-8, 1) == -4;
        shl(1, 32) == 0;
        funnel_l(0x1234_5678, 0x0abc_def0, 36) == 0xabcd_ef01u32;
        funnel_lc(0x1234_5678, 0x0abc_def0, 36) == 0x1234_5678;
        funnel_r(0x1234_5678, 0x0abc_def7, 36) == 0x7123_4567;
        funnel_rc(0x1234_5678, 0x0abc_def0, 36) == 0x0abc_def0;
        byte_perm(0x3322_1100, 0x7766_5544, 0x0527) == 0x0055_2277;
        prmt(0x0000_807f, 0, 0x1089) == 0x807f_00ffu32;
        popcll(0xf000_0000_0000_0001u64) == 5;
        clz(0) == 32;
        clz(0x100) == 23;
        ffs_(0) == 0;
        ffs_(0x50) == 5;
        brev(6) == 0x6000_0000;
        bfe_u32(0xabcd, 4, 8) == 0xbc;
        bfe_u32(-1, 28, 8) == 0xf;
        bfind(0x0180_0001) == 24;
        bfind(0) == -1;
        bfe_s32(0xabcd, 4, 8) == -0x44;
        bfe_s32(i32::MIN, 28, 8) == -8;
        bfe_s32(-1, 4, 0) == 0;
        bfi_into_ones(0x112, 8, 8) == 0xffff_12ffu32;
        swap_halves(0x1234_5678) == 0x5678_1234;
        guarded_move(0) == 7;
        guarded_move(1) == 9;
        setp_and(-1, 0, 1) == 1;
        setp_and(0, 0, 1) == 2;
        setp_and(-1, 0, 0) == 0;
        setp_or_not(1, 0, 0) == 1;
        setp_or_not(1, 0, 1) == 0;
        carry_chain(-1, 1, -1) == 11;
        carry_chain(-1, 0, -1) == 10;
        borrow_chain(0, 1, 0) == 9;
        borrow_chain(0, 1, 1) == 10;
    }
}

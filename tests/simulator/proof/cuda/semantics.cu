// CUDA's intrinsics, for the tests to compare with their documented results.

#include <cuda_fp16.h>

typedef int s32;
typedef unsigned u32;
typedef long long s64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#define KERNEL extern "C" __global__ void
#define T threadIdx.x
#define ALL 0xffffffffu

// The bits of a value, zero-extended.
template <class V> __device__ u64 bits(V value) {
    u64 all = 0;
    memcpy(&all, &value, sizeof value);
    return all;
}

// One expression of up to three operands of type `A`.
#define SCALAR(name, A, expression) \
    KERNEL name(u64 *out, A a, A b, A c) { *out = bits(expression); }

SCALAR(float2int_rn, f32, __float2int_rn(a))
SCALAR(float2int_rz, f32, __float2int_rz(a))
SCALAR(float2int_rd, f32, __float2int_rd(a))
SCALAR(float2uint_ru, f32, __float2uint_ru(a))
SCALAR(float2ull_rz, f32, __float2ull_rz(a))
SCALAR(double2int_rz, f64, __double2int_rz(a))
SCALAR(uint2float_rn, u32, __uint2float_rn(a))
SCALAR(ull2float_rn, u64, __ull2float_rn(a))
SCALAR(double2float_rn, f64, __double2float_rn(a))
SCALAR(float2double, f32, (f64)a)
SCALAR(float2half_rn, f32, __half_as_ushort(__float2half_rn(a)))
SCALAR(double2half, f64, __half_as_ushort(__double2half(a)))
SCALAR(half2float, u32, __half2float(__ushort_as_half(a)))
SCALAR(saturate, f32, __saturatef(a))
SCALAR(f32_rint, f32, rintf(a))
SCALAR(f32_trunc, f32, truncf(a))
SCALAR(f32_floor, f32, floorf(a))
SCALAR(f32_ceil, f32, ceilf(a))
SCALAR(f64_rint, f64, rint(a))
SCALAR(f64_trunc, f64, trunc(a))
SCALAR(f64_floor, f64, floor(a))
SCALAR(f64_ceil, f64, ceil(a))

SCALAR(f32_fma, f32, __fmaf_rn(a, b, c))
SCALAR(f32_mul_add, f32, __fadd_rn(__fmul_rn(a, b), c))
SCALAR(f32_div, f32, __fdiv_rn(a, b))
SCALAR(f32_min, f32, fminf(a, b))
SCALAR(f32_max, f32, fmaxf(a, b))
SCALAR(f32_copysign, f32, copysignf(a, b))
SCALAR(f32_not_less, f32, (u32) !(a < b))
SCALAR(f64_fma, f64, __fma_rn(a, b, c))
SCALAR(half2_fma, u32, __hfma2(*(__half2 *)&a, *(__half2 *)&b, *(__half2 *)&c).operator __half2_raw())

SCALAR(mulhi, s32, __mulhi(a, b))
SCALAR(umulhi, u32, __umulhi(a, b))
SCALAR(umul64hi, u64, __umul64hi(a, b))
SCALAR(mul_wide, s32, (s64)a * b)
SCALAR(s32_div, s32, a / b)
SCALAR(s32_rem, s32, a % b)
SCALAR(s32_shr, s32, a >> b)
SCALAR(funnel_l, u32, __funnelshift_l(a, b, c))
SCALAR(funnel_lc, u32, __funnelshift_lc(a, b, c))
SCALAR(funnel_r, u32, __funnelshift_r(a, b, c))
SCALAR(funnel_rc, u32, __funnelshift_rc(a, b, c))
SCALAR(byte_perm, u32, __byte_perm(a, b, c))
SCALAR(popcll, u64, __popcll(a))
SCALAR(clz, u32, __clz(a))
SCALAR(ffs_, u32, __ffs(a))
SCALAR(brev, u32, __brev(a))

// Instructions that have no intrinsic.
#define ASM(name, instruction) \
    KERNEL name(u64 *out, u32 a, u32 b, u32 c) { \
        u32 result; \
        asm(instruction : "=r"(result) : "r"(a), "r"(b), "r"(c)); \
        *out = result; \
    }
ASM(bfe_u32, "bfe.u32 %0, %1, %2, %3;")
ASM(bfind, "bfind.u32 %0, %1;")
ASM(bfe_s32, "bfe.s32 %0, %1, %2, %3;")
ASM(bfi_into_ones, "bfi.b32 %0, %1, -1, %2, %3;")
ASM(prmt, "prmt.b32 %0, %1, %2, %3;")
ASM(shl, "shl.b32 %0, %1, %2;")
ASM(sat_u8_s32, "cvt.sat.u8.s32 %0, %1;")
ASM(sat_s32_u32, "cvt.sat.s32.u32 %0, %1;")
ASM(swap_halves, "{ .reg .b16 lo, hi; mov.b32 {lo, hi}, %1; mov.b32 %0, {hi, lo}; }")
ASM(guarded_move, "{ .reg .pred p; setp.eq.u32 p, %1, 0; mov.b32 %0, 7; @!p mov.b32 %0, 9; }")
ASM(setp_and, "{ .reg .pred c, p, q; setp.ne.u32 c, %3, 0; setp.lt.and.s32 p|q, %1, %2, c;"
              " selp.u32 %0, 1, 0, p; @q add.u32 %0, %0, 2; }")
ASM(setp_or_not, "{ .reg .pred c, p; setp.ne.u32 c, %3, 0; setp.lt.or.u32 p, %1, %2, !c;"
                 " selp.u32 %0, 1, 0, p; }")
ASM(carry_chain, "{ .reg .u32 t; add.cc.u32 t, %1, %2; addc.cc.u32 t, %3, 0; addc.u32 %0, 10, 0; }")
ASM(borrow_chain, "{ .reg .u32 t; sub.cc.u32 t, %1, %2; subc.cc.u32 t, %3, 0; subc.u32 %0, 10, 0; }")

// Every conversion that involves an integer. Results are stored in the order of these lists.
#define EACH_INTEGER(F, ...) \
    F(u8, __VA_ARGS__) F(u16, __VA_ARGS__) F(u32, __VA_ARGS__) F(u64, __VA_ARGS__) \
    F(s8, __VA_ARGS__) F(s16, __VA_ARGS__) F(s32, __VA_ARGS__) F(s64, __VA_ARGS__)
#define CVT(opcode, R, r, input) \
    { R result; asm volatile("cvt." opcode " %0, %1;" : "=" r(result) : input); *out++ = bits(result); }
#define TO_INTEGER(to, rounding, from, input) CVT(rounding #to "." #from, u64, "l", input)
#define FROM_INTEGER(from) \
    EACH_INTEGER(TO_INTEGER, "", from, "l"(a)) \
    CVT("rn.f32." #from, f32, "f", "l"(a)) CVT("rn.f64." #from, f64, "d", "l"(a))
#define FROM_FLOAT(from, input) \
    EACH_INTEGER(TO_INTEGER, "rni.", from, input) EACH_INTEGER(TO_INTEGER, "rzi.", from, input) \
    EACH_INTEGER(TO_INTEGER, "rmi.", from, input) EACH_INTEGER(TO_INTEGER, "rpi.", from, input)

KERNEL from_integers(u64 *out, u64 a) {
    FROM_INTEGER(u8) FROM_INTEGER(u16) FROM_INTEGER(u32) FROM_INTEGER(u64)
    FROM_INTEGER(s8) FROM_INTEGER(s16) FROM_INTEGER(s32) FROM_INTEGER(s64)
}
KERNEL from_f32(u64 *out, f32 a) { FROM_FLOAT(f32, "f"(a)) }
KERNEL from_f64(u64 *out, f64 a) { FROM_FLOAT(f64, "d"(a)) }

// Every half widened, and the result narrowed again.
KERNEL every_half(u64 *out) {
    u32 half = blockIdx.x * blockDim.x + T;
    f32 wide = __half2float(__ushort_as_half(half));
    out[half] = bits(wide) << 32 | __half_as_ushort(__float2half_rn(wide));
}

// Stores the old and the new value, for a cell in global memory and then for one in shared memory.
#define ATOMIC(name, A, call) \
    KERNEL name(u64 *out, A a, A b, A c) { \
        __shared__ A in_shared; \
        A *cell = (A *)(out + 1); \
        out[1] = bits(a); \
        out[0] = bits(call); \
        cell = &in_shared; \
        *cell = a; \
        out[2] = bits(call); \
        out[3] = bits(*cell); \
    }
#define ATOMICS(A) \
    ATOMIC(add_##A, A, atomicAdd(cell, b)) ATOMIC(exch_##A, A, atomicExch(cell, b)) \
    ATOMIC(and_##A, A, atomicAnd(cell, b)) ATOMIC(or_##A, A, atomicOr(cell, b)) \
    ATOMIC(xor_##A, A, atomicXor(cell, b)) ATOMIC(cas_##A, A, atomicCAS(cell, b, c))
#define EXTREMES(A) ATOMIC(min_##A, A, atomicMin(cell, b)) ATOMIC(max_##A, A, atomicMax(cell, b))
ATOMICS(u32) ATOMICS(u64) EXTREMES(u32) EXTREMES(s32) EXTREMES(u64) EXTREMES(s64)

// Every thread takes a ticket from the word after the results.
KERNEL tickets(u64 *out, u64 threads) { out[blockIdx.x * blockDim.x + T] = atomicAdd(out + threads, 1); }

// One value for each thread.
#define PER_THREAD(name, expression) \
    KERNEL name(u64 *out, u32 a, u32 b) { out[T] = (u32)(expression); }
PER_THREAD(shuffle, __shfl_sync(ALL, 100 + T, a + T, b))
PER_THREAD(shuffle_up, __shfl_up_sync(ALL, 100 + T, a, b))
PER_THREAD(shuffle_down, __shfl_down_sync(ALL, 100 + T, a, b))
PER_THREAD(shuffle_xor, __shfl_xor_sync(ALL, 100 + T, a, b))
PER_THREAD(ballot, __ballot_sync(ALL, T < a))
PER_THREAD(vote_any, __any_sync(ALL, T < a))
PER_THREAD(vote_all, __all_sync(ALL, T < a))
PER_THREAD(half_ballots, __ballot_sync(T & 16 ? 0xffff0000 : 0xffff, T % 2))
PER_THREAD(match_u32, __match_any_sync(ALL, T % a))
PER_THREAD(match_u64, __match_any_sync(ALL, (u64)(T % a) << 32))
PER_THREAD(block_count, __syncthreads_count(T < a))
PER_THREAD(block_or, __syncthreads_or(T < a))
PER_THREAD(block_and, __syncthreads_and(T < a))

// Lanes leave the loop at different times, then all meet at the shuffle.
KERNEL collatz(u64 *out, u32 a, u32 b) {
    u32 steps = 0;
    for (u32 n = T + a; n != 1; steps++) {
        if (n == b) return;
        n = n % 2 ? 3 * n + 1 : n / 2;
    }
    out[T] = __shfl_xor_sync(ALL, steps, 1);
}

KERNEL coordinates(u64 *out) {
    u32 block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    u32 thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    u32 lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    out[block * blockDim.x * blockDim.y * blockDim.z + thread] = block << 16 | thread << 8 | lane;
}

// Each thread reads the word at `T * stride`.
KERNEL gather(u32 *out, const u32 *in, u64 stride) { out[T] = in[T * stride]; }

// Kernels with one fault each, which `planted` switches on. Without it they are correct.
// All run as 2 blocks of 64 threads, with 256 bytes of dynamic shared memory.
// `in` holds 128 words 0, 1, 2, ... and `out` is 128 uninitialised words.

#define KERNEL(name) \
    extern "C" __global__ void name(unsigned *in, unsigned *out, unsigned planted)
#define T threadIdx.x
#define G (blockIdx.x * blockDim.x + threadIdx.x)
#define ALL 0xffffffffu

__device__ unsigned primes[4] = {2, 3, 5, 7};

KERNEL(read_past_the_end) { out[G] = in[G + planted]; }

KERNEL(write_before_the_start) { out[(int)(G - planted)] = G; }

KERNEL(shared_overrun) {
    __shared__ volatile unsigned first[64], second[64];
    first[T + planted] = G;
    second[T] = 0;
    out[G] = first[T + planted] + second[T];
}

KERNEL(dynamic_shared_overrun) {
    extern __shared__ volatile unsigned dynamic[];
    dynamic[T + planted] = G;
    out[G] = dynamic[T + planted];
}

KERNEL(table_overrun) { out[G] = G + (primes[T % 4 + planted] > 7); }

KERNEL(misaligned_vector) {
    uint4 four = *(uint4 *)(in + planted);
    out[G] = G + four.x + four.y + four.z - four.w;
}

KERNEL(uninitialised_global) {
    volatile unsigned *own = out + G;
    if (!planted || G != 77) *own = 0;
    *own = *own + G;
}

// Whatever the first block to run leaves behind must not count for the second.
KERNEL(uninitialised_shared) {
    __shared__ volatile unsigned cells[64];
    if (!planted || blockIdx.x == 0) cells[T] = G;
    out[G] = cells[T];
}

KERNEL(missing_barrier) {
    __shared__ volatile unsigned cells[64];
    cells[T] = 0;
    __syncthreads();
    cells[T] = G ^ 32;
    if (!planted) __syncthreads();
    out[G] = cells[T ^ 32];
}

// The reads are by every warp, and the write is by the one that might have read last.
KERNEL(overwrite_while_read) {
    __shared__ volatile unsigned cell;
    if (T == 0) cell = 0;
    __syncthreads();
    out[G] = G + cell;
    if (planted) __syncwarp(); else __syncthreads();
    if (T == 63) cell = 1;
}

KERNEL(assumed_lockstep) {
    __shared__ volatile unsigned cells[64];
    cells[T] = G ^ 1;
    if (planted) __ballot_sync(ALL, 1); else __syncwarp();
    out[G] = cells[T ^ 1];
}

KERNEL(half_warp_sync) {
    __shared__ volatile unsigned cells[64];
    unsigned distance = planted ? 16 : 8;
    cells[T] = G ^ distance;
    __syncwarp(T & 16 ? 0xffff0000 : 0xffff);
    out[G] = cells[T ^ distance];
}

// Neighbouring bytes are separate places, but a word overlaps them.
KERNEL(overlapping_widths) {
    __shared__ volatile unsigned words[16];
    if (T < 16) words[T] = 0;
    __syncthreads();
    ((volatile unsigned char *)words)[T] = 0;
    if (!planted) __syncthreads();
    out[G] = G + words[T / 4];
}

KERNEL(atomic_beside_plain) {
    __shared__ unsigned total;
    if (T == 0) total = 0;
    __syncthreads();
    atomicAdd(&total, 1);
    if (!planted) __syncthreads();
    out[G] = G + *(volatile unsigned *)&total - 64;
}

KERNEL(global_race_in_a_block) {
    volatile unsigned *cells = in;
    cells[G] = G ^ 32;
    if (!planted) __syncthreads();
    out[G] = cells[G ^ 32];
}

KERNEL(race_between_blocks) {
    __syncthreads();
    if (T == 0) {
        if (planted) *(volatile unsigned *)in += 1; else atomicAdd(in, 1);
    }
    __syncthreads();
    out[G] = G;
}

KERNEL(write_after_read_only_load) {
    out[G] = __ldg(in + G);
    if (planted) in[G] = 0;
}

KERNEL(write_before_read_only_load) {
    if (planted) *(volatile unsigned *)(in + G) = G;
    __syncthreads();
    out[G] = __ldg(in + G);
}

KERNEL(barrier_in_a_divergent_branch) {
    if (!planted || T % 32 < 5) __syncthreads();
    out[G] = G;
}

KERNEL(barrier_skipped_by_a_warp) {
    if (!planted || T < 32) __syncthreads();
    out[G] = G;
}

KERNEL(different_barriers) {
    if (planted && T < 32) out[G] = __syncthreads_or(T); else __syncthreads();
    out[G] = G;
}

KERNEL(shuffle_in_a_divergent_branch) {
    unsigned value = G;
    if (T % 32 < 16) value = __shfl_xor_sync(planted ? ALL : 0xffff, G ^ 1, 1);
    out[G] = value;
}

KERNEL(shuffle_from_an_absent_lane) {
    unsigned value = G;
    if (T % 32 < 16) value = __shfl_xor_sync(0xffff, G ^ 1, planted ? 16 : 1);
    out[G] = value;
}

KERNEL(lane_outside_its_mask) { out[G] = G * __all_sync(ALL - planted, 1); }

KERNEL(trap) {
    if (planted && G == 77) __trap();
    out[G] = G;
}

// The instructions that need compute capability 8.0, for the tests to compare with the manual.

typedef unsigned u32;
typedef unsigned long long u64;

#define KERNEL extern "C" __global__ void

#define MAX_OR_NAN(type) \
    KERNEL max_or_nan_##type(u64 *out, u32 a, u32 b) { \
        u32 result; \
        asm("max.NaN." #type " %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b)); \
        *out = result; \
    }
MAX_OR_NAN(f32)
MAX_OR_NAN(f16x2)
MAX_OR_NAN(bf16x2)

// Each thread brings `first + threadIdx.x * step`, to a reduction over `width` neighbouring lanes.
#define REDUCE(name, call) \
    KERNEL name(u64 *out, u32 first, u32 step, u32 width) { \
        u32 members = 0xffffffffu >> (32 - width) << (threadIdx.x % 32 / width * width); \
        out[threadIdx.x] = (u32)call(members, (int)(first + threadIdx.x * step)); \
    }
REDUCE(reduce_add, __reduce_add_sync)
REDUCE(reduce_max, __reduce_max_sync)

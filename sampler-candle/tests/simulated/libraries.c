// Stands in for the libraries that candle links beside the driver, so that its real CUDA tensors can
// live on the simulator. A candle device makes handles of cuBLAS and cuRAND, which no test then uses.
#include <stdio.h>
#include <stdlib.h>

#define SUCCEEDS(name) int name() { return 0; }
#define CREATES(name) int name(void **handle) { *handle = (void *)1; return 0; }
#define ABORTS(name) void name() { fputs("error: " #name " is not simulated\n", stderr); abort(); }

CREATES(cublasCreate_v2)
SUCCEEDS(cublasSetStream_v2)
SUCCEEDS(cublasDestroy_v2)
CREATES(curandCreateGenerator)
SUCCEEDS(curandSetStream)
SUCCEEDS(curandSetPseudoRandomGeneratorSeed)
SUCCEEDS(curandDestroyGenerator)

// Driver calls that the simulator lacks. It tells cudarc that it has no memory pools.
ABORTS(cuMemAllocAsync)
ABORTS(cuMemFreeAsync)
ABORTS(cuMemcpyPeerAsync)
ABORTS(cuModuleLoad)

// Every kernel is a function object, called once for each index. Threads never talk to each other:
// sums go through partial results in a fixed order. So results repeat bit for bit without atomics,
// and the same source can be run, and checked, on a CPU.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <stdexcept>

#include "tf_ops/core/base/integers.h"
#include "tf_ops/core/cuda/gpu.h"

// Lets a kernel index arrays in its arguments where they lie, without a copy for each thread.
#if defined(__CUDACC__) && (!defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 700)
#define GRAFT_GRID_CONSTANT __grid_constant__
#else
#define GRAFT_GRID_CONSTANT
#endif

namespace graft::cuda {

// Enough to fill the largest GPUs.
inline constexpr int64_t kBusyThreads = 1 << 18;

inline void Check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(Concat("CUDA: ", cudaGetErrorString(error)));
}

inline cudaStream_t StreamOf(const Gpu& gpu) { return static_cast<cudaStream_t>(gpu.stream()); }

inline constexpr int kBlockThreads = 256;

template <class Body>
__global__ void __launch_bounds__(kBlockThreads, 1)
    ForEachKernel(const GRAFT_GRID_CONSTANT Body body, int64_t count,
                  const GRAFT_GRID_CONSTANT Guard guard) {
  const int64_t first = int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
  const int64_t stride = int64_t{gridDim.x} * kBlockThreads;
  if (guard.IsTripped()) return guard.SpoilOutputs(first, stride);
  for (int64_t i = first; i < count; i += stride) body(i);
}

template <class Body>
void ForEach(const Gpu& gpu, int64_t count, Body body, Guard guard) {
  if (count == 0) return;
  const dim3 blocks(std::min<int64_t>(CeilDiv(count, kBlockThreads), 1 << 20));
  void* arguments[] = {&body, &count, &guard};
  Check(cudaLaunchKernel(ForEachKernel<Body>, blocks, dim3(kBlockThreads), arguments, 0,
                         StreamOf(gpu)));
}

template <class Body>
void ForEach(const Gpu& gpu, int64_t count, const Body& body) {
  ForEach(gpu, count, body, gpu.guard);
}

template <class T>
Buffer<T> Upload(Gpu& gpu, const T* values, int64_t count) {
  Buffer<T> copy(gpu, count);
  if (count > 0) gpu.Upload(values, count * sizeof(T), copy.data());
  return copy;
}

}  // namespace graft::cuda

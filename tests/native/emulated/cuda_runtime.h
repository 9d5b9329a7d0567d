// Just enough of CUDA's runtime to run the kernels' own source on the CPU, under sanitizers.
#pragma once

#include <cstdlib>
#include <cstring>

#include "tests/native/emulated/device.h"

#define CUDART_VERSION 12000
#define __global__
#define __device__
#define __launch_bounds__(...)

struct dim3 {
  explicit constexpr dim3(unsigned size = 0) : x(size) {}
  unsigned x;
};

inline thread_local dim3 gridDim, blockIdx, threadIdx;
inline thread_local uint64_t threads_so_far = 0;

inline int atomicOr(int* target, int bits) {
  return __atomic_fetch_or(target, bits, __ATOMIC_RELAXED);
}

using cudaStream_t = void*;
enum cudaError_t { cudaSuccess, cudaErrorInvalidValue };
enum cudaDeviceAttr { cudaDevAttrComputeCapabilityMajor };
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };

inline const char* cudaGetErrorString(cudaError_t) { return "invalid argument"; }

inline cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

inline cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int) {
  *value = std::getenv("OLD_CARD") ? 6 : 9;
  return cudaSuccess;
}

inline cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  emulated::Synchronize(stream);
  return cudaSuccess;
}

inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                                   cudaStream_t stream) {
  const bool is_upload = kind == cudaMemcpyHostToDevice;
  if (emulated::IsOnDevice(to) != is_upload || emulated::IsOnDevice(from) == is_upload) {
    return cudaErrorInvalidValue;
  }
  if (is_upload && !emulated::IsPinned(from)) ++emulated::counts.waits;
  emulated::Enqueue(stream, [=] { std::memcpy(to, from, bytes); });
  return cudaSuccess;
}

inline cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  if (!emulated::IsOnDevice(to)) return cudaErrorInvalidValue;
  emulated::Launch(stream, [=] { std::memset(to, value, bytes); });
  return cudaSuccess;
}

// Runs backwards, so that a kernel which counts on the order of its threads goes wrong.
template <class Body, class Count, class Guard>
cudaError_t cudaLaunchKernel(void (*kernel)(Body, Count, Guard), dim3 blocks, dim3 threads,
                             void** arguments, size_t, cudaStream_t stream) {
  static_assert(sizeof(Body) + sizeof(Count) + sizeof(Guard) <= 4096, "CUDA's limit for arguments");
  if (blocks.x == 0 || threads.x == 0 || threads.x > 1024) return cudaErrorInvalidValue;
  const Body body = *static_cast<Body*>(arguments[0]);
  const Count count = *static_cast<Count*>(arguments[1]);
  const Guard guard = *static_cast<Guard*>(arguments[2]);
  emulated::Launch(stream, [=] {
    emulated::OnRealThreads([=](unsigned real_thread) {
      gridDim = blocks;
      for (blockIdx.x = blocks.x; blockIdx.x-- > 0;) {
        for (threadIdx.x = threads.x; threadIdx.x-- > 0;) {
          // Scattered, so that threads which are a row apart do not always stay together.
          const unsigned scattered = (blockIdx.x * threads.x + threadIdx.x) * 0x9e3779b9u >> 16;
          if (scattered % emulated::kRealThreads != real_thread) continue;
          emulated::running_thread = ++threads_so_far;
          kernel(body, count, guard);
          emulated::running_thread = 0;
        }
      }
    });
  });
  return cudaSuccess;
}

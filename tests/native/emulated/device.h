// A GPU at its least forgiving. Its one stream runs nothing until the host waits for it, and only
// while it runs can the device's memory be touched. So a host that reads that memory crashes, and
// AddressSanitizer catches one that frees a buffer which queued work still needs.
//
// With the variable PLAN_ONLY, launches are counted but never run. With TF32, the operands of a
// float32 product are rounded to TensorFloat-32. With OLD_CARD, it has no tensor cores.
#pragma once

#include <cstddef>
#include <functional>

#include "tf_ops/core/base/tensor.h"

namespace emulated {

// Kernels, products and fills all count as launches. A copy from memory that is not pinned counts
// as a wait, since CUDA may wait there.
struct Counts {
  int waits = 0, launches = 0;
  int64_t multiplications = 0;  // In products.
  int64_t longest_loop = 0;     // 0 unless the kernels were compiled for loops.cc.
};
extern Counts counts;

// While a kernel's thread runs, a number that no other such thread has had on this real one. Else
// 0.
inline thread_local uint64_t running_thread = 0;

// Not the default stream, so that work which is queued on the wrong one is refused.
void* Stream();
void Enqueue(void* stream, std::function<void()> work);
void Launch(void* stream, std::function<void()> work);
void Synchronize(void* stream);

// Under ThreadSanitizer, real threads share a launch, so that a race between its threads shows.
#ifdef __SANITIZE_THREAD__
inline constexpr unsigned kRealThreads = 3;
#else
inline constexpr unsigned kRealThreads = 1;
#endif
void OnRealThreads(const std::function<void(unsigned thread)>& work);

// Full of NaN, and aligned no better than was asked. Both take effect in the stream's order.
void* Allocate(size_t bytes, size_t alignment);
void Free(void* memory);
bool IsOnDevice(const void* memory);

// On the host. Any thread may call these.
void* AllocatePinned(size_t bytes);
void FreePinned(void* memory);
bool IsPinned(const void* memory);

// A column-major matrix of a product, and how many elements lie between those of a batch.
struct Operand {
  graft::DType dtype;
  const void* data;
  bool transposed;
  int leading;
  int64_t stride;
};

// Queues c = alpha op(a) op(b) + beta c for each of a batch, with BLAS's arguments.
void Gemm(void* stream, int m, int n, int k, int batch, double alpha, Operand a, Operand b,
          double beta, Operand c);

}  // namespace emulated

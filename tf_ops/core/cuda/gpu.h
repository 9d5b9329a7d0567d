// A stream, device memory and a BLAS, borrowed from whoever hosts the core. Needs no CUDA header.
#pragma once

#include <cstdint>

#include "tf_ops/core/base/runtime.h"
#include "tf_ops/core/base/tensor.h"
#include "tf_ops/core/cuda/guard.h"

namespace graft::cuda {

// c (+)= a @ b, or transposed(a) @ b. Dense and row-major, float32 or float64, and not empty.
struct Gemm {
  Matrix a, b, c;
  bool transpose_a, accumulate;
};

// Memory may be freed while queued work still uses it: it must only be reused in stream order.
class Gpu : public Allocator {
 public:
  // The widest load of any kernel, and the most that XLA grants.
  static constexpr size_t kAlignment = 16;

  virtual void* stream() const = 0;
  virtual void RunGemm(const Gemm& gemm) = 0;

  // `source` may be freed on return. A host that has pinned memory queues a copy from there, and
  // does not wait. One that has none must wait for the stream.
  virtual void Upload(const void* source, int64_t bytes, void* target) = 0;

  // Waits for the copy, and so for everything that was queued before it.
  void Download(const void* source, int64_t bytes, void* target) const;

  // Does not wait.
  void Zero(void* target, int64_t bytes) const;

  void Synchronize() const;

  // The scratch space for one chunk of a convolution. It is large, so that launches are few.
  int64_t chunk_bytes = 1 << 30;

  Guard guard;  // Each launch takes a copy.

 protected:
  // `source` must last until the stream has run the copy. Unless it is pinned, CUDA may wait here.
  void QueueUpload(const void* source, int64_t bytes, void* target) const;
};

}  // namespace graft::cuda

// A stream, device memory and a BLAS, borrowed from whoever hosts the core. Needs no CUDA header.
#pragma once

#include <cstdint>

#include "tf_ops/core/base/runtime.h"
#include "tf_ops/core/base/tensor.h"
#include "tf_ops/core/cuda/guard.h"

namespace graft::cuda {

// c (+)= a @ b, where either may be transposed. Dense, row-major and not empty. All three are
// float32 or float64, except that `a` and `b` may have one 16-bit type if `c` is float32.
struct Gemm {
  int64_t depth() const { return transpose_a ? a.rows : a.columns; }

  Matrix a, b, c;
  bool transpose_a, accumulate, transpose_b = false;
  int64_t batch = 1;  // So many products, whose matrices follow these in memory.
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

  // The type in which to hand values of `dtype` to a product: a 16-bit type stays as it is if this
  // card's tensor cores take it, and becomes float32 otherwise.
  DType FactorType(DType dtype) const;

  // The scratch space for one chunk of a graph convolution. It is large, so that launches are few.
  int64_t chunk_bytes = 1 << 30;

  Guard guard;  // Each launch takes a copy.

 protected:
  // `source` must last until the stream has run the copy. Unless it is pinned, CUDA may wait here.
  void QueueUpload(const void* source, int64_t bytes, void* target) const;
};

}  // namespace graft::cuda

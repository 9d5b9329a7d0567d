// The default stream, CUDA's stream-ordered pool, and cuBLAS.
#include <map>

#include "tests/native/backend.h"
#include "tests/native/cublas.h"
#include "tf_ops/core/cuda/launch.cuh"

namespace graft {
namespace {

class RealGpu final : public cuda::Gpu {
 public:
  RealGpu() {
    cudaMemPool_t pool;
    uint64_t keep_everything = UINT64_MAX;
    cuda::Check(cudaDeviceGetDefaultMemPool(&pool, 0));
    cuda::Check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_everything));
  }

  void* Allocate(size_t bytes) override {
    void* memory;
    return cudaMallocAsync(&memory, bytes, nullptr) == cudaSuccess ? memory : nullptr;
  }
  void Free(void* memory) override { cudaFreeAsync(memory, nullptr); }
  void* stream() const override { return nullptr; }
  void RunGemm(const cuda::Gemm& gemm) override { blas_.Run(stream(), gemm); }

  void Upload(const void* source, int64_t bytes, void* target) override {
    const Staging& staging = IdleStaging(bytes);
    QueueUpload(std::memcpy(staging.memory, source, bytes), bytes, target);
    cuda::Check(cudaEventRecord(staging.read, nullptr));
  }

 private:
  struct Staging {
    void* memory;  // Pinned.
    cudaEvent_t read;
  };

  // Pinning is slow, so its blocks are kept, as TensorFlow's allocator keeps them.
  const Staging& IdleStaging(int64_t bytes) {
    for (auto each = stagings_.lower_bound(bytes); each != stagings_.end(); ++each) {
      if (cudaEventQuery(each->second.read) == cudaSuccess) return each->second;
    }
    Staging staging;
    cuda::Check(cudaMallocHost(&staging.memory, bytes));
    cuda::Check(cudaEventCreateWithFlags(&staging.read, cudaEventDisableTiming));
    return stagings_.emplace(bytes, staging)->second;
  }

  const Cublas blas_;
  std::multimap<int64_t, Staging> stagings_;  // By size.
};

}  // namespace

cuda::Gpu& TheGpu() {
  static RealGpu gpu;
  return gpu;
}

Cost TakeCost() { return {}; }

}  // namespace graft

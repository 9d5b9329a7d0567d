#include "tf_ops/core/cuda/launch.cuh"

namespace graft::cuda {

void Gpu::QueueUpload(const void* source, int64_t bytes, void* target) const {
  Check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyHostToDevice, StreamOf(*this)));
}

void Gpu::Download(const void* source, int64_t bytes, void* target) const {
  if (bytes == 0) return;
  Check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToHost, StreamOf(*this)));
  Synchronize();
}

void Gpu::Zero(void* target, int64_t bytes) const {
  if (bytes > 0) Check(cudaMemsetAsync(target, 0, bytes, StreamOf(*this)));
}

void Gpu::Synchronize() const { Check(cudaStreamSynchronize(StreamOf(*this))); }

}  // namespace graft::cuda

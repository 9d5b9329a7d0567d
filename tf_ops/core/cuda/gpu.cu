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

DType Gpu::FactorType(DType dtype) const {
  if (SizeOf(dtype) != 2) return dtype;
  int device, major;
  Check(cudaGetDevice(&device));
  Check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device));
  return major >= (dtype == DType::kFloat16 ? 7 : 8) ? dtype : DType::kFloat32;
}

}  // namespace graft::cuda

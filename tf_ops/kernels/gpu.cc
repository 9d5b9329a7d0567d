#include "tf_ops/core/cuda/backend.h"
#include "tf_ops/kernels/blas.h"
#include "tf_ops/kernels/kernel.h"
#include "tf_ops/ops/table.h"

namespace graft {
namespace {

class Gpu final : public cuda::Gpu {
 public:
  Gpu(tensorflow::OpKernelContext* context, Runtime&)
      : backend(*this),
        allocator_(context->get_allocator({})),
        stream_(context->op_device_context()->stream()) {}

  void* Allocate(size_t bytes) override { return allocator_->AllocateRaw(kAlignment, bytes); }
  void Free(void* memory) override { allocator_->DeallocateRaw(memory); }
  void* stream() const override { return CudaStream(stream_); }
  void Multiply(const cuda::Gemm& gemm) override { RunGemm(stream_, gemm); }

  cuda::Backend backend;

 private:
  tensorflow::Allocator* const allocator_;
  stream_executor::Stream* const stream_;
};

#define GRAFT_GPU_KERNEL(name, lower, host_memory) \
  REGISTER_KERNEL_BUILDER(Name(name).Device(tensorflow::DEVICE_GPU) host_memory, Kernel<Gpu>)
GRAFT_FOR_EACH_OP(GRAFT_GPU_KERNEL);

}  // namespace
}  // namespace graft

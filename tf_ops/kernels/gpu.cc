#include <cstring>

#include "tensorflow/core/common_runtime/device/device_event_mgr.h"
#include "tf_ops/kernels/blas.h"
#include "tf_ops/kernels/kernel.h"

namespace graft {
namespace {

class Gpu final : public cuda::Gpu {
 public:
  explicit Gpu(tensorflow::OpKernelContext* context)
      : context_(context),
        allocator_(context->get_allocator({})),
        stream_(context->op_device_context()->stream()) {}

  void* Allocate(size_t bytes) override { return allocator_->AllocateRaw(kAlignment, bytes); }
  void Free(void* memory) override { allocator_->DeallocateRaw(memory); }
  void* stream() const override { return CudaStream(stream_); }
  void RunGemm(const cuda::Gemm& gemm) override { RunBlas(stream_, gemm); }

  void Upload(const void* source, int64_t bytes, void* target) override {
    tensorflow::AllocatorAttributes pinned;
    pinned.set_on_host(true);
    pinned.set_gpu_compatible(true);
    tensorflow::Tensor copy;
    ThrowIfError(context_->allocate_temp(tensorflow::DT_UINT8, {bytes}, &copy, pinned));
    QueueUpload(std::memcpy(copy.data(), source, bytes), bytes, target);
    // The callback does nothing but hold the tensor until the stream has read it.
    const auto& device = *context_->device()->tensorflow_accelerator_device_info();
    device.event_mgr->ThenExecute(stream_, [copy] {});
  }

 private:
  tensorflow::OpKernelContext* const context_;
  tensorflow::Allocator* const allocator_;
  stream_executor::Stream* const stream_;
};

class GpuKernel final : public Kernel {
  using Kernel::Kernel;

  void Compute(tensorflow::OpKernelContext* context) override {
    Gpu gpu(context);
    Run(context, &gpu);
  }
};

tensorflow::KernelDefBuilder& WithHostMemory(tensorflow::KernelDefBuilder& builder,
                                             const Names& arguments) {
  for (const std::string& argument : arguments) builder.HostMemory(argument.c_str());
  return builder.Device(tensorflow::DEVICE_GPU);
}

void RegisterForGpus(const OperatorType& type) {
  tensorflow::KernelDefBuilder general(type.name.c_str());
  RegisterKernel<GpuKernel>(type, WithHostMemory(general, type.on_host));
  if (type.on_host_for_int32.empty()) return;
  // Both kernels match int32, and TensorFlow takes the one with the higher priority.
  tensorflow::KernelDefBuilder for_int32(type.name.c_str());
  for_int32.TypeConstraint<int32_t>("T").Priority(1);
  RegisterKernel<Kernel>(type,
                         WithHostMemory(for_int32, Joined(type.on_host, type.on_host_for_int32)));
}

const bool registered_for_gpus = ForEachOperator(RegisterForGpus);

}  // namespace
}  // namespace graft

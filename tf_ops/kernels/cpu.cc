#include "tf_ops/core/cpu/backend.h"
#include "tf_ops/kernels/kernel.h"
#include "tf_ops/ops/table.h"

namespace graft {
namespace {

struct Cpu {
  Cpu(tensorflow::OpKernelContext*, Runtime& runtime) : backend(runtime) {}
  cpu::Backend backend;
};

#define GRAFT_CPU_KERNEL(name, lower, host_memory) \
  REGISTER_KERNEL_BUILDER(Name(name).Device(tensorflow::DEVICE_CPU), Kernel<Cpu>)
GRAFT_FOR_EACH_OP(GRAFT_CPU_KERNEL);

}  // namespace
}  // namespace graft

#include "tf_ops/core/base/call.h"

#include <cstring>

#include "tf_ops/core/cpu/cpu.h"
#include "tf_ops/core/cuda/gpu.h"

namespace graft {

Call::Call(const cpu::Cpu& cpu, cuda::Gpu* gpu, const Names& output_names)
    : runtime(cpu.runtime), gpu(gpu), output_names(output_names), cpu_(cpu) {}

int Call::OutputIndex(std::string_view name) const {
  const auto found = std::find(output_names.begin(), output_names.end(), name);
  if (found == output_names.end())
    throw std::logic_error(Concat("There is no output called ", name));
  return found - output_names.begin();
}

Tensor Call::Output(std::string_view name, const std::vector<std::string_view>& reusable) {
  std::vector<int> indices;
  for (const std::string_view input : reusable) indices.push_back(inputs.IndexOf(input));
  const int index = OutputIndex(name);
  return Guarded(Allocate(index, output_shapes[index], indices));
}

Tensor Call::SizedOutput(std::string_view name, const Shape& shape) {
  return Guarded(Allocate(OutputIndex(name), shape, {}));
}

Tensor Call::OutputOnHost(std::string_view name) {
  const int index = OutputIndex(name);
  return Allocate(index, output_shapes[index], {});
}

Tensor Call::Guarded(const Tensor& output) const {
  if (gpu) gpu->guard.AddOutput(output);
  return output;
}

void Call::CopyToDevice(const void* source, int64_t bytes, void* target) const {
  if (bytes == 0) return;
  if (gpu) return gpu->Upload(source, bytes, target);
  std::memcpy(target, source, bytes);
}

void Call::CopyToHost(const void* source, int64_t bytes, void* target) const {
#ifdef GRAFT_CUDA
  if (gpu) return gpu->Download(source, bytes, target);
#endif
  if (bytes > 0) std::memcpy(target, source, bytes);
}

void Call::Zero(const Tensor& target) const {
#ifdef GRAFT_CUDA
  if (gpu) return gpu->Zero(target.data, target.bytes());
#endif
  if (target.bytes() > 0) std::memset(target.data, 0, target.bytes());
}

}  // namespace graft

#include <chrono>

#include "tests/native/backend.h"
#include "tf_ops/core/base/registry.h"

namespace graft {
namespace {

// Allocates each output when it is first asked for, and keeps it for repeated runs.
class DirectCall final : public Call {
 public:
  DirectCall(Request& request, const OperatorType& type, const cpu::Cpu& cpu, cuda::Gpu* gpu)
      : Call(cpu, gpu, request.output_names), request_(request), type_(type) {}

  bool IsOnGpu(int output) const { return gpu && !type_.IsOnHost(output_names.at(output)); }

  std::map<int, Tensor> outputs;
  Shapes largest_shapes;  // If there are any, outputs get these, as under XLA.

 private:
  Tensor Allocate(int index, const Shape& shape, const std::vector<int>&) override {
    if (outputs.count(index)) return outputs[index];
    Allocator& allocator = IsOnGpu(index) ? static_cast<Allocator&>(*gpu) : runtime;
    return outputs[index] =
               request_.Allocate(allocator, request_.output_types.at(index),
                                 largest_shapes.empty() ? shape : largest_shapes[index]);
  }

  Request& request_;
  const OperatorType& type_;
};

}  // namespace

Answer CallDirectly(Request& request, const cpu::SimdLevel& level, cuda::Gpu* gpu) {
  const OperatorType& type = FindOperator(request.name);
  const auto op = type.make(request);
  const cpu::Cpu cpu{request.runtime, level};
  DirectCall call(request, type, cpu, gpu);
  call.inputs = request.inputs;
  try {
    call.largest_shapes = op->LargestOutputShapes(call.inputs);
  } catch (const InvalidArgument&) {
    // Either XLA cannot compile this op, or the run will refuse its inputs again.
  }
  for (auto& [name, input] : call.inputs) {
    if (gpu && !type.IsOnHost(name)) input = request.Upload(*gpu, input);
  }

  // The first run is not timed.
  auto start = std::chrono::steady_clock::now();
  for (int run = 0; run <= request.repeats; ++run) {
    op->Run(call);
    // A step's time includes the upload of what the host has made for the device's kernels.
    for (const auto& [index, output] : call.outputs) {
      if (!gpu || call.IsOnGpu(index) || request.repeats == 0 || !output.data) continue;
      gpu->Upload(output.data, output.bytes(), Buffer<char>(*gpu, output.bytes()).data());
    }
    if (gpu && (run == 0 || run == request.repeats)) gpu->Synchronize();
    if (run == 0) start = std::chrono::steady_clock::now();
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  Answer answer;
  answer.seconds = elapsed.count() / std::max(request.repeats, 1);
  for (size_t i = 0; i < request.output_names.size(); ++i) {
    const Tensor& output = call.outputs.at(i);
    answer.outputs.push_back(call.IsOnGpu(i) ? request.Download(*gpu, output) : output);
  }
  return answer;
}

}  // namespace graft

// Calls the registered CUDA handler through TensorFlow's own FFI, as a compiled function does.
#pragma once

#include "tests/native/glue/platform.h"
#include "tests/native/glue/translate.h"
#include "tf_ops/core/base/registry.h"
#include "tf_ops/xla/custom_call.h"
#include "xla/ffi/api/ffi.h"
#include "xla/ffi/call_frame.h"
#include "xla/ffi/ffi_registry.h"
#include "xla/ffi/invoke.h"
#include "xla/stream_executor/device_address_allocator.h"

namespace graft {

namespace se = stream_executor;

class XlaAllocator final : public se::DeviceAddressAllocator {
 public:
  XlaAllocator() : DeviceAddressAllocator(&se::EmulatedPlatform::Get()) {}

  absl::StatusOr<se::ScopedDeviceAddress<uint8_t>> Allocate(int device, uint64_t bytes, bool,
                                                            int64_t) override {
    void* const memory = TheGpu().Allocate(bytes);
    if (!memory) return absl::ResourceExhaustedError("The emulated device is full");
    return se::ScopedDeviceAddress<uint8_t>(se::DeviceAddressBase(memory, bytes), device, this);
  }
  absl::Status Deallocate(int, se::DeviceAddressBase memory) override {
    TheGpu().Free(memory.opaque());
    return absl::OkStatus();
  }
  absl::StatusOr<se::Stream*> GetStream(int) override {
    return &se::EmulatedPlatform::Get().executor.stream;
  }
};

// XLA refuses to compile an op whose sizes depend on the data. Its handler can run all the same.
inline Shapes ResultShapes(Request& request) {
  try {
    return FindOperator(request.name).make(request)->LargestOutputShapes(request.inputs);
  } catch (const InvalidArgument&) {
    Shapes shapes;
    for (const Tensor& output : CallDirectly(request, cpu::DefaultLevel(), nullptr).outputs) {
      shapes.push_back(output.shape);
    }
    return shapes;
  }
}

inline Answer CallThroughFfi(Request& request) {
  cuda::Gpu& gpu = TheGpu();
  const Shapes shapes = ResultShapes(request);
  const auto address = [](const Tensor& tensor) {
    return se::DeviceAddressBase(tensor.data, tensor.bytes());
  };
  AttributeTexts texts = request.attributes;
  texts[kOperatorKey] = request.name;
  xla::ffi::CallFrameBuilder builder(request.input_names.size(), shapes.size());
  for (const auto& [name, input] : request.inputs) {
    builder.AddBufferArg(address(request.Upload(gpu, input)), XlaType(input.dtype),
                         input.shape.sizes());
    texts[kInputsKey] += Concat(name, ' ');
  }
  std::vector<Tensor> results;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Tensor& result =
        results.emplace_back(request.Allocate(gpu, request.output_types.at(i), shapes[i]));
    builder.AddBufferRet(address(result), XlaType(result.dtype), result.shape.sizes());
    texts[kOutputsKey] += Concat(request.output_names[i], ' ');
  }
  xla::ffi::CallFrameBuilder::AttributesBuilder attributes;
  for (const auto& [name, text] : texts) attributes.Insert(name, text.c_str());
  builder.AddAttributes(attributes.Build());
  xla::ffi::CallFrame frame = builder.Build();

  XlaAllocator allocator;
  xla::ffi::InvokeContext context;
  context.device_ordinal = 0;
  auto& device = context.backend_context.emplace<xla::ffi::InvokeContext::GpuContext>();
  device.stream = *allocator.GetStream(0);
  device.allocator = &allocator;
  const auto handler = xla::ffi::FindHandler(kCustomCallTarget, "CUDA");
  Rethrow(handler.status());
  TakeCost();
  Rethrow(xla::ffi::Invoke(xla::ffi::GetXlaFfiApi(), handler->bundle.execute, frame, context));

  Answer answer;
  answer.cost = TakeCost();
  for (const Tensor& result : results) answer.outputs.push_back(request.Download(gpu, result));
  return answer;
}

}  // namespace graft

#include "tf_ops/xla/ffi_call.h"
#include "tf_ops/xla/handlers.h"

// XLA writes down why it refused scratch memory, but shows that to nobody. This lets us read it.
template <>
struct xla::ffi::CtxDecoding<xla::ffi::DiagnosticEngine> {
  using Type = const DiagnosticEngine*;

  template <class Context>
  static std::optional<Type> Decode(const XLA_FFI_Api*, Context*, DiagnosticEngine& diagnostics) {
    return &diagnostics;
  }
};

namespace graft {
namespace {

class XlaGpu final : public cuda::Gpu {
 public:
  XlaGpu(void* stream, ffi::ScratchAllocator& scratch, const ffi::DiagnosticEngine& diagnostics)
      : stream_(stream), scratch_(scratch), diagnostics_(diagnostics) {}

  void* Allocate(size_t bytes) override {
    const std::optional<void*> memory = scratch_.Allocate(bytes, kAlignment);
    if (!memory)
      throw OutOfMemory(Concat("XLA refused ", bytes, " bytes. ", diagnostics_.Result()));
    return *memory;
  }
  void Free(void*) override {}  // XLA frees all of it when the handler returns.
  void* stream() const override { return stream_; }
  void RunGemm(const cuda::Gemm& gemm) override { RunGemmForXla(stream_, gemm); }

  // XLA lends no pinned memory. An op that uploads has just waited for its inputs anyway.
  void Upload(const void* source, int64_t bytes, void* target) override {
    QueueUpload(source, bytes, target);
    Synchronize();
  }

 private:
  void* const stream_;
  ffi::ScratchAllocator& scratch_;
  const ffi::DiagnosticEngine& diagnostics_;
};

ffi::Error RunOnGpu(void* stream, ffi::ScratchAllocator scratch,
                    const ffi::DiagnosticEngine* diagnostics, ffi::Dictionary config,
                    ffi::RemainingArgs operands, ffi::RemainingRets results) {
  return CatchErrorsForXla([&] {
    HandlerRuntime runtime;
    XlaGpu gpu(stream, scratch, *diagnostics);
    CustomCall custom(ConfigAttributes(config), operands, results, runtime, &gpu);

    // XLA keeps every argument on the device, also those that the operator wants on the host.
    std::vector<Buffer<char>> copies;
    for (auto& [name, input] : custom.call.inputs) {
      if (!custom.type.IsOnHost(name)) continue;
      const Buffer<char>& copy = copies.emplace_back(runtime, input.bytes());
      gpu.Download(std::exchange(input.data, copy.data()), copy.size(), copy.data());
    }
    const std::vector<Tensor> device_outputs = custom.call.outputs;
    for (size_t i = 0; i < device_outputs.size(); ++i) {
      if (!custom.type.IsOnHost(custom.output_names[i])) continue;
      custom.call.outputs[i].data = copies.emplace_back(runtime, device_outputs[i].bytes()).data();
    }
    custom.op->Run(custom.call);
    for (size_t i = 0; i < device_outputs.size(); ++i) {
      if (!custom.type.IsOnHost(custom.output_names[i])) continue;
      const Tensor& output = device_outputs[i];
      custom.call.CopyToDevice(custom.call.outputs[i].data, output.bytes(), output.data);
    }
  });
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(GraftGpuHandler, RunOnGpu,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::PlatformStream<void*>>()
                                  .Ctx<ffi::ScratchAllocator>()
                                  .Ctx<ffi::DiagnosticEngine>()
                                  .Attrs()
                                  .RemainingArgs()
                                  .RemainingRets());

}  // namespace graft

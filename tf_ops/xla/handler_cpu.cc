#include "tf_ops/core/cpu/backend.h"
#include "tf_ops/xla/handler.h"

namespace graft {
namespace {

ffi::Error RunOnCpu(ffi::ThreadPool pool, ffi::Dictionary config, ffi::RemainingArgs operands,
                    ffi::RemainingRets results) {
  return CatchErrorsForXla([&] {
    HandlerRuntime runtime(&pool);
    cpu::Backend backend(runtime);
    PreparedCall call = CallFromXla(runtime, backend, operands, results);
    for (const Tensor& output : call.outputs) {
      AdviseHugePages(output.data, output.Flatten(0).bytes());
    }
    OperatorFromXla(config)->Run(call);
  });
}

XLA_FFI_DEFINE_HANDLER(
    kCpuHandler, RunOnCpu,
    ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Attrs().RemainingArgs().RemainingRets());
XLA_FFI_REGISTER_HANDLER(ffi::GetXlaFfiApi(), kCustomCallTarget, "Host", kCpuHandler);

}  // namespace
}  // namespace graft

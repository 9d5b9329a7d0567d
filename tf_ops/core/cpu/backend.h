#pragma once

#include "tf_ops/core/backend.h"
#include "tf_ops/core/cpu/machine.h"

namespace graft::cpu {

class Backend final : public graft::Backend {
 public:
  explicit Backend(Runtime& runtime, const SimdLevel& level = DefaultLevel())
      : runtime_(runtime), level_(level) {}

  GRAFT_BACKEND_OVERRIDES;

  void CopyFromHost(const void* source, const Matrix& target) override {
    if (target.bytes() > 0) std::memcpy(target.data, source, target.bytes());
  }

 private:
  // Calls `kernel` with the Machine whose arithmetic suits `output`, unless that is empty.
  template <class Kernel>
  void Fill(const Matrix& output, const Kernel& kernel) {
    if (output.bytes() == 0) return;
    output.dtype == DType::kFloat64 ? kernel(Machine<double>(runtime_, level_))
                                    : kernel(Machine<float>(runtime_, level_));
  }

  Runtime& runtime_;
  const SimdLevel& level_;
};

}  // namespace graft::cpu

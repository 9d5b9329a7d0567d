#pragma once

#include "tf_ops/core/backend.h"
#include "tf_ops/core/cuda/gpu.h"

namespace graft::cuda {

// The methods queue work, and do not wait for it.
// Winners are not checked here: one that is no real node selects nothing.
class Backend final : public graft::Backend {
 public:
  explicit Backend(Gpu& gpu) : gpu_(gpu) {}

  GRAFT_BACKEND_OVERRIDES;

  void CopyFromHost(const void* source, const Matrix& target) override {
    gpu_.Upload(source, target.bytes(), target.data);
  }

 private:
  Gpu& gpu_;
};

}  // namespace graft::cuda

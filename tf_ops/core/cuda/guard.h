// Keeps kernels from trusting a damaged input, without a wait for the verdict on it.
//
// One kernel checks the input and sets a flag on the device. While that flag is set, each later
// kernel of the call skips its work, and fills the call's outputs with NaN instead.
#pragma once

#include <cstdint>
#include <stdexcept>

#include "tf_ops/core/base/host_device.h"
#include "tf_ops/core/base/tensor.h"

namespace graft::cuda {

class Guard {
 public:
  explicit Guard(int32_t* flag = nullptr) : flag_(flag) {}

  int32_t* flag() const { return flag_; }

  void AddOutput(const Tensor& output) {
    if (!flag_) return;
    if (count_ == kMaxOutputs) throw std::logic_error("A guard cannot hold so many outputs");
    outputs_[count_++] = {output.as<uint8_t>(), output.bytes()};
  }

  GRAFT_HOST_DEVICE bool IsTripped() const { return flag_ && *flag_; }

  // One thread's share. With all bits set, each type of float is NaN, and an index is -1.
  GRAFT_HOST_DEVICE void SpoilOutputs(int64_t thread, int64_t threads) const {
    for (const Bytes& output : outputs_) {
      for (int64_t i = thread; i < output.count; i += threads) output.data[i] = 0xff;
    }
  }

 private:
  static constexpr int kMaxOutputs = 3;

  struct Bytes {
    uint8_t* data;
    int64_t count;
  };

  int32_t* flag_;  // On the device. Null if nothing needs guarding.
  Bytes outputs_[kMaxOutputs] = {};
  int count_ = 0;
};

}  // namespace graft::cuda

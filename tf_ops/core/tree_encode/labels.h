// Numbers the distinct labels of a batch, so that the encoder's cost follows the batch and not the
// vocabulary.
#pragma once

#include <cstdint>
#include <vector>

#include "tf_ops/core/base/tensor.h"
#include "tf_ops/core/forest/tree_operator.h"

namespace graft {

class Labels {
 public:
  // Rejects a label outside 0..vocabulary-1 on a real node. `slots` has an entry for each row, and
  // must outlive this object. If they are `known` from an earlier call, they are only checked.
  Labels(const CallForest& forest, const Tensor& labels, int64_t vocabulary, int32_t* slots,
         bool known);

  // The label in each slot, in order of first appearance.
  const std::vector<int64_t>& distinct() const { return distinct_; }
  int64_t size() const { return distinct_.size(); }

  // The slot of each row of the forest; -1 for padding.
  const int32_t* slots() const { return slots_; }

 private:
  std::vector<int64_t> distinct_;
  const int32_t* slots_;
};

}  // namespace graft

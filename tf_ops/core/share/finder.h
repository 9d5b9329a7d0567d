// Finds the equal subtrees of a packed forest, and writes out the skeletons of the shared one.
#pragma once

#include <vector>

#include "tf_ops/core/base/runtime.h"
#include "tf_ops/core/base/tensor.h"
#include "tf_ops/core/forest/forest.h"

namespace graft {

// Takes linear time whatever the values are, and never recurses.
class RepeatFinder {
 public:
  // Each of `values` has a row of bytes for each row of the forest.
  RepeatFinder(Runtime& runtime, const Forest& forest, const std::vector<Matrix>& values);

  // For each shared row, the packed row of its first copy. They rise, so where nothing repeats the
  // shared rows are the packed ones.
  const std::vector<int64_t>& firsts() const { return firsts_; }

  int64_t Nodes(Skeleton skeleton) const {
    return skeleton == Skeleton::kWhole ? forest_.size() : trimmed_nodes_;
  }

  // `block` has room for the skeleton's words, and `starts` for one more than the shared rows.
  void Write(Skeleton skeleton, void* block, int64_t* starts) const;

 private:
  void NumberRows();
  void CopyTrimmed(Node* nodes) const;
  void GroupByRow(int64_t count, Node* nodes, int64_t* starts) const;

  const Forest forest_;
  const Buffer<int32_t> rows_;        // Each node's class of equal subtrees, and later its row.
  std::vector<int32_t> first_nodes_;  // Of each class, and later of each row.
  std::vector<int64_t> firsts_;
  int64_t trimmed_nodes_ = 0;
};

}  // namespace graft

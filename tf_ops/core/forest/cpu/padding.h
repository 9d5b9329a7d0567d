#pragma once

#include <cstring>

#include "tf_ops/core/base/runtime.h"
#include "tf_ops/core/base/tensor.h"
#include "tf_ops/core/forest/forest.h"

namespace graft::cpu {

// Zeroes the rows that belong to no node.
inline void ZeroPadding(Runtime& runtime, const Forest& forest, const Matrix& per_node) {
  if (forest.computed() == forest.rows()) return;
  const double padded_share = 1 - static_cast<double>(forest.size()) / forest.rows();
  const double row_cycles = 1 + padded_share * per_node.row_bytes() / 4;
  runtime.ParallelRanges(forest.rows(), row_cycles, [&](int64_t row, int64_t end) {
    while (row < end) {
      while (row < end && forest.IsReal(row)) ++row;
      const int64_t first = row;
      while (row < end && !forest.IsReal(row)) ++row;
      std::memset(per_node.at(first), 0, (row - first) * per_node.row_bytes());
    }
  });
}

}  // namespace graft::cpu

// A maximum sends its gradient to a few nodes of each tree, so the gradients of the layers before
// it are zero in most rows. Those rows need no arithmetic.
#pragma once

#include <algorithm>
#include <cstring>

#include "tf_ops/core/base/runtime.h"
#include "tf_ops/core/base/tensor.h"
#include "tf_ops/core/forest/forest.h"

namespace graft::cpu {

// Whether all of a row's bits are zero. A dense row gives itself away at once.
inline bool IsZeroRow(const Matrix& matrix, int64_t row) {
  const char* const bytes = static_cast<const char*>(matrix.at(row));
  const int64_t count = matrix.row_bytes();
  alignas(64) static constexpr char kZeros[4096] = {};
  for (int64_t at = 0; at < count; at += sizeof kZeros) {
    if (std::memcmp(bytes + at, kZeros, std::min<int64_t>(sizeof kZeros, count - at))) return false;
  }
  return true;
}

// Tells the nodes whose row of a gradient needs arithmetic: all but the repeats, unless enough
// rows are zero to pay for the search.
class LiveRows {
 public:
  LiveRows(Runtime& runtime, const Forest& forest, const Matrix& grad)
      : forest_(forest), live_(runtime, grad.rows) {
    std::fill_n(live_.data(), grad.rows, true);
    if (!LooksSparse(forest, grad)) return;
    runtime.ParallelRanges(grad.rows, 20, [&](int64_t row, int64_t end) {
      for (; row < end; ++row) live_[row] = forest.IsReal(row) && !IsZeroRow(grad, row);
    });
  }

  bool operator[](int64_t row) const { return live_[row]; }
  bool operator()(const Node& node) const { return live_[node.row] & !forest_.IsRepeat(node); }

 private:
  static bool LooksSparse(const Forest& forest, const Matrix& grad) {
    const int64_t samples = std::min<int64_t>(forest.computed(), 64);
    int64_t zeros = 0;
    for (int64_t i = 0; i < samples; ++i) {
      zeros += IsZeroRow(grad, forest.Computed(forest.computed() * i / samples).row);
    }
    return 8 * zeros > samples;
  }

  const Forest forest_;
  Buffer<bool> live_;
};

}  // namespace graft::cpu

// Cuts items into runs of rows, so that one huge item can be reduced by many threads. The cuts
// depend on the item alone, and so does the rounding of its result.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "tf_ops/core/forest/forest.h"

namespace graft {

struct Segment {
  int64_t item, begin, end;
};

struct Segments {
  Segments(const Forest& forest, int64_t max_rows) {
    for (int64_t item = 0; item < forest.items(); ++item) {
      first.push_back(all.size());
      const int64_t end = forest.starts()[item + 1].row;
      for (int64_t row = forest.starts()[item].row; row < end; row += max_rows) {
        all.push_back({item, row, std::min(row + max_rows, end)});
      }
    }
    first.push_back(all.size());
  }

  int64_t size() const { return all.size(); }

  std::vector<Segment> all;
  std::vector<int64_t> first;  // Of each item, and one past the last.
};

}  // namespace graft

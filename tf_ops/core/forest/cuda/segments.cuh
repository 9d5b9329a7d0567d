// A forest's rows in short runs, on the device. A thread takes some columns of one run.
#pragma once

#include "tf_ops/core/cuda/packs.cuh"
#include "tf_ops/core/forest/segments.h"

namespace graft::cuda {

// The host does not know where the items begin, so each item gets the most segments that it could
// need. Its last one may then be empty.
struct SegmentedForest {
  static constexpr int64_t kRows = 128;

  int64_t size() const { return forest.rows() / kRows + forest.items(); }

  // An item's segments end where the next one's begin.
  __device__ int64_t FirstOf(int64_t item) const {
    return forest.starts()[item].row / kRows + item;
  }

  __device__ Segment operator[](int64_t segment) const {
    int64_t item = 0;
    for (int64_t after = forest.items(); after - item > 1;) {
      const int64_t middle = (item + after) / 2;
      (FirstOf(middle) <= segment ? item : after) = middle;
    }
    const int64_t begin = forest.starts()[item].row + (segment - FirstOf(item)) * kRows;
    const int64_t end = forest.starts()[item + 1].row;
    return {item, begin, begin + kRows < end ? begin + kRows : end};
  }

  Forest forest;
};

}  // namespace graft::cuda

// A forest's rows in short segments, on the device, and totals over each item's segments.
#pragma once

#include "tf_ops/core/cuda/runs.cuh"
#include "tf_ops/core/forest/segments.h"

namespace graft::cuda {

// The host does not know where the items begin, so each item gets the most segments that it could
// need. Its last one may then be empty.
struct SegmentedForest {
  static constexpr int64_t kRows = 64;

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

template <class Reduction>
struct SegmentTotals {
  using Total = typename Reduction::Total;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, columns, 1);
    const Segment segment = segments[cell.row];
    Total total{};
    for (int64_t row = segment.begin; row < segment.end; ++row) {
      if (segments.forest.IsReal(row)) reduction.Add(total, segment.item, row, cell.column);
    }
    totals[index] = total;
  }

  __device__ void Add(Total& total, int64_t segment, int64_t column) const {
    total.Add(totals[segment * columns + column]);
  }

  SegmentedForest segments;
  Reduction reduction;
  int64_t columns;
  Total* totals;
};

template <class Reduction>
struct FinishItems {
  Ranges<SegmentTotals<Reduction>> ranges;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, ranges.columns, 1);
    const SegmentedForest& segments = ranges.terms.segments;
    const auto total =
        ranges(segments.FirstOf(cell.row), segments.FirstOf(cell.row + 1), cell.column);
    ranges.terms.reduction.Finish(total, cell.row, cell.column);
  }
};

// The `Reduction` has a Total as for Runs, Add(total, item, real row, column), and
// Finish(total, item, column).
template <class Reduction>
void ReduceItems(Gpu& gpu, const Forest& forest, int64_t columns, const Reduction& reduction) {
  const SegmentedForest segments{forest};
  const Buffer<typename Reduction::Total> totals(gpu, segments.size(), columns);
  const SegmentTotals<Reduction> by_segment{segments, reduction, columns, totals.data()};
  ForEach(gpu, totals.size(), by_segment);
  const Runs runs(gpu, by_segment, segments.size(), columns);
  ForEach(gpu, forest.items() * columns, FinishItems<Reduction>{runs.ranges()});
}

}  // namespace graft::cuda

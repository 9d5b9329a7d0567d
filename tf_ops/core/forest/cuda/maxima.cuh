// Each item's maxima over rows that `Source` reads or computes: first by segment, then by item.
#pragma once

#include "tf_ops/core/forest/beats.h"
#include "tf_ops/core/forest/cuda/segments.cuh"

namespace graft::cuda {

template <class T, int Lanes, class Source>
struct SegmentMaxima {
  SegmentedForest rows;
  Source source;
  int64_t width;
  T* best;
  int32_t* winners;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, width, Lanes);
    const Segment segment = rows[cell.row];
    Pack<T, Lanes> held{};
    Pack<int32_t, Lanes> holders;
    for (int lane = 0; lane < Lanes; ++lane) holders[lane] = -1;
    for (int64_t row = segment.begin; row < segment.end; ++row) {
      if (!rows.forest.IsReal(row)) continue;
      const Pack<T, Lanes> values = source(rows.forest, segment.item, row, cell.column);
      for (int lane = 0; lane < Lanes; ++lane) {
        if (holders[lane] >= 0 && !Beats(values[lane], held[lane])) continue;
        held[lane] = values[lane];
        holders[lane] = rows.forest.IndexOf(segment.item, row);
      }
    }
    reinterpret_cast<Pack<T, Lanes>*>(best)[index] = held;
    reinterpret_cast<Pack<int32_t, Lanes>*>(winners)[index] = holders;
  }
};

template <class T>
struct ItemMaxima {
  SegmentedForest rows;
  int64_t width;
  const T* segment_best;
  const int32_t* segment_winners;
  Array pooled;
  int32_t* winners;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, width, 1);
    T best = 0;
    int32_t winner = -1;
    for (int64_t s = rows.FirstOf(cell.row), end = rows.FirstOf(cell.row + 1); s < end; ++s) {
      const int64_t at = s * width + cell.column;
      if (segment_winners[at] < 0 || (winner >= 0 && !Beats(segment_best[at], best))) continue;
      best = segment_best[at];
      winner = segment_winners[at];
    }
    pooled.Store(index, Pack<T, 1>{{best}});
    winners[index] = winner;
  }
};

template <class T, int Lanes, class Source>
void FindMaxima(Gpu& gpu, const Forest& forest, const Source& source, const Matrix& pooled,
                int32_t* winners) {
  const SegmentedForest segments{forest};
  const int64_t width = pooled.columns;
  const Buffer<T> best(gpu, segments.size(), width);
  const Buffer<int32_t> holders(gpu, segments.size(), width);
  ForEach(gpu, best.size() / Lanes,
          SegmentMaxima<T, Lanes, Source>{segments, source, width, best.data(), holders.data()});
  ForEach(gpu, pooled.rows * width,
          ItemMaxima<T>{segments, width, best.data(), holders.data(), ArrayOf(pooled), winners});
}

}  // namespace graft::cuda

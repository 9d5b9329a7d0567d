// Each item's maxima over rows that `Source` reads or computes.
#pragma once

#include "tf_ops/core/forest/beats.h"
#include "tf_ops/core/forest/cuda/segments.cuh"

namespace graft::cuda {

template <class T, int Lanes, class Source>
struct Maxima {
  struct Total {
    __device__ Total() {
      for (int lane = 0; lane < Lanes; ++lane) holders[lane] = -1;
    }
    __device__ void Offer(int lane, T value, int32_t holder) {
      if (holder < 0 || (holders[lane] >= 0 && !Beats(value, held[lane]))) return;
      held[lane] = value;
      holders[lane] = holder;
    }
    __device__ void Add(const Total& other) {
      for (int lane = 0; lane < Lanes; ++lane) Offer(lane, other.held[lane], other.holders[lane]);
    }

    Pack<T, Lanes> held{};
    Pack<int32_t, Lanes> holders;
  };

  __device__ void Add(Total& total, int64_t item, int64_t row, int64_t pack) const {
    const Pack<T, Lanes> values = source(forest, item, row, pack);
    const int32_t index = forest.IndexOf(item, row);
    for (int lane = 0; lane < Lanes; ++lane) total.Offer(lane, values[lane], index);
  }

  // A lane at a time, since the outputs had no say in the choice of the packs.
  __device__ void Finish(const Total& total, int64_t item, int64_t pack) const {
    for (int lane = 0; lane < Lanes; ++lane) {
      const int64_t at = item * width + pack * Lanes + lane;
      pooled.Store(at, Pack<T, 1>{{total.held[lane]}});
      winners[at] = total.holders[lane];
    }
  }

  Forest forest;
  Source source;
  int64_t width;
  Array pooled;
  int32_t* winners;
};

template <class T, int Lanes, class Source>
void FindMaxima(Gpu& gpu, const Forest& forest, const Source& source, const Matrix& pooled,
                int32_t* winners) {
  ReduceItems(gpu, forest, pooled.columns / Lanes,
              Maxima<T, Lanes, Source>{forest, source, pooled.columns, ArrayOf(pooled), winners});
}

}  // namespace graft::cuda

#include "tf_ops/core/forest/cuda/maxima.cuh"
#include "tf_ops/core/tree_pool/kernels.h"

namespace graft::cuda {
namespace {

template <class T, int Lanes>
struct ReadRow {
  RowPacks<T, Lanes> nodes;
  StoredRows stored;

  __device__ Pack<T, Lanes> operator()(const Forest& forest, int64_t item, int64_t row,
                                       int64_t pack) const {
    return nodes(stored(forest, item, row), pack);
  }
};

template <class T, int Lanes>
struct SumRows {
  using Total = Sums<T, Lanes>;

  __device__ void Add(Total& total, int64_t item, int64_t row, int64_t pack) const {
    if (how.Takes(forest, item, row)) total.Add(0, 1, nodes(row, pack));
  }

  __device__ void Finish(const Total& total, int64_t item, int64_t pack) const {
    Pack<T, Lanes> result = total[0];
    for (int lane = 0; lane < Lanes; ++lane) result[lane] /= how.Divisor(forest, item);
    pooled.Store(item * nodes.width + pack * Lanes, result);
  }

  Forest forest;
  Summation how;
  RowPacks<T, Lanes> nodes;
  Array pooled;
};

template <class T, int Lanes>
struct SpreadSegments {
  SegmentedForest rows;
  Array pooled, nodes;
  int64_t width;
  Summation how;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, width, Lanes);
    const Segment segment = rows[cell.row];
    auto share = pooled.Load<T, Lanes>(segment.item * width + cell.column);
    for (int lane = 0; lane < Lanes; ++lane) share[lane] /= how.Divisor(rows.forest, segment.item);
    for (int64_t row = segment.begin; row < segment.end; ++row) {
      const bool taken = how.Takes(rows.forest, segment.item, row);
      Pack<T, Lanes> values;
      for (int lane = 0; lane < Lanes; ++lane) values[lane] = taken ? share[lane] : 0;
      nodes.Store(row * width + cell.column, values);
    }
  }
};

// The target has been zeroed.
template <class T>
struct CopyWinner {
  Forest forest;
  const int32_t* winners;
  Array pooled, nodes;
  int64_t width;
  bool to_nodes;
  StoredRows stored;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, width, 1);
    const int64_t row = forest.FindRow(cell.row, winners[index]);
    if (row < 0) return;
    if (to_nodes) return nodes.Store(row * width + cell.column, pooled.Load<T, 1>(index));
    pooled.Store(index, nodes.Load<T, 1>(stored(forest, cell.row, row) * width + cell.column));
  }
};

}  // namespace

void Execute(Gpu& gpu, const SumNodes& job) {
  WithFormat(job.pooled, job.nodes.data, [&](auto format) {
    using T = typename decltype(format)::T;
    constexpr int kLanes = decltype(format)::kLanes;
    const int64_t width = job.pooled.columns;
    ReduceItems(
        gpu, job.forest, width / kLanes,
        SumRows<T, kLanes>{job.forest, job.how, {ArrayOf(job.nodes), width}, ArrayOf(job.pooled)});
  });
}

void Execute(Gpu& gpu, const SpreadOverNodes& job) {
  WithFormat(job.nodes, job.pooled.data, [&](auto format) {
    using T = typename decltype(format)::T;
    constexpr int kLanes = decltype(format)::kLanes;
    const SegmentedForest segments{job.forest};
    ForEach(gpu, segments.size() * job.nodes.columns / kLanes,
            SpreadSegments<T, kLanes>{segments, ArrayOf(job.pooled), ArrayOf(job.nodes),
                                      job.nodes.columns, job.how});
  });
}

void Execute(Gpu& gpu, const MaxOfNodes& job) {
  WithFormat(job.pooled, job.nodes.data, [&](auto format) {
    using T = typename decltype(format)::T;
    constexpr int kLanes = decltype(format)::kLanes;
    FindMaxima<T, kLanes>(gpu, job.forest,
                          ReadRow<T, kLanes>{{ArrayOf(job.nodes), job.nodes.columns}, job.stored},
                          job.pooled, job.winners);
  });
}

void Execute(Gpu& gpu, const CopyWinners& job) {
  const Matrix& target = job.to_nodes ? job.nodes : job.pooled;
  gpu.Zero(target.data, target.bytes());
  WithArithmetic(target.dtype, [&](auto type) {
    ForEach(
        gpu, job.pooled.rows * job.pooled.columns,
        CopyWinner<decltype(type)>{job.forest, job.winners, ArrayOf(job.pooled), ArrayOf(job.nodes),
                                   job.pooled.columns, job.to_nodes, job.stored});
  });
}

}  // namespace graft::cuda

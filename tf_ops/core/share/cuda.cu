// Every sum is gathered by the thread that owns its result, so nothing is added to twice.
#include "tf_ops/core/cuda/runs.cuh"
#include "tf_ops/core/share/kernels.h"

namespace graft::cuda {
namespace {

template <class Element>
struct CopyElements {
  SharedNodes forest;
  int64_t columns;
  const Element* rows;
  Element* nodes;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, columns, 1);
    nodes[forest.packed[cell.row].row * columns + cell.column] =
        rows[forest.whole[cell.row].row * columns + cell.column];
  }
};

// The terms of a SumOverNodes. With `winners`, a node counts only in the columns that it won.
template <class T, int Lanes>
struct NodeTerms {
  using Total = Sums<T, Lanes>;

  __device__ int64_t GroupOf(int64_t term) const {
    return job.forest.Row(job.to, job.NodeOf(term));
  }

  __device__ void Add(Total& total, int64_t term, int64_t pack) const {
    const int64_t node = job.NodeOf(term), width = job.target.columns, column = pack * Lanes;
    const T weight = job.Weight<T>(node, column / (width / job.heads));
    if (weight == 0) return;
    const int64_t at = job.forest.Row(job.from, node) * width + column;
    const auto values = Array{job.source.dtype, job.source.data}.Load<T, Lanes>(at);
    const int32_t index = winners ? job.forest.packed.indices()[job.forest.packed[node].row] : 0;
    for (int lane = 0; lane < Lanes; ++lane) {
      if (!winners || winners[at + lane] == index) total.parts[0][lane] += weight * values[lane];
    }
  }

  SumOverNodes job;
  const int32_t* winners;
};

template <class T, int Lanes>
struct StoreTotals {
  Ranges<NodeTerms<T, Lanes>> nodes;
  Array target;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, nodes.columns, 1);
    const SumOverNodes& job = nodes.terms.job;
    target.Store(index * Lanes,
                 nodes(job.Begin(cell.row), job.Begin(cell.row + 1), cell.column)[0]);
  }
};

template <class T>
struct DotSlices {
  SharedNodes forest;
  const T *rows, *pooled;
  T* products;
  int64_t heads, slice;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, heads, 1);
    const auto slice_of = [&](RowsOf kind) {
      return forest.Row(kind, cell.row) * heads + cell.column;
    };
    const T* const row = rows + slice_of(RowsOf::kSubtrees) * slice;
    const T* const of_item = pooled + slice_of(RowsOf::kItems) * slice;
    T sum = 0;
    for (int64_t i = 0; i < slice; ++i) sum += row[i] * of_item[i];
    products[slice_of(RowsOf::kNodes)] = sum;
  }
};

void Sum(Gpu& gpu, const SumOverNodes& job, const int32_t* winners) {
  const Matrix& target = job.target;
  // A thread's columns must lie within one slice.
  const Matrix slices{target.dtype, target.data, target.rows, target.columns / job.heads};
  WithFormat(slices, job.source.data, [&](auto format) {
    using T = typename decltype(format)::T;
    constexpr int kLanes = decltype(format)::kLanes;
    const int64_t packs = target.columns / kLanes;
    const Runs runs(gpu, NodeTerms<T, kLanes>{job, winners}, job.forest.whole.size(), packs);
    ForEach(gpu, target.rows * packs, StoreTotals<T, kLanes>{runs.ranges(), ArrayOf(target)});
  });
}

}  // namespace

void Execute(Gpu& gpu, const CopySharedRows& job) {
  WithElementOf(job.nodes.dtype, [&](auto element) {
    using Element = decltype(element);
    ForEach(gpu, job.nodes.rows * job.nodes.columns,
            CopyElements<Element>{job.forest, job.nodes.columns,
                                  static_cast<const Element*>(job.rows.data),
                                  static_cast<Element*>(job.nodes.data)});
  });
}

void Execute(Gpu& gpu, const SumOverNodes& job) { Sum(gpu, job, nullptr); }

void Execute(Gpu& gpu, const DotWithItems& job) {
  if (job.products.bytes() == 0) return;
  WithArithmetic(job.products.dtype, [&](auto type) {
    using T = decltype(type);
    const int64_t heads = job.products.columns;
    ForEach(gpu, job.products.rows * heads,
            DotSlices<T>{job.forest, static_cast<const T*>(job.rows.data),
                         static_cast<const T*>(job.pooled.data), static_cast<T*>(job.products.data),
                         heads, job.rows.columns / heads});
  });
}

void Execute(Gpu& gpu, const AddToWinners& job) {
  Sum(gpu, {job.forest, RowsOf::kItems, RowsOf::kSubtrees, job.pooled, job.rows}, job.winners);
}

}  // namespace graft::cuda

// As on the CPU: a table with a row for each distinct label, whose rows sum to a node's output.
#include "tf_ops/core/forest/cuda/descendants.cuh"
#include "tf_ops/core/forest/cuda/maxima.cuh"
#include "tf_ops/core/forest/levels.h"
#include "tf_ops/core/tree_encode/kernels.h"

namespace graft::cuda {
namespace {

// Copies rows, picked by `indices` if there are any, and converts them.
template <class T>
struct CopyRows {
  Array source, target;
  const int64_t* indices;
  int64_t width;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, width, 1);
    const int64_t row = indices ? indices[cell.row] : cell.row;
    target.Store(index, source.Load<T, 1>(row * width + cell.column));
  }
};

template <class T>
void Copy(const Gpu& gpu, const Matrix& source, const Matrix& target) {
  ForEach(gpu, source.rows * source.columns,
          CopyRows<T>{ArrayOf(source), ArrayOf(target), nullptr, source.columns});
}

template <class T>
Scratch<T> GatherEmbeddings(Gpu& gpu, const Encoder& encoder) {
  const int64_t count = encoder.labels.size(), features = encoder.embeddings.columns;
  const Buffer<int64_t> labels = Upload(gpu, encoder.labels.distinct().data(), count);
  Scratch<T> gathered(gpu, count, features);
  ForEach(
      gpu, count * features,
      CopyRows<T>{ArrayOf(encoder.embeddings), ArrayOf(gathered.matrix), labels.data(), features});
  return gathered;
}

// As [F, 3 U], in the arithmetic type.
template <class T>
Scratch<T> WideFilters(Gpu& gpu, const Matrix& filters) {
  Scratch<T> wide(gpu, filters.rows / kSides, kSides * filters.columns);
  Copy<T>(gpu, filters, wide.matrix);
  return wide;
}

// What a window's members take from the table.
template <class T, int Lanes>
struct Members {
  using Total = Sums<T, Lanes>;

  __device__ void Add(Total& total, const Node& member, int32_t distance, int64_t pack) const {
    const Weights<T> weights = window.At(distance, member.Position<T>());
    const Pack<T, Lanes>* const sides = table + slots[member.row] * (kSides * packs) + pack;
    if (weights.left != 0) total.Add(0, weights.left, sides[kLeft * packs]);
    if (weights.right != 0) total.Add(0, weights.right, sides[kRight * packs]);
    if (weights.top != 0) total.Add(0, weights.top, sides[kTop * packs]);
  }

  Window window;
  const int32_t* slots;
  const Pack<T, Lanes>* table;
  int64_t packs;
};

template <class T, int Lanes>
struct SumWindow {
  SumBelow<Members<T, Lanes>> below;

  __device__ Pack<T, Lanes> operator()(const Forest& forest, int64_t item, int64_t row,
                                       int64_t pack) const {
    const Node& top = forest[forest.NodeAt(item, row)];
    Sums<T, Lanes> total = below(top, pack);
    below.members().Add(total, top, 0, pack);
    return total[0];
  }
};

// The terms are the rows, sorted by label. A row adds to its label's gradient in each unit whose
// winning window it is a member of.
template <class T, int Lanes>
struct WinningMembers {
  using Total = Sums<T, Lanes, kSides>;

  __device__ void Add(Total& total, int64_t term, int64_t pack) const {
    const int64_t row = rows[term], item = forest.ItemOf(row);
    if (!forest.IsReal(row)) return;
    const int64_t first = item * units + pack * Lanes;
    const Node& member = forest[forest.NodeAt(item, row)];
    for (const Node* top = &member; top; top = window.NextTop(member, top)) {
      const int32_t index = forest.IndexOf(item, top->row);
      for (int lane = 0; lane < Lanes; ++lane) {
        if (winners[first + lane] != index) continue;
        const Weights<T> weights = window.Of<T>(*top, member);
        const T scale = grad.Load<T, 1>(first + lane)[0];
        total.parts[kLeft][lane] += scale * weights.left;
        total.parts[kRight][lane] += scale * weights.right;
        total.parts[kTop][lane] += scale * weights.top;
      }
    }
  }

  Forest forest;
  Window window;
  const int64_t* rows;
  const int32_t* winners;
  Array grad;
  int64_t units;
};

template <class T, int Lanes>
struct StoreTableGrad {
  Ranges<WinningMembers<T, Lanes>> rows;
  const int64_t* starts;  // Each label's first term.
  Pack<T, Lanes>* table_grad;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, rows.columns, 1);
    const auto total = rows(starts[cell.row], starts[cell.row + 1], cell.column);
    for (int side = 0; side < kSides; ++side) {
      table_grad[(cell.row * kSides + side) * rows.columns + cell.column] = total[side];
    }
  }
};

template <class T>
void EncodeItems(Gpu& gpu, const Encoder& encoder, const Matrix& pooled, int32_t* winners) {
  const Forest& forest = encoder.forest;
  const Scratch<T> embeddings = GatherEmbeddings<T>(gpu, encoder);
  const Scratch<T> table(gpu, encoder.labels.size(), kSides * pooled.columns);
  if (embeddings.buffer.size() == 0) {
    gpu.Zero(table.matrix.data, table.matrix.bytes());
  } else {
    const Scratch<T> filters = WideFilters<T>(gpu, encoder.filters);
    gpu.RunGemm(Gemm{embeddings.matrix, filters.matrix, table.matrix, false, false});
  }
  const Buffer<int32_t> slots = Upload(gpu, encoder.labels.slots(), forest.rows());
  WithLanes<T>(kDTypeOf<T>, pooled.columns, {}, [&](auto format) {
    constexpr int kLanes = decltype(format)::kLanes;
    const Members<T, kLanes> members{encoder.window, slots.data(),
                                     static_cast<Pack<T, kLanes>*>(table.matrix.data),
                                     pooled.columns / kLanes};
    const Descendants windows(gpu, forest, encoder.window.reach(), members, members.packs);
    FindMaxima<T, kLanes>(gpu, forest, SumWindow<T, kLanes>{windows.sums()}, pooled, winners);
  });
}

template <class T>
Scratch<T> TableGrad(Gpu& gpu, const EncodeBack& job) {
  const Encoder& encoder = job.encoder;
  const int64_t labels = encoder.labels.size(), units = job.grad.columns;
  std::vector<int64_t> sorted(encoder.forest.rows());
  // The slots of padding are not checked. Those that are out of range go last, and are left out.
  const std::vector<int64_t> bounds = SortByLevel(
      sorted.size(),
      [&](int64_t row) { return std::min<int64_t>(uint32_t(encoder.labels.slots()[row]), labels); },
      [&](int64_t row, int64_t term) { sorted[term] = row; });
  const Buffer<int64_t> rows = Upload(gpu, sorted.data(), bounds[labels]);
  const Buffer<int64_t> starts = Upload(gpu, bounds.data(), labels + 1);

  Scratch<T> table_grad(gpu, labels, kSides * units);
  WithLanes<T>(kDTypeOf<T>, units, {}, [&](auto format) {
    constexpr int kLanes = decltype(format)::kLanes;
    const WinningMembers<T, kLanes> members{encoder.forest, encoder.window,    rows.data(),
                                            job.winners,    ArrayOf(job.grad), units};
    const Runs runs(gpu, members, rows.size(), units / kLanes);
    ForEach(gpu, labels * units / kLanes,
            StoreTableGrad<T, kLanes>{runs.ranges(), starts.data(),
                                      static_cast<Pack<T, kLanes>*>(table_grad.matrix.data)});
  });
  return table_grad;
}

template <class T>
void EncodeGrad(Gpu& gpu, const EncodeBack& job) {
  const Scratch<T> table_grad = TableGrad<T>(gpu, job);
  if (job.rows_grad.bytes() > 0) {
    const Scratch<T> filters = WideFilters<T>(gpu, job.encoder.filters);
    const Scratch<T> rows(gpu, job.encoder.labels.size(), job.rows_grad.columns);
    gpu.RunGemm(Gemm{table_grad.matrix, filters.matrix, rows.matrix, false, false,
                     /*transpose_b=*/true});
    Copy<T>(gpu, rows.matrix, job.rows_grad);
  }
  if (job.filters_grad.bytes() > 0) {
    const Scratch<T> embeddings = GatherEmbeddings<T>(gpu, job.encoder);
    const Scratch<T> sums(gpu, embeddings.matrix.columns, table_grad.matrix.columns);
    gpu.RunGemm(Gemm{embeddings.matrix, table_grad.matrix, sums.matrix, true, false});
    Copy<T>(gpu, sums.matrix, job.filters_grad);
  }
}

}  // namespace

void Execute(Gpu& gpu, const Encode& job) {
  if (job.pooled.bytes() == 0) return;
  WithArithmetic(job.pooled.dtype, [&](auto type) {
    EncodeItems<decltype(type)>(gpu, job.encoder, job.pooled, job.winners);
  });
}

void Execute(Gpu& gpu, const EncodeBack& job) {
  gpu.Zero(job.rows_grad.data, job.rows_grad.bytes());
  if (job.encoder.labels.size() == 0 || job.encoder.filters.bytes() == 0) {
    return gpu.Zero(job.filters_grad.data, job.filters_grad.bytes());
  }
  WithArithmetic(job.grad.dtype, [&](auto type) { EncodeGrad<decltype(type)>(gpu, job); });
}

}  // namespace graft::cuda

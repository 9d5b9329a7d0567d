// The features' part of all gates is one product. Then each level takes a product that gives each
// child's message to its parent, and a kernel for its cells:
//
//   child-sum   h @ R                      4 U columns
//   ordered     h @ [R_left | R_right]    10 U columns, which the parent mixes by position
//
// Working matrices have a row for each place or for each edge of the LevelPlan.
#include "tf_ops/core/tree_lstm/kernels.h"
#include "tf_ops/core/tree_lstm/level_kernels.cuh"

namespace graft::cuda {
namespace {

using namespace lstm;

// Copies each element of `given` to its cell of `working`, or back. `given` is [sides * rows,
// columns], and its sides go next to one another.
template <class T>
struct Arrange {
  Array given;
  T* working;
  int64_t rows, columns, row_stride;
  bool back;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, columns, 1);
    const int64_t column = cell.row / rows * columns + cell.column;
    T& value = working[cell.row % rows * row_stride + column];
    if (back) return given.Store(index, Pack<T, 1>{{value}});
    value = given.Load<T, 1>(index)[0];
  }
};

// Takes rows to their places, with a last feature of 1 for the bias.
template <class T>
struct CollectFeatures {
  const Place* places;
  Array nodes;
  T* features;
  int64_t width;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, width + 1, 1);
    const int64_t at = places[cell.row].row * width + cell.column;
    features[index] = cell.column == width ? 1 : nodes.Load<T, 1>(at)[0];
  }
};

template <class T>
struct PlaceRows {
  const Place* places;
  const T* rows;
  Array output;
  int64_t width;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, width, 1);
    output.Store(places[cell.row].row * width + cell.column, Pack<T, 1>{{rows[index]}});
  }
};

template <class T>
class Recursion {
 public:
  Recursion(Gpu& gpu, const Lstm& lstm)
      : gpu_(gpu),
        lstm_(lstm),
        units_(lstm.units()),
        size_(lstm.forest.computed()),
        message_width_(lstm.recurrent.rows / units_ * lstm.recurrent.columns),
        plan_(lstm.forest),
        places_(Upload(gpu, plan_.places.data(), plan_.places.size())),
        edges_(Upload(gpu, plan_.edges.data(), plan_.edges.size())),
        uses_(Upload(gpu, plan_.uses.data(), plan_.uses.size())),
        features_(gpu, size_, lstm.nodes.columns + 1),
        gates_(gpu, size_, lstm.kernel.columns),
        messages_(gpu, plan_.Largest(&LevelPlan::Edges), message_width_),
        for_children_(gpu, plan_.Largest(&LevelPlan::Width), 2 * units_),
        edge_hidden_(gpu, edges_.size(), units_),
        edge_cells_(gpu, edges_.size(), units_) {
    ForEach(gpu, features_.buffer.size(),
            CollectFeatures<T>{places_.data(), ArrayOf(lstm.nodes), features_.buffer.data(),
                               lstm.nodes.columns});
  }

  void Forward(const Recur& job) const {
    const Scratch<T> kernel(gpu_, features_.matrix.columns, lstm_.kernel.columns);
    const Scratch<T> recurrent(gpu_, units_, message_width_);
    Zero(kernel.matrix);
    CopyKernel(lstm_.kernel, lstm_.bias, kernel, false);
    CopyRecurrent(lstm_.recurrent, recurrent, false);
    gpu_.RunGemm(Gemm{features_.matrix, kernel.matrix, gates_.matrix, false, false});
    for (int64_t level = 0; level < plan_.levels(); ++level) {
      if (const int64_t edges = plan_.Edges(level)) {
        gpu_.RunGemm(Gemm{HiddenOf(level), recurrent.matrix, messages_.Top(edges), false, false});
      }
      Finish(job, level);
    }
  }

  void Backward(const RecurBack& job) const {
    const Scratch<T> recurrent(gpu_, units_, message_width_), sums(gpu_, units_, message_width_);
    const Scratch<T> children_hidden(gpu_, plan_.Largest(&LevelPlan::Edges), units_);
    CopyRecurrent(lstm_.recurrent, recurrent, false);
    Zero(sums.matrix);
    for (int64_t level = plan_.levels() - 1; level >= 0; --level) {
      Unfinish(job, level, children_hidden.matrix);
      const Matrix messages = messages_.Top(plan_.Edges(level));
      if (messages.rows == 0) continue;
      gpu_.RunGemm(
          Gemm{messages, recurrent.matrix, HiddenOf(level), false, false, /*transpose_b=*/true});
      gpu_.RunGemm(Gemm{children_hidden.Top(messages.rows), messages, sums.matrix, true, true});
    }
    CopyRecurrent(job.recurrent_grad, sums, true);

    const Scratch<T> kernel_sums(gpu_, features_.matrix.columns, lstm_.kernel.columns);
    gpu_.RunGemm(Gemm{features_.matrix, gates_.matrix, kernel_sums.matrix, true, false});
    CopyKernel(job.kernel_grad, job.bias_grad, kernel_sums, true);
    if (job.nodes_grad.bytes() > 0) GiveNodesGrad(job.nodes_grad);
  }

 private:
  void Finish(const Recur& job, int64_t index) const {
    const Level<T> level = LevelAt(index, job.state);
    const int64_t threads = plan_.Width(index) * units_, edges = EdgesForRuns(index);
    const Runs messages(gpu_, MessageTerms<T>{level}, edges, units_);
    const ReceiveMessages<T> receive{messages.ranges()};
    if (edges > 0) ForEach(gpu_, threads, receive);
    const Runs kept(gpu_, KeptTerms<T>{level}, edges, units_);
    ForEach(
        gpu_, threads,
        FinishCells<T>{receive, edges > 0, kept.ranges(), ArrayOf(job.hidden), ArrayOf(job.cells)});
    if (plan_.Most(&Place::uses, index) > 1) {
      ForEach(gpu_, plan_.Uses(index) * units_, CopyToRepeats<T>{level});
    }
  }

  void Unfinish(const RecurBack& job, int64_t index, const Matrix& children_hidden) const {
    const Level<T> level = LevelAt(index, job.state);
    const Runs uses(gpu_, UseTerms<T>{level}, UsesForRuns(index), units_);
    const Runs forgets(gpu_, ForgetTerms<T>{level}, EdgesForRuns(index), units_);
    ForEach(gpu_, plan_.Width(index) * units_,
            UnfinishCells<T>{uses.ranges(), forgets.ranges(), ArrayOf(job.hidden_grad),
                             ArrayOf(job.cells_grad)});
    ForEach(gpu_, plan_.Edges(index) * units_, GiveToChildren<T>{{level}, Of(children_hidden)});
  }

  void GiveNodesGrad(const Matrix& nodes_grad) const {
    const int64_t features = nodes_grad.columns;
    const Scratch<T> kernel(gpu_, features, lstm_.kernel.columns), rows(gpu_, size_, features);
    Copy(lstm_.kernel, features, kernel.buffer.data(), lstm_.kernel.columns, false);
    gpu_.RunGemm(
        Gemm{gates_.matrix, kernel.matrix, rows.matrix, false, false, /*transpose_b=*/true});
    ForEach(gpu_, rows.buffer.size(),
            PlaceRows<T>{places_.data(), rows.buffer.data(), ArrayOf(nodes_grad), features});
  }

  void Copy(const Matrix& given, int64_t rows, T* working, int64_t row_stride, bool back) const {
    ForEach(gpu_, given.rows * given.columns,
            Arrange<T>{ArrayOf(given), working, rows, given.columns, row_stride, back});
  }

  void CopyRecurrent(const Matrix& recurrent, const Scratch<T>& working, bool back) const {
    Copy(recurrent, units_, working.buffer.data(), message_width_, back);
  }

  // The bias is the last row of `working`.
  void CopyKernel(const Matrix& kernel, const Matrix& bias, const Scratch<T>& working,
                  bool back) const {
    Copy(kernel, kernel.rows, working.buffer.data(), kernel.columns, back);
    Copy(bias, 1, working.buffer.data() + kernel.rows * kernel.columns, 0, back);
  }

  Level<T> LevelAt(int64_t level, const Matrix& state) const {
    return {places_.data(),
            edges_.data(),
            uses_.data(),
            plan_.starts[level],
            plan_.FirstEdge(level),
            plan_.FirstUse(level),
            lstm_.ordered,
            Of(gates_.matrix),
            Of(edge_hidden_.matrix),
            Of(edge_cells_.matrix),
            Of(messages_.matrix),
            Of(for_children_.matrix),
            {static_cast<T*>(state.data), kStateBlocks, units_}};
  }

  // How many terms to give to Runs: none if all ranges are short, which saves its launches.
  int64_t EdgesForRuns(int64_t level) const {
    return plan_.Most(&Place::children, level) > kShortRange ? plan_.Edges(level) : 0;
  }
  int64_t UsesForRuns(int64_t level) const {
    return plan_.Most(&Place::uses, level) > kShortRange ? plan_.Uses(level) : 0;
  }

  Matrix HiddenOf(int64_t level) const {
    return {kDTypeOf<T>, edge_hidden_.matrix.at(plan_.FirstEdge(level)), plan_.Edges(level),
            units_};
  }
  Blocks<T> Of(const Matrix& matrix) const {
    return {static_cast<T*>(matrix.data), matrix.columns / units_, units_};
  }
  void Zero(const Matrix& matrix) const { gpu_.Zero(matrix.data, matrix.bytes()); }

  Gpu& gpu_;
  const Lstm& lstm_;
  const int64_t units_, size_, message_width_;
  const LevelPlan plan_;
  const Buffer<Place> places_;
  const Buffer<LevelPlan::Edge> edges_;
  const Buffer<LevelPlan::Use> uses_;
  const Scratch<T> features_, gates_, messages_, for_children_, edge_hidden_, edge_cells_;
};

void ZeroAll(Gpu& gpu, std::initializer_list<Matrix> matrices) {
  for (const Matrix& matrix : matrices) gpu.Zero(matrix.data, matrix.bytes());
}

}  // namespace

void Execute(Gpu& gpu, const Recur& job) {
  ZeroAll(gpu, {job.hidden, job.cells, job.state});
  if (job.of.forest.size() == 0 || job.of.units() == 0) return;
  WithArithmetic(job.hidden.dtype,
                 [&](auto type) { Recursion<decltype(type)>(gpu, job.of).Forward(job); });
}

void Execute(Gpu& gpu, const RecurBack& job) {
  ZeroAll(gpu, {job.nodes_grad, job.kernel_grad, job.recurrent_grad, job.bias_grad});
  if (job.of.forest.size() == 0) return;
  WithArithmetic(job.hidden_grad.dtype,
                 [&](auto type) { Recursion<decltype(type)>(gpu, job.of).Backward(job); });
}

}  // namespace graft::cuda

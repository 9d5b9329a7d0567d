// The features' part of all gates is one product. Then each level takes a product that gives each
// child's message to its parent, and a kernel for its cells:
//
//   child-sum   h @ R                      4 U columns
//   ordered     h @ [R_left | R_right]    10 U columns, which the parent mixes by position
//
// Working matrices have a row for each place or for each edge of the LevelPlan.
#include <cmath>

#include "tf_ops/core/cuda/long_sums.cuh"
#include "tf_ops/core/tree_lstm/kernels.h"
#include "tf_ops/core/tree_lstm/level_plan.h"

namespace graft::cuda {
namespace {

// The blocks of the kernel's columns.
enum Gate { kGateI, kGateF, kGateC, kGateO, kGates };

template <class T>
__device__ T Sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

// A matrix of T whose columns are blocks of `units`.
template <class T>
struct Blocks {
  __device__ T& operator()(int64_t row, int64_t block, int64_t unit) const {
    return data[(row * count + block) * units + unit];
  }

  T* data;
  int64_t count, units;
};

template <class T>
Blocks<T> BlocksOf(const Matrix& matrix, int64_t units) {
  return {static_cast<T*>(matrix.data), matrix.columns / units, units};
}

using Place = LevelPlan::Place;

// A LevelPlan on the device.
struct Graph {
  const Place* places;
  const LevelPlan::Edge* edges;
  const int64_t* uses;
};

// A node's children, and where their messages lie.
template <class T>
struct Messages {
  // The ordered cell has f_right after f_left, and all five gates once for each side.
  __device__ int Block(Gate gate, int side) const {
    return ordered ? 5 * side + gate + (gate > kGateF) : gate;
  }
  __device__ T Weight(const Place& parent, int32_t rank, int side) const {
    Node child{};
    child.rank = rank;
    child.siblings = parent.children;
    return !ordered ? 1 : side == 0 ? 1 - child.Position<T>() : child.Position<T>();
  }
  __device__ T& At(const Place& parent, int32_t rank, int block, int64_t unit) const {
    return rows(parent.first_edge + rank - first, block, unit);
  }
  __device__ int sides() const { return 1 + ordered; }

  Blocks<T> rows;
  int64_t first;  // The edge of row 0.
  bool ordered;
};

template <class T>
struct FinishCells {
  Graph graph;
  int64_t first;
  Messages<T> messages;
  Blocks<T> gates, edge_cells, edge_hidden, state;
  Array hidden_output, cells_output;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, gates.units, 1);
    const int64_t place = first + cell.row, unit = cell.column;
    const Place own = graph.places[place];
    LongSums<T, kGates + 1> sums;  // The last is the ordered cell's f_right.
    for (int32_t k = 0; k < own.children; ++k, sums.EndTerm()) {
      for (int side = 0; side < messages.sides(); ++side) {
        const T weight = messages.Weight(own, k, side);
        for (int gate = 0; gate < kGates; ++gate) {
          sums[gate] += weight * messages.At(own, k, messages.Block(Gate(gate), side), unit);
        }
        if (!messages.ordered) continue;
        sums[kGates] += weight * messages.At(own, k, messages.Block(kGateF, side) + 1, unit);
      }
    }
    const auto summed = sums.template Result<kGates + 1>();

    LongSums<T, 1> kept;
    for (int32_t k = 0; k < own.children; ++k, kept.EndTerm()) {
      const T recurrent = messages.ordered ? messages.Weight(own, k, 0) * summed[kGateF] +
                                                 messages.Weight(own, k, 1) * summed[kGates]
                                           : messages.At(own, k, kGateF, unit);
      const T forget = Sigmoid(gates(place, kGateF, unit) + recurrent);
      kept[0] += forget * edge_cells(own.first_edge + k, 0, unit);
      if (state.data) state(0, graph.edges[own.first_edge + k].forgotten, unit) = forget;
    }

    const T input = Sigmoid(gates(place, kGateI, unit) + summed[kGateI]);
    const T candidate = std::tanh(gates(place, kGateC, unit) + summed[kGateC]);
    const T output = Sigmoid(gates(place, kGateO, unit) + summed[kGateO]);
    const T c = input * candidate + kept.template Result<1>()[0], h = output * std::tanh(c);
    for (int64_t use = own.first_use; use < own.first_use + own.uses; ++use) {
      edge_cells(graph.uses[use], 0, unit) = c;
      edge_hidden(graph.uses[use], 0, unit) = h;
    }
    hidden_output.Store(own.row * gates.units + unit, Pack<T, 1>{{h}});
    if (cells_output.data) cells_output.Store(own.row * gates.units + unit, Pack<T, 1>{{c}});
    if (!state.data) return;
    state(own.row, kCell, unit) = c;
    state(own.row, kHidden, unit) = h;
    state(own.row, kInputGate, unit) = input;
    state(own.row, kCandidate, unit) = candidate;
    state(own.row, kOutputGate, unit) = output;
  }
};

// The transpose of FinishCells. `messages` gets the gradients of the children's messages, and
// `children_hidden` their h, for the recurrent kernel's gradient.
template <class T>
struct UnfinishCells {
  Graph graph;
  int64_t first;
  Messages<T> messages;
  Blocks<T> state, inherited_hidden, inherited_cell, children_hidden, gates;
  Array hidden_grad, cells_grad;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, gates.units, 1);
    const int64_t place = first + cell.row, unit = cell.column;
    const Place own = graph.places[place];
    const int64_t at = own.row * gates.units + unit;
    const T input = state(own.row, kInputGate, unit), output = state(own.row, kOutputGate, unit);
    const T candidate = state(own.row, kCandidate, unit);
    const T squashed = std::tanh(state(own.row, kCell, unit));
    LongSums<T, 2> from_parents;
    for (int64_t use = own.first_use; use < own.first_use + own.uses; ++use) {
      from_parents[0] += inherited_hidden(graph.uses[use], 0, unit);
      from_parents[1] += inherited_cell(graph.uses[use], 0, unit);
      from_parents.EndTerm();
    }
    const auto inherited = from_parents.template Result<2>();
    const T of_hidden = hidden_grad.Load<T, 1>(at)[0] + inherited[0];
    const T of_cell = (cells_grad.data ? cells_grad.Load<T, 1>(at)[0] : 0) + inherited[1] +
                      of_hidden * output * (1 - squashed * squashed);

    LongSums<T, 2> sums;  // Of the forget gates' gradients: plain, and times the position.
    for (int32_t k = 0; k < own.children; ++k, sums.EndTerm()) {
      const int64_t child = own.first_edge + k, row = graph.edges[child].row;
      const T forget = state(0, graph.edges[child].forgotten, unit);
      const T of_forget = of_cell * forget * state(row, kCell, unit) * (1 - forget);
      inherited_cell(child, 0, unit) = of_cell * forget;
      children_hidden(child - messages.first, 0, unit) = state(row, kHidden, unit);
      sums[0] += of_forget;
      sums[1] += messages.Weight(own, k, 1) * of_forget;
      if (!messages.ordered) messages.At(own, k, kGateF, unit) = of_forget;
    }
    const auto of_forget = sums.template Result<2>();
    const T grads[kGates] = {of_cell * candidate * input * (1 - input), of_forget[0],
                             of_cell * input * (1 - candidate * candidate),
                             of_hidden * squashed * output * (1 - output)};
    for (int gate = 0; gate < kGates; ++gate) gates(place, gate, unit) = grads[gate];

    for (int32_t k = 0; k < own.children; ++k) {
      for (int side = 0; side < messages.sides(); ++side) {
        const auto give = [&](int block, T grad) {
          messages.At(own, k, block, unit) = messages.Weight(own, k, side) * grad;
        };
        for (int gate = 0; gate < kGates; ++gate) {
          if (gate != kGateF) give(messages.Block(Gate(gate), side), grads[gate]);
        }
        if (!messages.ordered) continue;
        give(messages.Block(kGateF, side), of_forget[0] - of_forget[1]);
        give(messages.Block(kGateF, side) + 1, of_forget[1]);
      }
    }
  }
};

// Copies each element of `given` to its cell of `working`, or back. `given` is [sides * rows,
// columns], and its sides go next to one another.
template <class T>
struct Arrange {
  Array given;
  T* working;
  int64_t rows, columns, row_stride, column_stride;
  bool back;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, columns, 1);
    const int64_t column = cell.row / rows * columns + cell.column;
    T& value = working[cell.row % rows * row_stride + column * column_stride];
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
        messages_(gpu, plan_.MostEdges(), message_width_),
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
    Copy(lstm_.recurrent, units_, recurrent.buffer.data(), message_width_, 1, false);
    gpu_.RunGemm(Gemm{features_.matrix, kernel.matrix, gates_.matrix, false, false});
    for (int64_t level = 0; level < plan_.levels(); ++level) {
      if (const int64_t edges = plan_.Edges(level)) {
        gpu_.RunGemm(Gemm{HiddenOf(level), recurrent.matrix, messages_.Top(edges), false, false});
      }
      ForEach(gpu_, plan_.Width(level) * units_,
              FinishCells<T>{graph(), plan_.starts[level], MessagesTo(level), Of(gates_.matrix),
                             Of(edge_cells_.matrix), Of(edge_hidden_.matrix), StateOf(job.state),
                             ArrayOf(job.hidden), ArrayOf(job.cells)});
    }
  }

  // Here `gates_`, `messages_` and the edges' matrices hold gradients.
  void Backward(const RecurBack& job) const {
    const Scratch<T> transposed(gpu_, message_width_, units_), sums(gpu_, units_, message_width_);
    const Scratch<T> children_hidden(gpu_, plan_.MostEdges(), units_);
    Copy(lstm_.recurrent, units_, transposed.buffer.data(), 1, units_, false);
    Zero(sums.matrix);
    for (int64_t level = plan_.levels() - 1; level >= 0; --level) {
      ForEach(gpu_, plan_.Width(level) * units_,
              UnfinishCells<T>{graph(), plan_.starts[level], MessagesTo(level), StateOf(job.state),
                               Of(edge_hidden_.matrix), Of(edge_cells_.matrix),
                               Of(children_hidden.matrix), Of(gates_.matrix),
                               ArrayOf(job.hidden_grad), ArrayOf(job.cells_grad)});
      const Matrix messages = messages_.Top(plan_.Edges(level));
      if (messages.rows == 0) continue;
      gpu_.RunGemm(Gemm{messages, transposed.matrix, HiddenOf(level), false, false});
      gpu_.RunGemm(Gemm{children_hidden.Top(messages.rows), messages, sums.matrix, true, true});
    }
    Copy(job.recurrent_grad, units_, sums.buffer.data(), message_width_, 1, true);

    const Scratch<T> kernel_sums(gpu_, features_.matrix.columns, lstm_.kernel.columns);
    gpu_.RunGemm(Gemm{features_.matrix, gates_.matrix, kernel_sums.matrix, true, false});
    CopyKernel(job.kernel_grad, job.bias_grad, kernel_sums, true);
    if (job.nodes_grad.bytes() > 0) GiveNodesGrad(job.nodes_grad);
  }

 private:
  void GiveNodesGrad(const Matrix& nodes_grad) const {
    const int64_t features = nodes_grad.columns;
    const Scratch<T> transposed(gpu_, lstm_.kernel.columns, features), rows(gpu_, size_, features);
    Copy(lstm_.kernel, features, transposed.buffer.data(), 1, features, false);
    gpu_.RunGemm(Gemm{gates_.matrix, transposed.matrix, rows.matrix, false, false});
    ForEach(gpu_, rows.buffer.size(),
            PlaceRows<T>{places_.data(), rows.buffer.data(), ArrayOf(nodes_grad), features});
  }

  void Copy(const Matrix& given, int64_t rows, T* working, int64_t row_stride,
            int64_t column_stride, bool back) const {
    ForEach(
        gpu_, given.rows * given.columns,
        Arrange<T>{ArrayOf(given), working, rows, given.columns, row_stride, column_stride, back});
  }

  // The bias is the last row of `working`.
  void CopyKernel(const Matrix& kernel, const Matrix& bias, const Scratch<T>& working,
                  bool back) const {
    Copy(kernel, kernel.rows, working.buffer.data(), kernel.columns, 1, back);
    Copy(bias, 1, working.buffer.data() + kernel.rows * kernel.columns, 0, 1, back);
  }

  Graph graph() const { return {places_.data(), edges_.data(), uses_.data()}; }
  Matrix HiddenOf(int64_t level) const {
    return {kDTypeOf<T>, edge_hidden_.matrix.at(plan_.FirstEdge(level)), plan_.Edges(level),
            units_};
  }
  Blocks<T> StateOf(const Matrix& state) const {
    return {static_cast<T*>(state.data), kStateBlocks, units_};
  }
  Blocks<T> Of(const Matrix& matrix) const { return BlocksOf<T>(matrix, units_); }
  void Zero(const Matrix& matrix) const { gpu_.Zero(matrix.data, matrix.bytes()); }
  Messages<T> MessagesTo(int64_t level) const {
    return {Of(messages_.matrix), plan_.FirstEdge(level), lstm_.ordered};
  }

  Gpu& gpu_;
  const Lstm& lstm_;
  const int64_t units_, size_, message_width_;
  const LevelPlan plan_;
  const Buffer<Place> places_;
  const Buffer<LevelPlan::Edge> edges_;
  const Buffer<int64_t> uses_;
  const Scratch<T> features_, gates_, messages_, edge_hidden_, edge_cells_;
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

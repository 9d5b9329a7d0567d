// The Tree-LSTM's kernels for one level of a LevelPlan. A thread takes one unit of one place, edge
// or use. Sums over a node's children, or over its uses, go through Runs.
#pragma once

#include <cmath>

#include "tf_ops/core/cuda/runs.cuh"
#include "tf_ops/core/tree_lstm/level_plan.h"

namespace graft::cuda::lstm {

// The blocks of the kernel's columns.
enum Gate { kGateI, kGateF, kGateC, kGateO, kGates };

using Place = LevelPlan::Place;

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

// The level's places, edges and uses are numbered from 0 here. Going back, the matrices other than
// the state hold gradients.
template <class T>
struct Level {
  __device__ const Place& PlaceAt(int64_t place) const { return places[first_place + place]; }
  __device__ const LevelPlan::Edge& EdgeAt(int64_t edge) const { return edges[first_edge + edge]; }
  __device__ const LevelPlan::Use& UseAt(int64_t use) const { return uses[first_use + use]; }
  __device__ int64_t ParentOf(int64_t edge) const { return EdgeAt(edge).parent - first_place; }
  __device__ T& GateAt(int64_t place, int gate, int64_t unit) const {
    return gates(first_place + place, gate, unit);
  }

  template <class Terms>
  __device__ typename Terms::Total OverChildren(const Ranges<Terms>& ranges, int64_t place,
                                                int64_t unit) const {
    const int64_t begin = PlaceAt(place).first_edge - first_edge;
    return ranges(begin, begin + PlaceAt(place).children, unit);
  }

  // How much of the ordered cell's right side a child gets. The left side has the rest.
  __device__ T Rightness(int64_t edge) const {
    const Place& parent = PlaceAt(ParentOf(edge));
    Node child{};
    child.rank = first_edge + edge - parent.first_edge;
    child.siblings = parent.children;
    return ordered ? child.Position<T>() : 0;
  }

  // The ordered cell has f_right after f_left, and all five gates once for each side. As a `gate`,
  // kGates means f_right.
  __device__ T& Message(int64_t edge, int gate, int side, int64_t unit) const {
    const int block = gate == kGates ? kGateF + 1 : gate + (ordered && gate > kGateF);
    return messages(edge, (kGates + 1) * side + block, unit);
  }

  const Place* places;
  const LevelPlan::Edge* edges;
  const LevelPlan::Use* uses;
  int64_t first_place, first_edge, first_use;
  bool ordered;
  Blocks<T> gates;                    // For all levels' places.
  Blocks<T> edge_hidden, edge_cells;  // For all levels' edges.
  Blocks<T> messages;                 // For this level's edges.
  Blocks<T> for_children;             // Two blocks for each of this level's places.
  Blocks<T> state;                    // For the forest's rows. It may be null going forward.
};

template <class T>
struct MessageTerms {
  using Total = Sums<T, 1, kGates + 1>;

  __device__ int64_t GroupOf(int64_t edge) const { return level.ParentOf(edge); }

  __device__ void Add(Total& total, int64_t edge, int64_t unit) const {
    const T right = level.Rightness(edge);
    for (int gate = 0; gate <= kGates; ++gate) {
      if (gate == kGates && !level.ordered) break;
      total.parts[gate][0] += (1 - right) * level.Message(edge, gate, 0, unit);
      if (level.ordered) total.parts[gate][0] += right * level.Message(edge, gate, 1, unit);
    }
  }

  Level<T> level;
};

// Adds the children's messages to a place's gates, and leaves f_left and f_right for the children.
template <class T>
struct ReceiveMessages {
  Ranges<MessageTerms<T>> messages;

  __device__ void operator()(int64_t index) const {
    const Level<T>& level = messages.terms.level;
    const Cell cell(index, level.gates.units, 1);
    const int64_t place = cell.row, unit = cell.column;
    if (level.PlaceAt(place).children == 0) return;
    const auto sums = level.OverChildren(messages, place, unit);
    level.GateAt(place, kGateI, unit) += sums[kGateI][0];
    level.GateAt(place, kGateC, unit) += sums[kGateC][0];
    level.GateAt(place, kGateO, unit) += sums[kGateO][0];
    level.for_children(place, 0, unit) = sums[kGateF][0];
    level.for_children(place, 1, unit) = sums[kGates][0];
  }
};

// What a parent keeps of each child's cell. This also puts the forget gates into the state.
template <class T>
struct KeptTerms {
  using Total = Sums<T, 1>;

  __device__ int64_t GroupOf(int64_t edge) const { return level.ParentOf(edge); }

  __device__ void Add(Total& total, int64_t edge, int64_t unit) const {
    const int64_t parent = level.ParentOf(edge);
    const T right = level.Rightness(edge);
    const T recurrent = level.ordered ? (1 - right) * level.for_children(parent, 0, unit) +
                                            right * level.for_children(parent, 1, unit)
                                      : level.Message(edge, kGateF, 0, unit);
    const T forget = Sigmoid(level.GateAt(parent, kGateF, unit) + recurrent);
    total.parts[0][0] += forget * level.edge_cells(level.first_edge + edge, 0, unit);
    if (level.state.data) level.state(0, level.EdgeAt(edge).forgotten, unit) = forget;
  }

  Level<T> level;
};

// A place's h and c go to the edge of its first use.
template <class T>
struct FinishCells {
  ReceiveMessages<T> receive;
  bool has_received;  // Otherwise this kernel does that too, which saves a launch.
  Ranges<KeptTerms<T>> kept;
  Array hidden_output, cells_output;

  __device__ void operator()(int64_t index) const {
    if (!has_received) receive(index);
    const Level<T>& level = kept.terms.level;
    const Cell cell(index, level.gates.units, 1);
    const int64_t place = cell.row, unit = cell.column;
    const Place own = level.PlaceAt(place);
    const T input = Sigmoid(level.GateAt(place, kGateI, unit));
    const T candidate = std::tanh(level.GateAt(place, kGateC, unit));
    const T output = Sigmoid(level.GateAt(place, kGateO, unit));
    const T c = input * candidate + level.OverChildren(kept, place, unit)[0][0];
    const T h = output * std::tanh(c);
    if (own.uses > 0) {
      level.edge_cells(level.uses[own.first_use].edge, 0, unit) = c;
      level.edge_hidden(level.uses[own.first_use].edge, 0, unit) = h;
    }
    const int64_t at = own.row * level.gates.units + unit;
    hidden_output.Store(at, Pack<T, 1>{{h}});
    if (cells_output.data) cells_output.Store(at, Pack<T, 1>{{c}});
    if (!level.state.data) return;
    level.state(own.row, kCell, unit) = c;
    level.state(own.row, kHidden, unit) = h;
    level.state(own.row, kInputGate, unit) = input;
    level.state(own.row, kCandidate, unit) = candidate;
    level.state(own.row, kOutputGate, unit) = output;
  }
};

template <class T>
struct CopyToRepeats {
  Level<T> level;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, level.gates.units, 1);
    const LevelPlan::Use use = level.UseAt(cell.row);
    const int64_t first = level.uses[level.places[use.place].first_use].edge;
    if (use.edge == first) return;
    level.edge_cells(use.edge, 0, cell.column) = level.edge_cells(first, 0, cell.column);
    level.edge_hidden(use.edge, 0, cell.column) = level.edge_hidden(first, 0, cell.column);
  }
};

// The gradients of h and of c that a place inherits through each use.
template <class T>
struct UseTerms {
  using Total = Sums<T, 1, 2>;

  __device__ int64_t GroupOf(int64_t use) const { return level.UseAt(use).place; }

  __device__ void Add(Total& total, int64_t use, int64_t unit) const {
    total.parts[0][0] += level.edge_hidden(level.UseAt(use).edge, 0, unit);
    total.parts[1][0] += level.edge_cells(level.UseAt(use).edge, 0, unit);
  }

  Level<T> level;
};

// The slope of the parent's c by each child's forget gate before its sigmoid: plain, and times the
// child's rightness.
template <class T>
struct ForgetTerms {
  using Total = Sums<T, 1, 2>;

  __device__ int64_t GroupOf(int64_t edge) const { return level.ParentOf(edge); }

  __device__ T Slope(int64_t edge, int64_t unit) const {
    const T forget = level.state(0, level.EdgeAt(edge).forgotten, unit);
    return forget * (1 - forget) * level.state(level.EdgeAt(edge).row, kCell, unit);
  }

  __device__ void Add(Total& total, int64_t edge, int64_t unit) const {
    const T slope = Slope(edge, unit);
    total.parts[0][0] += slope;
    total.parts[1][0] += level.Rightness(edge) * slope;
  }

  Level<T> level;
};

// Writes the gates' gradients, and leaves those of c and of f_right for the children.
template <class T>
struct UnfinishCells {
  Ranges<UseTerms<T>> uses;
  Ranges<ForgetTerms<T>> forgets;
  Array hidden_grad, cells_grad;

  __device__ void operator()(int64_t index) const {
    const Level<T>& level = uses.terms.level;
    const Cell cell(index, level.gates.units, 1);
    const int64_t place = cell.row, unit = cell.column;
    const Place own = level.PlaceAt(place);
    const int64_t at = own.row * level.gates.units + unit, use = own.first_use - level.first_use;
    const T input = level.state(own.row, kInputGate, unit);
    const T output = level.state(own.row, kOutputGate, unit);
    const T candidate = level.state(own.row, kCandidate, unit);
    const T squashed = std::tanh(level.state(own.row, kCell, unit));
    const auto inherited = uses(use, use + own.uses, unit);
    const T of_hidden = hidden_grad.Load<T, 1>(at)[0] + inherited[0][0];
    const T of_cell = (cells_grad.data ? cells_grad.Load<T, 1>(at)[0] : 0) + inherited[1][0] +
                      of_hidden * output * (1 - squashed * squashed);
    const auto slopes = level.OverChildren(forgets, place, unit);
    level.GateAt(place, kGateI, unit) = of_cell * candidate * input * (1 - input);
    level.GateAt(place, kGateF, unit) = of_cell * slopes[0][0];
    level.GateAt(place, kGateC, unit) = of_cell * input * (1 - candidate * candidate);
    level.GateAt(place, kGateO, unit) = of_hidden * squashed * output * (1 - output);
    level.for_children(place, 0, unit) = of_cell;
    level.for_children(place, 1, unit) = of_cell * slopes[1][0];
  }
};

// Writes the gradients of each child's c and message, and its h for the recurrent kernel's
// gradient.
template <class T>
struct GiveToChildren {
  ForgetTerms<T> forgets;
  Blocks<T> children_hidden;

  __device__ void operator()(int64_t index) const {
    const Level<T>& level = forgets.level;
    const Cell cell(index, level.gates.units, 1);
    const int64_t edge = cell.row, unit = cell.column, parent = level.ParentOf(edge);
    const T of_cell = level.for_children(parent, 0, unit), right = level.Rightness(edge);
    level.edge_cells(level.first_edge + edge, 0, unit) =
        of_cell * level.state(0, level.EdgeAt(edge).forgotten, unit);
    children_hidden(edge, 0, unit) = level.state(level.EdgeAt(edge).row, kHidden, unit);

    const auto give = [&](int gate, T grad) {
      level.Message(edge, gate, 0, unit) = (1 - right) * grad;
      if (level.ordered) level.Message(edge, gate, 1, unit) = right * grad;
    };
    give(kGateI, level.GateAt(parent, kGateI, unit));
    give(kGateC, level.GateAt(parent, kGateC, unit));
    give(kGateO, level.GateAt(parent, kGateO, unit));
    if (!level.ordered) return give(kGateF, of_cell * forgets.Slope(edge, unit));
    const T of_right = level.for_children(parent, 1, unit);
    give(kGateF, level.GateAt(parent, kGateF, unit) - of_right);
    give(kGates, of_right);
  }
};

}  // namespace graft::cuda::lstm

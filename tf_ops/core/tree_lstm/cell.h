// What the CPU's forward and backward passes share: sizes, the order of the gates, and the walk
// over a node's children.
#pragma once

#include "tf_ops/core/cpu/gemm/panels.h"
#include "tf_ops/core/cpu/long_sum.h"
#include "tf_ops/core/cpu/rows.h"
#include "tf_ops/core/tree_lstm/kernels.h"
#include "tf_ops/core/tree_lstm/loops.h"

namespace graft::cpu {

inline constexpr int kTileNodes = 48;

// A row of T for each node, in preorder.
template <class T>
struct NodeRows {
  T* operator[](const Node& node) const { return data ? data + stride * (&node - first) : nullptr; }

  T* data;
  int64_t stride;
  const Node* first;
};

// The nodes' states, by row. Each has `blocks` blocks.
template <class T>
struct States {
  T* operator[](const Node& node) const { return data + Row(node) * blocks * units; }

  T* Forgotten(const Node& node) const {
    if (!forest.shares()) return (*this)[node] + kForgotten * units;
    return data + ForgottenBlock(forest, node, blocks) * units;
  }

  int64_t Row(const Node& node) const { return skips_padding ? &node - forest.nodes() : node.row; }

  const Forest& forest;
  T* data;
  int64_t units;
  int blocks;
  bool skips_padding = false;  // Whether the rows go by the preorder instead.
};

// Whether any copy of the node has a parent.
inline bool IsChild(const Forest& forest, const Node& node) {
  return node.up != 0 || forest.RepeatsOf(node) > 0;
}

template <class T>
struct Cell {
  Cell(const Machine<T>& machine, const Lstm& lstm)
      : machine(machine),
        loops(LoopsAt<CellLoops<T>>(machine.level)),
        lstm(lstm),
        features(lstm.nodes.columns),
        units(lstm.units()),
        sides(1 + lstm.ordered),
        summed_gates(lstm.ordered ? kMaxGates : kGateF),
        zeros(units) {}

  double NodeCycles() const {
    return machine.gemm.Cycles(4.0 * units * (features + sides * units)) + 4 * units + 200;
  }

  // How many columns of gates a node's own features feed.
  int64_t OwnColumns(const Node& node) const {
    return (node.children ? kGateF + 1 : kGateF) * units;
  }

  Panels<T> MakePanels(int64_t depth, int64_t columns) const {
    return {machine.runtime, machine.gemm.panel_columns, depth, columns};
  }

  // Reads a row of weights into the order of loops.h.
  void LoadGates(const Matrix& weights, int64_t row, T* gates) const {
    ForEachBlock(weights, [&](Gate gate, int64_t column) {
      machine.loops.load(weights.dtype, weights.at(row, column), units, gates + gate * units);
    });
    if (HasSlope(weights)) Subtract(gates + kGateF * units, gates + kGateSlope * units);
  }

  // The transpose of that, for the weights' gradient. It overwrites `gates`.
  void StoreGates(T* gates, const Matrix& grad, int64_t row) const {
    if (HasSlope(grad)) Subtract(gates + kGateSlope * units, gates + kGateF * units);
    ForEachBlock(grad, [&](Gate gate, int64_t column) {
      machine.loops.store(gates + gate * units, units, grad.dtype, grad.at(row, column));
    });
  }

  // Calls `use(row, gates)` in parallel for each row of the weights.
  template <class Use>
  void ForEachWeightRow(const Matrix& weights, const Use& use) const {
    // Whole panels, so that threads which transpose the rows share no cache line.
    const int64_t rows = machine.gemm.panel_columns;
    machine.ParallelWith(
        CeilDiv(weights.rows, rows), machine.runtime.Workers(weights.bytes()),
        [&] { return Buffer<T>(machine.runtime, weights.columns); },
        [&](const Buffer<T>& gates, int64_t task) {
          for (int64_t row = task * rows; row < std::min(weights.rows, (task + 1) * rows); ++row) {
            LoadGates(weights, row, gates.data());
            use(row, gates.data());
          }
        });
  }

  const Machine<T>& machine;
  const CellLoops<T>& loops;
  const Lstm& lstm;
  const int64_t features, units;
  const int sides;         // The sums of the children's h that a node has: one, or left and right.
  const int summed_gates;  // The gates that those sums feed.
  const std::vector<T> zeros;

 private:
  bool HasSlope(const Matrix& weights) const { return weights.columns == kMaxGates * units; }

  template <class Use>
  void ForEachBlock(const Matrix& weights, const Use& use) const {
    int64_t column = 0;
    for (const Gate gate : {kGateI, kGateF, kGateSlope, kGateC, kGateO}) {
      if (gate == kGateSlope && !HasSlope(weights)) continue;
      use(gate, column);
      column += units;
    }
  }

  void Subtract(const T* block, T* from) const {
    for (int64_t i = 0; i < units; ++i) from[i] -= block[i];
  }
};

// One thread's sums over a node's children, of which there may be millions.
template <class T>
class Families {
 public:
  Families(const Cell<T>& cell, const States<T>& states, const NodeRows<T>& grads = {})
      : cell_(cell),
        states_(states),
        grads_(grads),
        one_side_(cell.machine.runtime, cell.units),
        all_sides_(cell.machine.runtime, cell.sides * cell.units) {}

  // Sums the children's h, once for each side.
  void SumHidden(const Node& parent, T* sums) const {
    Sum(parent, cell_.sides, sums, [&](const Family<T>& family) {
      Term<T, 1> terms[kBatch];
      for (int side = 0; side < cell_.sides; ++side) {
        for (int k = 0; k < family.count; ++k) {
          const Child<T>& child = family.children[k];
          terms[k] = {child.state + kHidden * cell_.units, {Weight(side, child.position)}};
        }
        cell_.machine.loops.sum(terms, family.count, cell_.units, sums + side * cell_.units, false);
      }
    });
  }

  // The transpose of SumHidden.
  void HandDown(const Node& parent, const T* sums_grad) const {
    for (const Node* child = &parent + 1; child != &parent + parent.size; child += child->size) {
      Term<T, 1> terms[2];
      for (int side = 0; side < cell_.sides; ++side) {
        terms[side] = {sums_grad + side * cell_.units, {Weight(side, child->Position<T>())}};
      }
      T* const target = grads_[*child] + kHiddenGrad * cell_.units;
      cell_.machine.loops.sum(terms, cell_.sides, cell_.units, target, false);
    }
  }

  // `sum_batch(family)` writes `blocks` blocks to `sums`, for some of the children at a time.
  template <class SumBatch>
  void Sum(const Node& parent, int blocks, T* sums, const SumBatch& sum_batch) const {
    const Node *child = &parent + 1, *const end = &parent + parent.size;
    SumInBatches(sums, blocks == 1 ? one_side_ : all_sides_, [&] {
      Child<T> children[kBatch];
      int count = 0;
      for (; count < kBatch && child != end; child += child->size) {
        children[count++] = {states_[*child], states_.Forgotten(*child), grads_[*child],
                             child->Position<T>()};
      }
      sum_batch(Family<T>{children, count, cell_.units, cell_.lstm.ordered});
      return child != end;
    });
  }

 private:
  static constexpr int kBatch = 32;

  T Weight(int side, T position) const {
    return !cell_.lstm.ordered ? 1 : side == 0 ? 1 - position : position;
  }

  const Cell<T>& cell_;
  const States<T> states_;
  const NodeRows<T> grads_;
  Buffer<double> one_side_, all_sides_;
};

}  // namespace graft::cpu

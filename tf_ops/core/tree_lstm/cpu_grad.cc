// First the schedule runs backwards, and leaves each node the gradient of its gates. Everything
// else is a product with those, in which no node waits for another; so even one long chain is
// shared out.
#include "tf_ops/core/cpu/gemm/outer_products.h"
#include "tf_ops/core/cpu/row_sum.h"
#include "tf_ops/core/forest/cpu/padding.h"
#include "tf_ops/core/tree_lstm/cell.h"
#include "tf_ops/core/tree_lstm/schedule.h"

namespace graft::cpu {
namespace {

template <class T>
Panels<T> Transposed(const Cell<T>& cell, const Matrix& weights) {
  Panels<T> panels = cell.MakePanels(weights.columns, weights.rows);
  cell.ForEachWeightRow(
      weights, [&](int64_t row, const T* gates) { panels.SetColumn(row, gates, weights.columns); });
  return panels;
}

template <class T>
struct Backward {
  const Cell<T>& cell;
  const RecurBack& job;
  States<T> states;
  NodeRows<T> grads;
};

// One thread's way down from the roots.
template <class T>
class Descent {
 public:
  Descent(const Backward<T>& pass, const Panels<T>& recurrent)
      : cell_(pass.cell),
        units_(cell_.units),
        states_(pass.states),
        grads_(pass.grads),
        recurrent_(recurrent),
        families_(cell_, states_, grads_),
        hidden_grad_(cell_.machine, pass.job.hidden_grad, 1),
        cells_grad_(cell_.machine, pass.job.cells_grad, 1),
        total_cell_grad_(cell_.machine.runtime, units_),
        sums_grad_(cell_.machine.runtime, kTileNodes, cell_.sides * units_),
        inherited_(cell_.machine, units_) {}

  void Run(Visits chunk) {
    while (chunk.count > 0) {
      const Visits level = chunk.TakeHighest(kTileNodes);
      for (const Visit& visit : level) Inherit(*visit.node);
      if (!cell_.lstm.ordered) AddForgetting(level);
      for (const Visit& visit : level) Unfinish(*visit.node);
      if (level[0].children > 0) HandDown(level);
    }
  }

 private:
  // Sums what the parents of a node's copies have left for them.
  void Inherit(const Node& node) {
    if (node.up == 0) std::fill_n(grads_[node], grads_.stride, T{0});
    const Forest& forest = cell_.lstm.forest;
    if (forest.RepeatsOf(node) == 0) return;
    for (const Inherited block : {kHiddenGrad, kCellGrad, kForgottenGrad}) {
      if (block == kForgottenGrad && cell_.lstm.ordered) continue;
      inherited_.Add(grads_[node] + block * units_);
      forest.ForEachRepeat(
          node, [&](const Node& repeat) { inherited_.Add(grads_[repeat] + block * units_); });
      inherited_.Finish(grads_[node] + block * units_);
    }
  }

  // The gradient of h += that of h @ R_f, taken back through R_f.
  void AddForgetting(const Visits& level) const {
    const T* forgotten[kTileNodes];
    T* targets[kTileNodes];
    int count = 0;
    for (const Visit& visit : level) {
      forgotten[count] = grads_[*visit.node] + kForgottenGrad * units_;
      targets[count] = grads_[*visit.node] + kHiddenGrad * units_;
      count += IsChild(cell_.lstm.forest, *visit.node);
    }
    cell_.machine.gemm.run(
        {forgotten, 1, recurrent_.From(kGateF * units_, 0), targets, count, units_, units_, true});
  }

  void Unfinish(const Node& node) const {
    T* const grads = grads_[node];
    const T* const cell_grad =
        cells_grad_.matrix().rows > 0 ? cells_grad_.Read(node.row) : cell_.zeros.data();
    cell_.loops.finish_back(states_[node], hidden_grad_.Read(node.row), cell_grad, units_, grads,
                            total_cell_grad_.data());
    if (node.children == 0) return;
    T* const sums = grads + kGateF * units_;
    families_.Sum(node, cell_.sides, sums, [&](const Family<T>& family) {
      cell_.loops.forget_back(family, total_cell_grad_.data(), sums);
    });
  }

  void HandDown(const Visits& level) const {
    const int64_t width = cell_.sides * units_;
    const T* grads[kTileNodes];
    T* targets[kTileNodes];
    for (int i = 0; i < level.count; ++i) {
      grads[i] = grads_[level[i]];
      targets[i] = &sums_grad_[i * width];
    }
    cell_.machine.gemm.run({grads, 1, recurrent_.From(0, 0), targets, level.count,
                            cell_.summed_gates * units_, width, false});
    for (int i = 0; i < level.count; ++i) families_.HandDown(level[i], targets[i]);
  }

  const Cell<T>& cell_;
  const int64_t units_;
  const States<T> states_;
  const NodeRows<T> grads_;
  const Panels<T>& recurrent_;
  Families<T> families_;
  Rows<T> hidden_grad_, cells_grad_;
  Buffer<T> total_cell_grad_, sums_grad_;
  RowSum<T> inherited_;
};

// The products for a fixed share of the nodes, so that results repeat at a given thread count.
template <class T>
class Products {
 public:
  // `sums` gets the rows of the kernel's gradient, then the bias's, then the recurrent kernel's.
  Products(const Backward<T>& pass, const Panels<T>& kernel, T* sums, int64_t stride)
      : cell_(pass.cell),
        units_(cell_.units),
        states_(pass.states),
        grads_(pass.grads),
        kernel_(kernel),
        sums_(sums),
        stride_(stride),
        families_(cell_, states_),
        nodes_(cell_.machine, cell_.lstm.nodes, 0),
        nodes_grad_(cell_.machine, pass.job.nodes_grad, kTileNodes),
        outer_(cell_.machine, kTileNodes, std::max(cell_.features + 1, cell_.sides * units_)) {}

  // Leaves have tiles of their own, since they use fewer gates.
  void Run(int64_t begin, int64_t end) {
    std::vector<const Node*> tiles[2];
    for (int64_t i = begin; i != end; ++i) {
      const Node* const node = &cell_.lstm.forest.Computed(i);
      std::vector<const Node*>& tile = tiles[node->children > 0];
      tile.push_back(node);
      if (tile.size() == kTileNodes) Flush(tile);
    }
    for (std::vector<const Node*>& tile : tiles) Flush(tile);
  }

 private:
  void Flush(std::vector<const Node*>& tile) {
    if (tile.empty()) return;
    const T* grads[kTileNodes];
    for (size_t i = 0; i < tile.size(); ++i) grads[i] = grads_[*tile[i]];
    if (nodes_grad_.matrix().rows > 0) GiveNodesGrad(tile, grads);
    AddKernelGrad(tile, grads);
    AddRecurrentGrad(tile, grads);
    tile.clear();
  }

  void GiveNodesGrad(const std::vector<const Node*>& tile, const T* const* grads) const {
    const int count = tile.size();
    T* targets[kTileNodes];
    for (int i = 0; i < count; ++i) targets[i] = nodes_grad_.Place(tile[i]->row, i);
    cell_.machine.gemm.run({grads, 1, kernel_.From(0, 0), targets, count,
                            cell_.OwnColumns(*tile[0]), cell_.features, false});
    for (int i = 0; i < count; ++i) nodes_grad_.Commit(tile[i]->row, i);
  }

  // The bias is the weight of a feature that is always 1.
  void AddKernelGrad(const std::vector<const Node*>& tile, const T* const* grads) {
    for (size_t i = 0; i < tile.size(); ++i) {
      nodes_.CopyTo(tile[i]->row, outer_.Row(i));
      outer_.Row(i)[cell_.features] = 1;
    }
    outer_.Add(tile.size(), cell_.features + 1, grads, cell_.OwnColumns(*tile[0]), sums_, stride_);
  }

  void AddRecurrentGrad(const std::vector<const Node*>& tile, const T* const* grads) {
    const int count = tile.size();
    T* const sums = sums_ + (cell_.features + 1) * stride_;
    if (tile[0]->children > 0) {
      for (int i = 0; i < count; ++i) families_.SumHidden(*tile[i], outer_.Row(i));
      outer_.Add(count, cell_.sides * units_, grads, cell_.summed_gates * units_, sums, stride_);
    }
    if (cell_.lstm.ordered) return;
    const T* forgotten[kTileNodes];
    for (int i = 0; i < count; ++i) {
      std::copy_n(states_[*tile[i]] + kHidden * units_, units_, outer_.Row(i));
      forgotten[i] = grads[i] + kForgottenGrad * units_;
    }
    outer_.Add(count, units_, forgotten, units_, sums + kGateF * units_, stride_);
  }

  const Cell<T>& cell_;
  const int64_t units_;
  const States<T> states_;
  const NodeRows<T> grads_;
  const Panels<T>& kernel_;
  T* const sums_;
  const int64_t stride_;
  Families<T> families_;
  Rows<T> nodes_, nodes_grad_;
  OuterProducts<T> outer_;
};

template <class T>
void FindGatesGrad(const Backward<T>& pass) {
  const Cell<T>& cell = pass.cell;
  const Panels<T> recurrent = Transposed(cell, cell.lstm.recurrent);
  const Schedule schedule(cell.machine.runtime, cell.lstm.forest, cell.NodeCycles());
  for (auto stage = schedule.stages().rbegin(); stage != schedule.stages().rend(); ++stage) {
    cell.machine.ParallelWith(
        stage->chunks.size(), stage->workers, [&] { return Descent<T>(pass, recurrent); },
        [&](Descent<T>& own, int64_t index) { own.Run(stage->chunks[index]); });
  }
}

template <class T>
void MultiplyGatesGrad(const Backward<T>& pass) {
  const Cell<T>& cell = pass.cell;
  const RecurBack& job = pass.job;
  const Forest& forest = cell.lstm.forest;
  Runtime& runtime = cell.machine.runtime;
  const Panels<T> kernel = Transposed(cell, job.nodes_grad.rows > 0 ? cell.lstm.kernel : Matrix{});
  // A share costs a copy of all weights, so it should fill a few tiles.
  const int shares = std::clamp<int64_t>(forest.computed() / (4 * kTileNodes), 1,
                                         runtime.Workers(forest.computed() * cell.NodeCycles()));
  const int64_t rows = cell.features + 1 + job.recurrent_grad.rows;
  const int64_t width = job.recurrent_grad.columns, stride = RoundUp(width, 16) | 16;
  const Buffer<T> sums(runtime, shares * rows, stride);
  runtime.ParallelFor(shares, shares, [&](int64_t share, int) {
    std::fill_n(&sums[share * rows * stride], rows * stride, T{0});
    Products<T>(pass, kernel, &sums[share * rows * stride], stride)
        .Run(forest.computed() * share / shares, forest.computed() * (share + 1) / shares);
  });

  runtime.ParallelRanges(rows, shares * width, [&](int64_t row, int64_t end) {
    for (; row < end; ++row) {
      T* const total = &sums[row * stride];
      for (int share = 1; share < shares; ++share) {
        const Term<T, 1> term{total + share * rows * stride, {1}};
        cell.machine.loops.sum(&term, 1, width, total, true);
      }
      if (row < cell.features) cell.StoreGates(total, job.kernel_grad, row);
      if (row == cell.features) cell.StoreGates(total, job.bias_grad, 0);
      if (row > cell.features) cell.StoreGates(total, job.recurrent_grad, row - cell.features - 1);
    }
  });
}

template <class T>
void Backpropagate(const Machine<T>& machine, const RecurBack& job) {
  const Cell<T> cell(machine, job.of);
  const Forest& forest = job.of.forest;
  const int64_t width = kMaxGates * cell.units;
  const Buffer<T> grads(machine.runtime, forest.size() + CeilDiv(kRowSlackBytes, width), width);
  const Backward<T> pass{cell,
                         job,
                         {forest, static_cast<T*>(job.state.data), cell.units, kStateBlocks},
                         {grads.data(), width, forest.nodes()}};
  FindGatesGrad(pass);
  MultiplyGatesGrad(pass);
  if (job.nodes_grad.bytes() > 0) ZeroPadding(machine.runtime, forest, job.nodes_grad);
}

}  // namespace

void Execute(const Cpu& cpu, const RecurBack& job) {
  WithMachineFor(cpu, job.bias_grad, [&](auto machine) { Backpropagate(machine, job); });
}

}  // namespace graft::cpu

// The forward pass transposed: a tile of gradient rows times the transposed filter blocks gives
// the patches' gradients, which are scattered over their windows.
//
// A chunk writes only its own rows, so threads need no atomics. For that it also multiplies the
// few earlier nodes whose windows reach into it: in preorder, those are its first node's ancestors.
// In a shared forest, each repeat gets a row of its own, which a second pass adds to the shared
// one.
#include "tf_ops/core/cpu/row_sum.h"
#include "tf_ops/core/forest/cpu/live_rows.h"
#include "tf_ops/core/forest/cpu/padding.h"
#include "tf_ops/core/tree_conv/cpu_shared.h"
#include "tf_ops/core/tree_conv/grad_rows.h"
#include "tf_ops/core/tree_conv/patches.h"

namespace graft::cpu {
namespace {

constexpr int kTileNodes = 48;
// A chunk's rows are added to many times, so should stay in cache.
constexpr int64_t kChunkNodes = 256;

// What the windows owe to the repeats. A row holds nothing until it is `written`.
template <class T>
struct RepeatSums {
  RepeatSums(Runtime& runtime, int64_t repeats, int64_t features)
      : rows(runtime, repeats, features), written(runtime, repeats) {
    std::fill_n(written.data(), repeats, false);
  }

  Buffer<T> rows;
  Buffer<bool> written;
};

template <class Stored, class T>
class Scatterer {
 public:
  // `block_width` is the number of features, rounded up to whole panels.
  Scatterer(const Multiplier<Stored, T>& multiplier, const ConvolveBackToNodes& job,
            const LiveRows& live, const Panels<Stored>& stack, int64_t block_width,
            const RepeatSums<T>& repeats)
      : loops_(multiplier.machine.loops),
        gemm_(multiplier.gemm),
        forest_(job.forest),
        repeats_(repeats),
        window_(job.window),
        live_(live),
        stack_(stack),
        block_width_(block_width),
        features_(job.nodes_grad.columns),
        depth_(multiplier.Depth(job.filters.columns)),
        grad_(multiplier, job.upstream, kTileNodes),
        sums_(multiplier.machine, job.nodes_grad, kChunkNodes * NodesPerTop(job.forest)),
        patch_grads_(multiplier.machine.runtime, kTileNodes, kSides * block_width) {}

  void Run(const Node* begin, const Node* end) {
    begin_ = begin;
    end_ = end;
    for (const Node* node = begin; node != end; ++node) {
      if (!forest_.IsRepeat(*node)) std::fill_n(Sum(node), features_, T{0});
    }
    ForEachTile<kTileNodes>(window_, begin, end, live_, [&](const Tile& tile, const Tile& next) {
      Upcoming upcoming;
      for (const Node* node : next) grad_.Announce(node->row, upcoming);
      AddWindows(tile, tile.nodes, &upcoming);
    });
    AddAncestors();
    for (const Node* node = begin; node != end; ++node) {
      if (!forest_.IsRepeat(*node)) sums_.Commit(node->row, node - begin);
    }
  }

 private:
  T* Sum(const Node* node) const { return sums_.Place(node->row, node - begin_); }

  void Add(const Term<T, 1>* terms, int count, const Node* member) const {
    if (!forest_.IsRepeat(*member)) return loops_.sum(terms, count, features_, Sum(member), true);
    const int64_t repeat = forest_.RepeatIndex(*member);
    loops_.sum(terms, count, features_, &repeats_.rows[repeat * features_],
               std::exchange(repeats_.written[repeat], true));
  }

  void AddAncestors() {
    if (window_.reach() == 0) return;
    const Node *tops[kTileNodes], *firsts[kTileNodes];
    int count = 0;
    // Both climb from the first node. `edge` is the lowest node of that path in the window of
    // `top`, so the window goes on after the subtree of `edge`.
    const Node *top = begin_, *edge = begin_;
    for (int64_t distance = 1; top->up != 0; ++distance) {
      top -= top->up;
      if (distance > window_.reach()) edge -= edge->up;
      const Node* first = edge == begin_ ? begin_ : Window::End(edge);
      if (first >= end_) break;
      if (first == Window::End(top) || !live_(*top)) continue;
      tops[count] = top;
      firsts[count++] = first;
      if (count == kTileNodes) AddWindows({kFull, tops, std::exchange(count, 0)}, firsts);
    }
    AddWindows({kFull, tops, count}, firsts);
  }

  // Adds what each node of the tile owes to its members from `firsts` to the end of the chunk.
  void AddWindows(const Tile& tile, const Node* const* firsts, Upcoming* upcoming = nullptr) {
    const auto [kind, tops, count] = tile;
    const Stored* grads[kTileNodes];
    T* targets[kTileNodes];
    for (int i = 0; i < count; ++i) {
      grads[i] = grad_.Read(tops[i]->row, i);
      targets[i] = kind == kLone ? Sum(tops[i]) : &patch_grads_[i * kSides * block_width_];
    }
    gemm_.run({grads, kDepthGroup<Stored>, stack_.From(0, FirstBlock(kind) * block_width_), targets,
               count, depth_, (BlockCount(kind) - 1) * block_width_ + features_, kind == kLone,
               upcoming});
    for (int i = 0; i < count; ++i) {
      if (kind == kPair) ScatterPair(tops[i], targets[i]);
      if (kind == kFull) ScatterFull(tops[i], firsts[i], targets[i]);
    }
  }

  void ScatterPair(const Node* top, const T* patch_grad) const {
    const Term<T, 1> child{patch_grad, {1}}, own{patch_grad + block_width_, {1}};
    loops_.sum(&own, 1, features_, Sum(top), true);
    if (top + 1 != end_) Add(&child, 1, top + 1);
  }

  void ScatterFull(const Node* top, const Node* member, const T* patch_grad) const {
    for (const Node* end = std::min(Window::End(top), end_); member < end;) {
      const Weights<T> weights = window_.Of<T>(*top, *member);
      const Term<T, 1> terms[] = {{patch_grad, {weights.top}},
                                  {patch_grad + block_width_, {weights.left}},
                                  {patch_grad + 2 * block_width_, {weights.right}}};
      Add(terms, member == top ? 1 : kSides, member);
      member = window_.Next(top, member);
    }
  }

  const RowLoops<T>& loops_;
  const Gemm<Stored, T>& gemm_;
  const Forest forest_;
  const RepeatSums<T>& repeats_;
  const Window window_;
  const LiveRows& live_;
  const Panels<Stored>& stack_;
  const int64_t block_width_, features_, depth_;
  GradRows<Stored, T> grad_;
  Rows<T> sums_;
  Buffer<T> patch_grads_;
  const Node *begin_ = nullptr, *end_ = nullptr;
};

template <class T>
void AddRepeats(const Machine<T>& machine, const Copies& copies, const RepeatSums<T>& repeats,
                const Matrix& nodes_grad) {
  const int64_t features = nodes_grad.columns;
  const double row_cycles = 5 + (10.0 + features / 2) * repeats.written.size() / nodes_grad.rows;
  machine.runtime.ParallelRanges(nodes_grad.rows, row_cycles, [&](int64_t row, int64_t stop) {
    const Rows<T> sums(machine, nodes_grad, 1);
    RowSum<T> sum(machine, features);
    for (; row < stop; ++row) {
      if (copies.Repeats(row) == 0) continue;
      sum.Add(sums.Read(row));
      for (int64_t place = copies.Begin(row) + 1; place < copies.End(row); ++place) {
        const int64_t repeat = Copies::RepeatAt(row, place);
        if (repeats.written[repeat]) sum.Add(&repeats.rows[repeat * features]);
      }
      sum.Finish(sums.Place(row));
      sums.Commit(row);
    }
  });
}

template <class Stored, class T>
void NodesGrad(const Multiplier<Stored, T>& multiplier, const ConvolveBackToNodes& job) {
  const int64_t block_width = RoundUp(job.nodes_grad.columns, multiplier.gemm.panel_columns);
  const int64_t units = job.filters.columns;
  const Panels<Stored> stack = multiplier.MakePanels(units, kFilterBlocks * block_width);
  ForEachFilterRow(multiplier, job.window, job.filters, [&](int64_t feature, int block, auto* row) {
    stack.SetColumn(block * block_width + feature, row, units);
  });
  const LiveRows live(multiplier.machine.runtime, job.forest, job.upstream.grad);
  const int workers = ConvolutionWorkers(multiplier, job.forest, job.filters);
  const std::vector<const Node*> cuts = CutChunks(job.forest, workers, kChunkNodes);
  const RepeatSums<T> repeats(multiplier.machine.runtime, job.forest.size() - job.forest.computed(),
                              job.nodes_grad.columns);
  multiplier.machine.ParallelWith(
      cuts.size() - 1, workers,
      [&] { return Scatterer<Stored, T>(multiplier, job, live, stack, block_width, repeats); },
      [&](auto& own, int64_t chunk) { own.Run(cuts[chunk], cuts[chunk + 1]); });
  if (job.forest.shares())
    AddRepeats(multiplier.machine, job.forest.copies(), repeats, job.nodes_grad);
  ZeroPadding(multiplier.machine.runtime, job.forest, job.nodes_grad);
}

}  // namespace

void Execute(const Cpu& cpu, const ConvolveBackToNodes& job) {
  if (RunOnChildSums(cpu, job)) return;
  WithMultiplierFor(cpu, job.nodes_grad, std::min(job.nodes_grad.columns, job.filters.columns),
                    [&](const auto& multiplier) { NodesGrad(multiplier, job); });
}

}  // namespace graft::cpu

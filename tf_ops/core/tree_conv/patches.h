// How tree convolution avoids most of its multiplications.
//
// A node's output is its patch (the top, left and right sums over its window) times three F x U
// filter blocks. But most windows are small, and need fewer blocks:
//
//   blocks:   only child | top | left | right
//   kLone                  x                      no descendant in reach
//   kPair      x[child]    x                      one: its weights are known, and folded in
//   kFull                 sum    sum    sum
//
// With the blocks stacked in this order, each kind uses a contiguous part of the stack.
#pragma once

#include <cstdint>
#include <utility>

#include "tf_ops/core/cpu/gemm/operands.h"
#include "tf_ops/core/cpu/long_sum.h"
#include "tf_ops/core/cpu/rows.h"
#include "tf_ops/core/forest/window.h"

namespace graft::cpu {

enum FilterBlock { kOnlyChildBlock, kTopBlock, kLeftBlock, kRightBlock, kFilterBlocks };

enum PatchKind { kLone, kPair, kFull, kPatchKinds };

constexpr FilterBlock BlockOf(Side side) {
  return side == kTop ? kTopBlock : side == kLeft ? kLeftBlock : kRightBlock;
}

constexpr int FirstBlock(PatchKind kind) { return kind == kPair ? kOnlyChildBlock : kTopBlock; }
constexpr int BlockCount(PatchKind kind) { return kind + 1; }

inline PatchKind KindOf(const Window& window, const Node& node) {
  const int32_t reach = window.reach();
  const int32_t members = reach == 0 ? 0 : reach == 1 ? node.children : node.size - 1;
  return static_cast<PatchKind>(std::min<int32_t>(members, kFull));
}

template <class T>
Weights<T> OnlyChildWeights(const Window& window) {
  return window.At<T>(1, 0.5);
}

// Nodes of one kind.
struct Tile {
  const Node* const* begin() const { return nodes; }
  const Node* const* end() const { return nodes + count; }

  PatchKind kind;
  const Node* const* nodes;
  int count;
};

// Sorts the `wanted` nodes by kind into tiles, and calls `use(tile, next)` for each. The last
// `next` is empty.
template <int Capacity, class Wanted, class Use>
void ForEachTile(const Window& window, const Node* begin, const Node* end, const Wanted& wanted,
                 const Use& use) {
  const Node *filling[kPatchKinds][Capacity], *waiting[Capacity];
  int counts[kPatchKinds] = {};
  Tile held{kLone, waiting, 0};
  const auto advance = [&](PatchKind kind) {
    const Tile next{kind, filling[kind], std::exchange(counts[kind], 0)};
    if (held.count > 0) use(held, next);
    std::copy(next.begin(), next.end(), waiting);
    held = {kind, waiting, next.count};
  };
  for (const Node* node = begin; node != end; ++node) {
    const PatchKind kind = KindOf(window, *node);
    filling[kind][counts[kind]] = node;
    counts[kind] += wanted(*node);
    if (counts[kind] == Capacity) advance(kind);
  }
  for (const PatchKind kind : {kLone, kPair, kFull}) {
    if (counts[kind] > 0) advance(kind);
  }
  advance(kLone);
}

// Calls `use(feature, block, row)` in parallel, with each feature's row of each filter block.
template <class Stored, class T, class Use>
void ForEachFilterRow(const Multiplier<Stored, T>& multiplier, const Window& window,
                      const Matrix& filters, const Use& use) {
  const Machine<T>& machine = multiplier.machine;
  const int64_t units = filters.columns;
  const Weights<T> weights = OnlyChildWeights<T>(window);
  // Whole panels, so that threads which transpose the rows share no cache line.
  const int64_t features = filters.rows / kSides, panel = multiplier.gemm.panel_columns;
  machine.runtime.ParallelRanges(
      CeilDiv(features, panel), 16.0 * panel * units, [&](int64_t first, int64_t end) {
        const Rows<T> sides(machine, filters, kSides);
        const Buffer<T> folded(machine.runtime, units);
        const Buffer<Stored> staging(machine.runtime, multiplier.Depth(units));
        for (int64_t f = first * panel; f < std::min(end * panel, features); ++f) {
          const auto read = [&](Side side) { return sides.Read(f * kSides + side, side); };
          const Term<T, 1> terms[] = {{read(kLeft), {weights.left}},
                                      {read(kRight), {weights.right}},
                                      {read(kTop), {weights.top}}};
          machine.loops.sum(terms, kSides, units, folded.data(), false);
          multiplier.Narrow(folded.data(), units, staging.data());
          use(f, kOnlyChildBlock, staging.data());
          for (const Side side : {kLeft, kRight, kTop}) {
            use(f, BlockOf(side), multiplier.Read(filters, f * kSides + side, staging.data()));
          }
        }
      });
}

// One thread's patches, as operands, a tile of them at a time.
template <class Stored, class T>
class Patches {
 public:
  Patches(const Multiplier<Stored, T>& multiplier, const Window& window, const Matrix& nodes,
          int slots)
      : multiplier_(multiplier),
        window_(window),
        features_(nodes.columns),
        block_(multiplier.Depth(features_)),
        // An odd number of cache lines apart, so that a column does not crowd a few cache sets.
        stride_((CeilDiv(kSides * block_, kLine) | 1) * kLine),
        nodes_(multiplier.machine, nodes, kBatch),
        patches_(multiplier.machine.runtime, slots, stride_),
        sums_(multiplier.machine.runtime, multiplier.kNarrows * kSides * features_),
        totals_(multiplier.machine.runtime, kSides * features_) {}

  int64_t stride() const { return stride_; }
  Stored* Slot(int slot) const { return patches_.data() + slot * stride_; }

  // A lone node's patch is its own row, which this does not copy.
  const Stored* Find(PatchKind kind, const Node* node, int slot) const {
    return kind == kLone ? multiplier_.Read(nodes_.matrix(), node->row, Slot(slot))
                         : Build(kind, node, slot);
  }

  const Stored* Build(PatchKind kind, const Node* node, int slot) const {
    Stored* patch = Slot(slot);
    if (kind != kFull) {
      if (kind == kPair) multiplier_.Load(nodes_.matrix(), node[1].row, patch);
      multiplier_.Load(nodes_.matrix(), node->row, patch + (kind == kPair) * block_);
    } else if constexpr (std::is_same_v<Stored, T>) {
      Gather(node, patch);
    } else {
      Gather(node, sums_.data());
      for (int side = 0; side < kSides; ++side) {
        multiplier_.Narrow(&sums_[side * features_], features_, patch + side * block_);
      }
    }
    return patch;
  }

 private:
  static constexpr int kBatch = 64;
  static constexpr int64_t kLine = 64 / sizeof(Stored);

  void Gather(const Node* top, T* patch) const {
    const Node* member = top;
    SumInBatches(patch, totals_, [&] {
      member = GatherBatch(top, member, patch);
      return member != Window::End(top);
    });
  }

  // Returns the first member that is left over.
  const Node* GatherBatch(const Node* top, const Node* member, T* patch) const {
    Term<T, kSides> terms[kBatch];
    int count = 0;
    for (; count < kBatch && member != Window::End(top); ++count) {
      const Weights<T> weights = window_.Of<T>(*top, *member);
      terms[count] = {nodes_.Read(member->row, count), {weights.top, weights.left, weights.right}};
      member = window_.Next(top, member);
    }
    multiplier_.machine.loops.sum3(terms, count, features_, patch, false);
    return member;
  }

  const Multiplier<Stored, T>& multiplier_;
  const Window window_;
  const int64_t features_, block_, stride_;
  Rows<T> nodes_;
  Buffer<Stored> patches_;
  Buffer<T> sums_;
  Buffer<double> totals_;
};

template <class Stored, class T>
int ConvolutionWorkers(const Multiplier<Stored, T>& multiplier, const Forest& forest,
                       const Matrix& filters) {
  constexpr double kShareOfBlocksUsed = 0.6, kCyclesToSort = 50;
  const double multiply_adds = kShareOfBlocksUsed * filters.rows * filters.columns;
  return multiplier.machine.runtime.Workers(
      forest.size() * kCyclesToSort + forest.computed() * multiplier.gemm.Cycles(multiply_adds));
}

// A run of a skeleton needs this many times more nodes to fill as many tiles.
inline int64_t NodesPerTop(const Forest& forest) {
  return std::clamp<int64_t>(forest.size() / std::max<int64_t>(forest.computed(), 1), 1, 16);
}

// Cuts the forest into runs of nodes for threads to take, whatever the sizes of its trees.
// They shrink towards the end, so that the threads finish together.
inline std::vector<const Node*> CutChunks(const Forest& forest, int workers, int64_t max_tops) {
  const int64_t min_nodes = 48 * NodesPerTop(forest), max_nodes = max_tops * NodesPerTop(forest);
  std::vector<const Node*> cuts{forest.nodes()};
  for (int64_t left = forest.size(); left > 0;) {
    const int64_t share = workers == 1 ? left : left / (2 * workers);
    const int64_t size = std::min(left, std::clamp(share, min_nodes, max_nodes));
    cuts.push_back(cuts.back() + size);
    left -= size;
  }
  return cuts;
}

}  // namespace graft::cpu

// Where a GPU keeps the left, right and top sums over each window. A slot is a row for one such
// sum.
//
// Plainly, each node has three slots side by side, and one product multiplies them by the three
// filter blocks. But a leaf needs only its top slot. An only child's left and right sums are
// multiples of one row, so they can share a slot, whose block is a mixture of theirs. If windows
// end at the children, that leaves at most one slot for each node and one for each edge.
//
// The host does not know how many nodes there are of each kind, and must not wait to learn it. So
// the slots are sorted into tiles of equal size, and each tile gets a copy of its own block:
//
//   | top, for each node | shared, for an only child | left | right | unused |
#pragma once

#include "tf_ops/core/cuda/runs.cuh"
#include "tf_ops/core/forest/window.h"

namespace graft::cuda {

// Of nodes with one child, and with more.
struct Parents {
  __device__ void Add(const Parents& other) {
    of_one += other.of_one;
    of_more += other.of_more;
  }

  int64_t of_one, of_more;
};

// A leaf's left and right are -1 in tiles.
struct Slots {
  int64_t left, right, top;
};

// What a kernel takes.
struct PatchSlots {
  enum Region { kTops, kShared, kLefts, kRights, kRegions };

  __device__ Slots Of(const Node& node) const {
    const int64_t at = forest.shares() ? node.row : &node - forest.nodes();
    if (!tile) return {kSides * at + kLeft, kSides * at + kRight, kSides * at + kTop};
    if (node.children == 0) return {-1, -1, at};
    if (node.children == 1) return {Begin(kShared) + ranks[at], Begin(kShared) + ranks[at], at};
    return {Begin(kLefts) + ranks[at], Begin(kRights) + ranks[at], at};
  }

  // How much of each side's filters a block holds. It is nothing for an unused tile.
  template <class T>
  __device__ T Share(int64_t block, int side) const {
    if (!tile) return block == side;
    if (block * tile < Begin(kShared)) return side == kTop;
    if (block * tile >= Begin(kRights)) return side == kRight && block * tile < Begin(kRegions);
    if (block * tile >= Begin(kLefts)) return side == kLeft;
    const Weights<T> only = window.At<T>(1, 0.5);
    return side == kTop ? 0 : (side == kLeft ? only.left : only.right) / (only.left + only.right);
  }

  // Numbers the slots that fill up the regions' last tiles, with gaps for which it returns -1.
  __device__ int64_t Filling(int64_t index) const {
    const int region = index / tile;
    const int64_t slot = Begin(region) + Used(region) + index % tile;
    return slot < Begin(region + 1) ? slot : -1;
  }

  __device__ int64_t Used(int region) const {
    return region == kTops ? forest.size() : region == kShared ? all->of_one : all->of_more;
  }

  // Tiles have a power of two of slots.
  __device__ int64_t Begin(int region) const {
    const auto whole = [&](int of) { return of < region ? (Used(of) + tile - 1) & -tile : 0; };
    return whole(kTops) + whole(kShared) + whole(kLefts) + whole(kRights);
  }

  Forest forest;
  Window window;
  int64_t tile;              // 0 in the plain layout.
  int64_t* ranks = nullptr;  // For each parent, how many of its kind come before it.
  Parents* all = nullptr;
};

struct CountParents {
  using Total = Parents;

  __device__ void Add(Parents& total, int64_t node, int64_t) const {
    total.Add({nodes[node].children == 1, nodes[node].children > 1});
  }

  const Node* nodes;
};

struct RankParents {
  Ranges<CountParents> counts;
  PatchSlots slots;

  __device__ void operator()(int64_t run) const {
    int64_t node = run * kShortRange;
    Parents before = counts(0, node, 0);
    for (; node < (run + 1) * kShortRange && node < counts.count; ++node) {
      slots.ranks[node] = slots.forest[node].children == 1 ? before.of_one : before.of_more;
      counts.terms.Add(before, node, 0);
    }
    if (node == counts.count) *slots.all = before;
  }
};

// Seen by BLAS, the slots are batch() matrices of height() rows, with a block of filters for each
// slot in a row.
class PatchLayout {
 public:
  // `width` is the larger side of a filter block.
  PatchLayout(Gpu& gpu, const Forest& forest, const Window& window, int64_t width)
      : slots_{forest, window, 0} {
    if (forest.shares() || window.reach() != 1) return;
    // Tiles are few, and large beside their blocks.
    int64_t tile = 16;
    while (tile < 4 * width || tile * kMostTiles < 2 * forest.size()) tile *= 2;
    const int64_t tiles = CeilDiv(2 * forest.size(), tile) + PatchSlots::kRegions - 1;
    if (2 * tiles * tile > 5 * forest.size()) return;  // The filling would take half the saving.

    tiles_ = tiles;
    ranks_ = {gpu, forest.size()};
    all_ = {gpu, 1};
    slots_ = {forest, window, tile, ranks_.data(), all_.data()};
    const Runs counts(gpu, CountParents{forest.nodes()}, forest.size(), 1);
    ForEach(gpu, CeilDiv(forest.size(), kShortRange), RankParents{counts.ranges(), slots_});
  }

  const PatchSlots& slots() const { return slots_; }
  int64_t batch() const { return tiles_ ? tiles_ : 1; }
  int64_t height() const { return tiles_ ? slots_.tile : slots_.forest.computed(); }
  int64_t slots_in_row() const { return tiles_ ? 1 : int{kSides}; }
  int64_t blocks() const { return batch() * slots_in_row(); }

 private:
  static constexpr int64_t kMostTiles = 256;

  PatchSlots slots_;
  int64_t tiles_ = 0;
  Buffer<int64_t> ranks_;
  Buffer<Parents> all_;
};

}  // namespace graft::cuda

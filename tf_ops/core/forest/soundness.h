// A packed forest arrives as a tensor, so no kernel may trust it before these checks have passed.
//
// Each node is compared with its parent, its first child and its next sibling only, so nodes can
// be checked in any order. Together the checks leave only true forests: an item begins with a
// root, and the children of any node divide the rest of its subtree among them.
#pragma once

#include "tf_ops/core/base/call.h"
#include "tf_ops/core/forest/forest.h"

namespace graft {

// For an `item` from 0 to items(), where the last stands for the forest's end.
GRAFT_HOST_DEVICE inline bool HasSoundStart(const Forest& forest, int64_t item) {
  const ItemStart* const start = forest.starts() + item;
  if (start->node != start->row || uint64_t(start->row) > uint64_t(forest.size())) return false;
  if (item == forest.items() && start->row != forest.size()) return false;
  return item == 0 ? start->row == 0 : uint64_t(start->row) - start[-1].row <= kMaxItemRows;
}

// `node` has this `place` among the `count` nodes of its item.
GRAFT_HOST_DEVICE inline bool HasSoundShape(const Node& node, uint32_t place, uint32_t count) {
  const uint32_t up = node.up, size = node.size;
  if (up > place || size - 1 >= count - place) return false;

  // Masks of all ones, not branches: a tree's shape defeats the branch predictor. Where a relative
  // is missing, the node itself is read instead.
  const uint32_t first = -(place == 0), has_parent = -(up != 0), has_child = -(size != 1);
  const Node &parent = *(&node - up), &child = (&node)[has_child & 1];
  const uint32_t after = place + size;
  const uint32_t family_end = ((place - up + parent.size) & has_parent) | (count & ~has_parent);
  const uint32_t has_next = -(after < (family_end < count ? family_end : count));
  const Node& next = (&node)[size & has_next];

  // Each line is zero if its two sides agree.
  uint32_t faults = node.depth ^ ((parent.depth + 1u) & has_parent);
  faults |= (node.siblings ^ parent.children) & has_parent;
  faults |= node.siblings ^ next.siblings;
  faults |= node.rank & first;
  faults |= (node.rank + 1u) ^ ((next.rank & has_next) | (node.siblings & ~has_next));
  faults |= (next.up ^ ((up + size) & has_parent)) & has_next;
  faults |= (((child.up ^ 1) | child.rank) & has_child) | (node.children & ~has_child);
  return (faults == 0) & (after <= family_end);
}

// `begin` and `end` bound an item, and lie within the forest. `width` is the padded item's size.
GRAFT_HOST_DEVICE inline bool IsSound(const Forest& forest, int64_t begin, int64_t end,
                                      int64_t width, int64_t at) {
  const Node& node = forest[at];
  const uint32_t count = end - begin, place = at - begin;
  if (uint64_t(node.row) - begin >= count) return false;
  const int32_t* const index = forest.indices() + at;
  const int32_t previous_index = index[-(place != 0)] | -(place == 0);
  return HasSoundShape(node, place, count) & (uint32_t(forest.offsets()[node.row]) == place) &
         (previous_index < *index) & (*index < width);
}

// A skeleton's nodes need a sound shape, and pass this for themselves and for the row with their
// number. That leaves each one place among its row's copies, and no subtree that contains itself.
GRAFT_HOST_DEVICE inline bool HasSoundCopies(const Forest& forest, Skeleton skeleton, int64_t at) {
  const Node& node = forest[at];
  const Copies& copies = forest.copies();
  const uint64_t count = forest.size(), place = uint32_t(copies.places[at]);
  if (at == 0 && (copies.Begin(0) != 0 || uint64_t(copies.Begin(forest.rows())) != count))
    return false;
  if (at < forest.rows() && !(copies.Begin(at) < copies.End(at))) return false;
  if (uint64_t(node.row) >= uint64_t(forest.rows()) || place >= count) return false;
  const uint64_t begin = copies.Begin(node.row), end = copies.End(node.row);
  if (begin > place || place >= end || end > count || copies.nodes[place] != at) return false;
  const int64_t first = uint32_t(copies.nodes[begin]);
  if (first > at) return false;
  const int32_t size = forest[first].size;
  const uint32_t misfit =
      skeleton == Skeleton::kWhole ? node.size ^ size : (node.size ^ 1) | !node.up;
  // A mask again, since whether a node is a repeat cannot be predicted either.
  return ((misfit | (first + size > at)) & -uint32_t(first != at)) == 0;
}

// Each of these jobs sets `*damaged` if it finds a fault. That flag lies on the job's device.
struct CheckPacked {
  Forest forest;
  int64_t width;
  int32_t* damaged;
};

struct CheckSkeleton {
  Forest forest;
  Skeleton skeleton;
  int32_t* damaged;
};

GRAFT_DECLARE_KERNELS(CheckPacked);
GRAFT_DECLARE_KERNELS(CheckSkeleton);

}  // namespace graft

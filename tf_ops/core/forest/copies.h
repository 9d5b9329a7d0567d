// In a shared forest, the nodes whose subtrees are equal are copies of one another, and have one
// row between them. The first copy in preorder computes the row; the others are its repeats.
#pragma once

#include <cstdint>

#include "tf_ops/core/base/host_device.h"

namespace graft {

// The nodes grouped by row, each row's first copy first. An index into that list is a place.
struct Copies {
  GRAFT_HOST_DEVICE int64_t Begin(int64_t row) const { return starts[row]; }
  GRAFT_HOST_DEVICE int64_t End(int64_t row) const { return starts[row + 1]; }
  GRAFT_HOST_DEVICE int64_t Repeats(int64_t row) const { return End(row) - Begin(row) - 1; }

  // Numbers all the repeats from 0, so that a row's repeats follow one another.
  GRAFT_HOST_DEVICE static int64_t RepeatAt(int64_t row, int64_t place) { return place - row - 1; }

  const int32_t* nodes = nullptr;   // For each place.
  const int32_t* places = nullptr;  // For each node.
  const int64_t* starts = nullptr;  // Each row's first place, and one past the last.
};

// A shared forest holds two skeletons. Each is a forest of one item, whose nodes name shared rows,
// followed by the `nodes` and `places` of its Copies.
enum class Skeleton {
  kTrimmed,  // The first copies and their children. A repeat is a leaf here, and never a root.
  kWhole,    // Every node, in the order of the packed forest.
};

inline constexpr int64_t kWordsPerSkeletonNode = 5;

}  // namespace graft

// What visits every node of a shared forest, although only each shared row is stored.
#pragma once

#include "tf_ops/core/base/call.h"
#include "tf_ops/core/forest/forest.h"
#include "tf_ops/core/tree_pool/kernels.h"

namespace graft {

// A node has a row in each of three kinds of matrix.
enum class RowsOf { kSubtrees, kNodes, kItems };

struct SharedNodes {
  GRAFT_HOST_DEVICE int64_t Row(RowsOf kind, int64_t node) const {
    if (kind == RowsOf::kItems) return packed.ItemOf(node);
    return (kind == RowsOf::kSubtrees ? whole : packed)[node].row;
  }

  Forest packed, whole;  // They hold the same nodes, in the same order.
};

// Gives each node its subtree's row. Any type is just bytes.
struct CopySharedRows {
  SharedNodes forest;
  Matrix rows, nodes;
};

// Each node adds its row of `source`, times its weight, to its row of `target`. A node whose
// weight is zero adds nothing, even if its row holds NaN.
struct SumOverNodes {
  // The nodes in the order of their target rows are the terms.
  GRAFT_HOST_DEVICE int64_t Begin(int64_t row) const {
    return to == RowsOf::kItems ? forest.packed.starts()[row].node
                                : forest.whole.copies().Begin(row);
  }
  GRAFT_HOST_DEVICE int64_t NodeOf(int64_t term) const {
    return to == RowsOf::kItems ? term : forest.whole.copies().nodes[term];
  }

  template <class T>
  GRAFT_HOST_DEVICE T Weight(int64_t node, int64_t head) const {
    const Forest& packed = forest.packed;
    if (weights) return static_cast<const T*>(weights)[packed[node].row * heads + head];
    if (how.mode == Summation::kMean) return T(1) / how.Divisor(packed, packed.ItemOf(node));
    return how.mode != Summation::kRoots || packed[node].up == 0;
  }

  SharedNodes forest;
  RowsOf from, to;  // The target's rows are those of subtrees or of items.
  Matrix source, target;
  Summation how = {Summation::kSum};
  // In place of `how`: for each packed row, a weight for each equal slice of the columns. They have
  // the arithmetic type.
  const void* weights = nullptr;
  int64_t heads = 1;
};

// For each node and slice, the dot product of its subtree's row with its item's. All three matrices
// are float32, or all float64.
struct DotWithItems {
  SharedNodes forest;
  Matrix rows, pooled, products;
};

// The gradient of a maximum: each entry of `pooled` is added to the row of the node that won it.
struct AddToWinners {
  SharedNodes forest;
  const int32_t* winners;
  Matrix pooled, rows;
};

GRAFT_DECLARE_KERNELS(CopySharedRows);
GRAFT_DECLARE_KERNELS(SumOverNodes);
GRAFT_DECLARE_KERNELS(DotWithItems);
GRAFT_DECLARE_KERNELS(AddToWinners);

}  // namespace graft

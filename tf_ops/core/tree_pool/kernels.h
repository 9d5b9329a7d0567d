// `nodes` has a row for each row of the forest, and `pooled` one for each item. `winners` is like
// `pooled`, and holds indices within the item, or -1.
#pragma once

#include "tf_ops/core/base/call.h"
#include "tf_ops/core/forest/forest.h"

namespace graft {

// Which of an item's rows are added up, and what the total is divided by.
struct Summation {
  enum Mode { kSum, kMean, kRoots };

  GRAFT_HOST_DEVICE bool Takes(const Forest& forest, int64_t item, int64_t row) const {
    return forest.IsReal(row) && (mode != kRoots || forest[forest.NodeAt(item, row)].up == 0);
  }

  GRAFT_HOST_DEVICE int64_t Divisor(const Forest& forest, int64_t item) const {
    const int64_t nodes = forest.RealNodes(item);
    return mode == kMean && nodes > 0 ? nodes : 1;
  }

  Mode mode;
};

// Where the values of a forest's real row lie: in that row, unless `whole` is its shared skeleton.
struct StoredRows {
  GRAFT_HOST_DEVICE int64_t operator()(const Forest& forest, int64_t item, int64_t row) const {
    return whole.shares() ? whole[forest.NodeAt(item, row)].row : row;
  }

  Forest whole;
};

struct SumNodes {
  Forest forest;
  Summation how;
  Matrix nodes, pooled;
};

// The transpose of SumNodes.
struct SpreadOverNodes {
  Forest forest;
  Summation how;
  Matrix pooled, nodes;
};

struct MaxOfNodes {
  Forest forest;
  Matrix nodes, pooled;
  int32_t* winners;
  StoredRows stored = {};
};

// Zeroes one of the two matrices, and copies to it the entries that won. On a GPU, a winner that
// is no real node selects nothing; on the CPU it is an error.
struct CopyWinners {
  Forest forest;
  const int32_t* winners;
  Matrix pooled, nodes;
  bool to_nodes;
  StoredRows stored = {};  // Only for copying from the nodes.
};

GRAFT_DECLARE_KERNELS(SumNodes);
GRAFT_DECLARE_KERNELS(SpreadOverNodes);
GRAFT_DECLARE_KERNELS(MaxOfNodes);
GRAFT_DECLARE_KERNELS(CopyWinners);

}  // namespace graft

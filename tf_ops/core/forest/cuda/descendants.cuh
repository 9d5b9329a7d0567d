// Sums over each node's descendants within a reach: its children, or the rest of its window.
//
// A thread walks a few of them itself. For more it takes the range of the whole subtree from Runs.
// But which nodes of a run count depends on who asks, and it is always the shallowest ancestor that
// they could count for. So a run keeps the sum for that one, and does so once for each remainder of
// the asking node's depth by the reach.
//
// The `Members` have a Total, and Add(total, node, distance, column).
#pragma once

#include "tf_ops/core/cuda/runs.cuh"
#include "tf_ops/core/forest/forest.h"
#include "tf_ops/core/forest/window.h"

namespace graft::cuda {

// A column of these terms is a remainder and a column of the members.
template <class Members>
struct DescendantTerms {
  struct Total {
    // Returns whether sums for an ancestor of this depth count, and drops any for a deeper one.
    __device__ bool Admits(int32_t depth) {
      if (depth < ancestor_depth) *this = {depth, {}};
      return depth == ancestor_depth;
    }
    __device__ void Add(const Total& other) {
      if (Admits(other.ancestor_depth)) sums.Add(other.sums);
    }

    int32_t ancestor_depth = INT32_MAX;
    typename Members::Total sums;
  };

  __device__ void Add(Total& total, int64_t term, int64_t column) const {
    const Cell cell(column, columns, 1);
    const int32_t depth = nodes[term].depth, remainder = cell.row;
    if (depth <= remainder) return;
    const int32_t distance = (depth - remainder - 1) % reach + 1;
    if (total.Admits(depth - distance)) members.Add(total.sums, nodes[term], distance, cell.column);
  }

  Members members;
  const Node* nodes;
  int32_t reach;
  int64_t columns;
};

// What a kernel takes.
template <class Members>
struct SumBelow {
  __device__ typename Members::Total operator()(const Node& top, int64_t column) const {
    const DescendantTerms<Members>& terms = ranges.terms;
    typename Members::Total sums;
    if (terms.reach == 0) return sums;
    if ((terms.reach == 1 ? top.children : top.size) > kShortRange) {
      const int64_t at = &top - terms.nodes;
      return ranges(at + 1, at + top.size, top.depth % terms.reach * terms.columns + column).sums;
    }
    for (const Node* member = &top + 1; member != Window::End(&top);) {
      terms.members.Add(sums, *member, member->depth - top.depth, column);
      member = Window::Next(&top, member, terms.reach);
    }
    return sums;
  }

  __device__ const Members& members() const { return ranges.terms.members; }

  Ranges<DescendantTerms<Members>> ranges;
};

template <class Members>
class Descendants {
 public:
  Descendants(Gpu& gpu, const Forest& forest, int32_t reach, const Members& members,
              int64_t columns)
      : runs_(gpu, {members, forest.nodes(), reach, columns}, forest.size(), reach * columns,
              FirstBits(reach)) {}

  SumBelow<Members> sums() const { return {runs_.ranges()}; }

 private:
  // A run has a total for each remainder. Longer runs keep those to a quarter of the nodes.
  static int FirstBits(int32_t reach) {
    int bits = Runs<DescendantTerms<Members>>::kUsualBits;
    while (1 << bits < 4 * reach) ++bits;
    return bits;
  }

  Runs<DescendantTerms<Members>> runs_;
};

}  // namespace graft::cuda

// A forest's nodes a level at a time. Within a level they stay in preorder, so the children of one
// level are exactly the next, family after family.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "tf_ops/core/forest/forest.h"

namespace graft {

// A stable counting sort of `count` things whose levels, from 0 on, are `level_of(i)`. Calls
// `put(i, place)` for each. Returns each level's first place, and one past the last.
template <class LevelOf, class Put>
std::vector<int64_t> SortByLevel(int64_t count, const LevelOf& level_of, const Put& put) {
  std::vector<int64_t> starts(1);
  for (int64_t i = 0; i < count; ++i) {
    const size_t next = level_of(i) + size_t{1};
    if (next >= starts.size()) starts.resize(next + 1);
    ++starts[next];
  }
  for (size_t level = 1; level < starts.size(); ++level) starts[level] += starts[level - 1];
  std::vector<int64_t> free = starts;
  for (int64_t i = 0; i < count; ++i) put(i, free[level_of(i)]++);
  return starts;
}

// For each row of a trimmed skeleton, the height of its subtree: 0 for a leaf.
inline std::vector<int32_t> HeightsOfRows(const Forest& skeleton) {
  std::vector<int32_t> heights(skeleton.rows());
  // In postorder, since a repeat then comes after its first copy is complete.
  for (int64_t leaf = 0; leaf < skeleton.size(); ++leaf) {
    if (skeleton[leaf].size > 1) continue;
    for (const Node* node = &skeleton[leaf]; node->up != 0; node -= node->up) {
      int32_t& parents = heights[(node - node->up)->row];
      parents = std::max(parents, heights[node->row] + 1);
      if (!node->IsLastSibling()) break;
    }
  }
  return heights;
}

// Sorts by depth. The host must be able to read the forest's nodes.
struct Levels {
  explicit Levels(const Forest& forest) : nodes(forest.size()), places(forest.size()) {
    starts = SortByLevel(
        forest.size(), [&](int64_t node) { return forest[node].depth; },
        [&](int64_t node, int64_t place) { nodes[place] = node, places[node] = place; });
  }

  int64_t count() const { return starts.size() - 1; }

  std::vector<int64_t> nodes, places;  // Each is the other's inverse.
  std::vector<int64_t> starts;
};

}  // namespace graft

// The order in which a GPU visits nodes: a level at a time, and children before parents.
#pragma once

#include <algorithm>
#include <vector>

#include "tf_ops/core/forest/levels.h"
#include "tf_ops/core/tree_lstm/kernels.h"

namespace graft {

struct LevelPlan {
  // A node that computes a row. Its uses are the edges that lead to it, or to its repeats.
  struct Place {
    int64_t row, first_edge, first_use;
    int32_t children, uses;
  };

  // From a parent to a child. The edges of a level follow one another, parent after parent.
  struct Edge {
    int64_t row, forgotten;  // The child's row, and its ForgottenBlock.
    int64_t parent;          // A place.
  };

  struct Use {
    int64_t edge, place;
  };

  // The host must be able to read the forest's nodes.
  explicit LevelPlan(const Forest& forest);

  int64_t levels() const { return starts.size() - 1; }
  int64_t Width(int64_t level) const { return starts[level + 1] - starts[level]; }
  int64_t FirstEdge(int64_t level) const { return places[starts[level]].first_edge; }
  int64_t Edges(int64_t level) const { return FirstEdge(level + 1) - FirstEdge(level); }
  int64_t FirstUse(int64_t level) const { return places[starts[level]].first_use; }
  int64_t Uses(int64_t level) const { return FirstUse(level + 1) - FirstUse(level); }

  // The largest Width, Edges or Uses of any level.
  int64_t Largest(int64_t (LevelPlan::*size)(int64_t) const) const;

  // The most children, or uses, of any place in a level.
  int32_t Most(int32_t Place::* count, int64_t level) const;

  std::vector<Place> places;  // With one more, which only marks the end of the edges and uses.
  std::vector<Edge> edges;
  std::vector<Use> uses;
  std::vector<int64_t> starts;  // Each level's first place, and one past the last.
};

}  // namespace graft

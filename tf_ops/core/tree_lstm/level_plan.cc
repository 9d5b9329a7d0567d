#include "tf_ops/core/tree_lstm/level_plan.h"

namespace graft {
namespace {

// Depths spread the edges more evenly than heights, but the copies of a shared row differ in depth.
std::vector<int32_t> LevelsOf(const Forest& forest) {
  if (forest.shares()) return HeightsOfRows(forest);
  int32_t deepest = 0;
  for (int64_t at = 0; at < forest.size(); ++at) deepest = std::max(deepest, forest[at].depth);
  std::vector<int32_t> levels(forest.size());
  for (int64_t at = 0; at < forest.size(); ++at) levels[at] = deepest - forest[at].depth;
  return levels;
}

}  // namespace

LevelPlan::LevelPlan(const Forest& forest) {
  const std::vector<int32_t> levels = LevelsOf(forest);
  std::vector<const Node*> order(forest.computed());
  starts = SortByLevel(
      forest.computed(), [&](int64_t i) { return levels[i]; },
      [&](int64_t i, int64_t place) { order[place] = &forest.Computed(i); });

  std::vector<int64_t> edge_to(forest.size());
  for (const Node* node : order) {
    const int64_t place = places.size();
    places.push_back({node->row, static_cast<int64_t>(edges.size()), 0, node->children, 0});
    for (const Node* child = node + 1; child != node + node->size; child += child->size) {
      edge_to[child - forest.nodes()] = edges.size();
      edges.push_back({child->row, ForgottenBlock(forest, *child, kStateBlocks), place});
    }
  }
  for (int64_t place = 0; place < forest.computed(); ++place) {
    const auto add_use = [&](const Node& copy) {
      if (copy.up != 0) uses.push_back({edge_to[&copy - forest.nodes()], place});
    };
    places[place].first_use = uses.size();
    add_use(*order[place]);
    forest.ForEachRepeat(*order[place], add_use);
    places[place].uses = uses.size() - places[place].first_use;
  }
  places.push_back(
      {0, static_cast<int64_t>(edges.size()), static_cast<int64_t>(uses.size()), 0, 0});
}

int64_t LevelPlan::Largest(int64_t (LevelPlan::*size)(int64_t) const) const {
  int64_t largest = 0;
  for (int64_t level = 0; level < levels(); ++level) {
    largest = std::max(largest, (this->*size)(level));
  }
  return largest;
}

int32_t LevelPlan::Most(int32_t Place::* count, int64_t level) const {
  int32_t most = 0;
  for (int64_t place = starts[level]; place < starts[level + 1]; ++place) {
    most = std::max(most, places[place].*count);
  }
  return most;
}

}  // namespace graft

#include "tf_ops/core/tree_lstm/schedule.h"

#include <numeric>

#include "tf_ops/core/base/integers.h"
#include "tf_ops/core/forest/levels.h"

namespace graft::cpu {
namespace {

// A chunk should stay in cache, unless it is so tall that its products would be thin.
constexpr int64_t kChunkNodes = 1024, kNodesPerHeight = 32;
// A shared forest waits after each height, so its chunks are small and the threads end together.
constexpr int64_t kSharedChunkNodes = 96;

// The nodes that no stage has taken yet. They are the top of the forest, and stay in preorder.
class Crown {
 public:
  // A run of the crown's nodes.
  struct Subtree {
    const int64_t* nodes;
    int32_t size, height;
  };

  explicit Crown(const Forest& forest)
      : forest_(forest), nodes_(forest.size()), sizes_(forest.size()), heights_(forest.size()) {
    std::iota(nodes_.begin(), nodes_.end(), 0);
  }

  int64_t size() const { return nodes_.size(); }
  Visit VisitOf(int64_t node) const { return {&forest_[node], heights_[node]}; }

  // Removes the largest subtrees of at most `limit` nodes. They last until the next call.
  std::vector<Subtree> Cut(int64_t limit) {
    before_.swap(nodes_);
    nodes_.clear();
    Measure();
    std::vector<Subtree> subtrees;
    for (const int64_t* node = before_.data(); node != before_.data() + before_.size();) {
      if (sizes_[*node] > limit) {
        nodes_.push_back(*node++);
      } else {
        subtrees.push_back({node, sizes_[*node], heights_[*node]});
        node += sizes_[*node];
      }
    }
    // Above a single subtree there is only a path, which no later stage could share out.
    if (subtrees.size() == 1) {
      nodes_.clear();
      subtrees[0] = {before_.data(), sizes_[before_[0]], heights_[before_[0]]};
    }
    return subtrees;
  }

 private:
  void Measure() {
    for (const int64_t node : before_) {
      sizes_[node] = 1;
      heights_[node] = forest_[node].children > 0;
    }
    for (auto node = before_.rbegin(); node != before_.rend(); ++node) {
      const int64_t parent = *node - forest_[*node].up;
      if (parent == *node) continue;
      sizes_[parent] += sizes_[*node];
      heights_[parent] = std::max(heights_[parent], heights_[*node] + 1);
    }
  }

  const Forest& forest_;
  std::vector<int64_t> nodes_, before_;
  std::vector<int32_t> sizes_, heights_;  // Within the crown, for each node of the forest.
};

// Deals the subtrees, in order, into chunks of about equal size.
std::vector<std::vector<int64_t>> Deal(const std::vector<Crown::Subtree>& subtrees, int workers) {
  int64_t total = 0, chunk_nodes = kChunkNodes, dealt = 0;
  for (const Crown::Subtree& subtree : subtrees) {
    total += subtree.size;
    chunk_nodes = std::max(chunk_nodes, kNodesPerHeight * subtree.height);
  }
  std::vector<std::vector<int64_t>> chunks(RoundUp(CeilDiv(total, chunk_nodes), workers));
  const int64_t share = CeilDiv(total, chunks.size());
  for (const Crown::Subtree& subtree : subtrees) {
    std::vector<int64_t>& chunk = chunks[(dealt + subtree.size / 2) / share];
    chunk.insert(chunk.end(), subtree.nodes, subtree.nodes + subtree.size);
    dealt += subtree.size;
  }
  return chunks;
}

}  // namespace

Schedule::Schedule(Runtime& runtime, const Forest& forest, double node_cycles)
    : visits_(runtime, forest.computed()) {
  forest.shares() ? PlanHeights(runtime, forest, node_cycles)
                  : PlanSubtrees(runtime, forest, node_cycles);
}

void Schedule::PlanHeights(Runtime& runtime, const Forest& skeleton, double node_cycles) {
  const std::vector<int32_t> heights = HeightsOfRows(skeleton);
  const std::vector<int64_t> starts = SortByLevel(
      skeleton.rows(), [&](int64_t row) { return heights[row]; },
      [&](int64_t row, int64_t place) {
        visits_[place] = {&skeleton.Computed(row), heights[row]};
      });
  bool follows_thin_height = false;
  for (size_t height = 0; height + 1 < starts.size(); ++height) {
    Visits all{&visits_[starts[height]], starts[height + 1] - starts[height]};
    const int workers = runtime.Workers(all.count * node_cycles);
    // Heights that are too thin to share out join in one chunk, like a path.
    if (workers == 1 && follows_thin_height) {
      Stage& stage = stages_.back();
      stage.workers = runtime.Workers((stage.chunks[0].count += all.count) * node_cycles);
    } else {
      const int64_t parts =
          workers == 1 ? 1 : RoundUp(CeilDiv(all.count, kSharedChunkNodes), workers);
      Stage& stage = stages_.emplace_back(Stage{{}, workers});
      for (int64_t part = 0; part < parts; ++part) {
        stage.chunks.push_back(all.Part(part, CeilDiv(all.count, parts)));
      }
    }
    follows_thin_height = workers == 1;
  }
}

void Schedule::PlanSubtrees(Runtime& runtime, const Forest& forest, double node_cycles) {
  Visit* next = visits_.data();
  for (Crown crown(forest); crown.size() > 0;) {
    const int workers = runtime.Workers(crown.size() * node_cycles);
    const int64_t limit = workers == 1 ? crown.size() : CeilDiv(crown.size(), 2 * workers);
    Stage& stage = stages_.emplace_back(Stage{{}, workers});
    for (const std::vector<int64_t>& chunk : Deal(crown.Cut(limit), workers)) {
      if (chunk.empty()) continue;
      SortByLevel(
          chunk.size(), [&](int64_t i) { return crown.VisitOf(chunk[i]).height; },
          [&](int64_t i, int64_t place) { next[place] = crown.VisitOf(chunk[i]); });
      stage.chunks.push_back({next, static_cast<int64_t>(chunk.size())});
      next += chunk.size();
    }
  }
}

}  // namespace graft::cpu

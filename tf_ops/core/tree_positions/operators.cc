// Where each node stands in its tree. It is worked out on the host, whatever the device.
#include <algorithm>
#include <limits>
#include <map>

#include "tf_ops/core/base/registry.h"
#include "tf_ops/core/forest/tree_operator.h"

namespace graft {
namespace {

enum class Kind { kDepth, kHeight, kRank, kIndex };

Kind KindOf(const Attributes& attributes) {
  const std::map<std::string, Kind> kinds{{"depth", Kind::kDepth},
                                          {"height", Kind::kHeight},
                                          {"rank", Kind::kRank},
                                          {"index", Kind::kIndex}};
  return kinds.at(attributes.String("kind"));
}

void WritePositions(const Forest& forest, Kind kind, int32_t* positions) {
  std::fill_n(positions, forest.rows(), 0);
  for (int64_t item = 0; item < forest.items(); ++item) {
    // Going backwards through the preorder, a node's height is complete before its parent's.
    for (int64_t at = forest.starts()[item + 1].node; at-- > forest.starts()[item].node;) {
      const Node& node = forest[at];
      int32_t& own = positions[node.row];
      if (kind == Kind::kDepth) own = node.depth;
      if (kind == Kind::kIndex) own = forest.IndexOf(item, node.row);
      if (node.up == 0) continue;  // A root has no parent to raise, and is nobody's sibling.
      if (kind == Kind::kRank) own = node.rank;
      if (kind == Kind::kHeight) {
        int32_t& parents = positions[forest[at - node.up].row];
        parents = std::max(parents, own + 1);
      }
    }
  }
}

class TreePositions final : public HostTreeOperator {
 public:
  explicit TreePositions(const Attributes& attributes)
      : HostTreeOperator(attributes), kind_(KindOf(attributes)) {}

  static Names OnHost() { return Joined(HostTreeOperator::OnHost(), {"positions"}); }

 private:
  Shapes Check(const Inputs& inputs) const override {
    TreeShapes shapes(Tree(inputs));
    shapes.PerNode("nodes", inputs["nodes"], 0, std::numeric_limits<int>::max());
    return {shapes.nodes()};
  }

  void Compute(Call& call) const override {
    const CallForest trees = ForestOf(call, "nodes");
    WritePositions(trees.on_host(), kind_, call.Output("positions").as<int32_t>());
  }

  const Kind kind_;
};
GRAFT_REGISTER_OPERATOR(TreePositions);

}  // namespace
}  // namespace graft

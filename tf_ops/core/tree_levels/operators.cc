// The order in which a recursion that is written in stock ops visits the nodes. It is worked out on
// the host, whatever the device.
#include <limits>

#include "tf_ops/core/base/registry.h"
#include "tf_ops/core/forest/levels.h"
#include "tf_ops/core/forest/tree_operator.h"

namespace graft {
namespace {

class TreeLevels final : public HostTreeOperator {
 public:
  explicit TreeLevels(const Attributes& attributes) : HostTreeOperator(attributes) {}

  static Names OnHost() {
    return Joined(HostTreeOperator::OnHost(), {"order", "parents", "depths", "positions"});
  }

 private:
  Shapes Check(const Inputs& inputs) const override {
    TreeShapes shapes(Tree(inputs));
    shapes.PerNode("nodes", inputs["nodes"], 0, std::numeric_limits<int>::max());
    return Shapes(4, {shapes.nodes().Elements()});
  }

  Shapes LargestOutputShapes(const Inputs&) const override {
    Reject("TreeRNN, and second derivatives of tree_lstm, cannot be compiled by XLA, since the ",
           "sizes of the levels depend on the data. Pass jit_compile=False");
  }

  void Compute(Call& call) const override {
    const CallForest trees = ForestOf(call, "nodes");
    const Forest& forest = trees.on_host();
    const Levels levels(forest);
    auto* const order = call.Output("order").as<int64_t>();
    auto* const parents = call.Output("parents").as<int64_t>();
    auto* const depths = call.Output("depths").as<int32_t>();
    auto* const positions = call.Output("positions").as<double>();
    std::fill_n(parents, forest.rows(), -1);
    std::fill_n(depths, forest.rows(), -1);
    std::fill_n(positions, forest.rows(), 0);
    int64_t place = 0;
    for (; place < forest.size(); ++place) {
      const Node& node = forest[levels.nodes[place]];
      order[place] = node.row;
      depths[place] = node.depth;
      if (node.up == 0) continue;
      parents[place] = levels.places[levels.nodes[place] - node.up];
      positions[place] = node.Position<double>();
    }
    for (int64_t row = 0; row < forest.rows(); ++row) {
      if (!forest.IsReal(row)) order[place++] = row;
    }
  }
};
GRAFT_REGISTER_OPERATOR(TreeLevels);

}  // namespace
}  // namespace graft

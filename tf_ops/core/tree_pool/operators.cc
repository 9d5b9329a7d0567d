// Pooling over each item's real nodes. Once a maximum's winners are known, all modes are linear:
// TreePoolGrad is the transpose of that map, and TreePoolGradGrad is the map again.
#include <limits>

#include "tf_ops/core/base/registry.h"
#include "tf_ops/core/forest/tree_operator.h"
#include "tf_ops/core/share/all_nodes.h"
#include "tf_ops/core/tree_pool/kernels.h"

namespace graft {
namespace {

class Pooling : public TreeOperator {
 public:
  explicit Pooling(const Attributes& attributes)
      : TreeOperator(attributes),
        max_(attributes.String("mode") == "max"),
        how_{attributes.String("mode") == "mean"   ? Summation::kMean
             : attributes.String("mode") == "root" ? Summation::kRoots
                                                   : Summation::kSum} {}

 protected:
  Shape PooledShape(const Inputs& inputs) const {
    TreeShapes shapes(Tree(inputs));
    const Shape row = shapes.PerNode("nodes", inputs["nodes"], 0, std::numeric_limits<int>::max());
    return shapes.batch() + row;
  }

  Shape WinnersShape(const Shape& pooled) const { return max_ ? pooled : Shape{0}; }

  bool TakesShared() const override { return true; }

  void Sum(const Call& call, const AllNodes& items, const Matrix& nodes,
           const Matrix& pooled) const {
    items.shares() ? call.Launch(SumOverNodes{items.shared(), RowsOf::kSubtrees, RowsOf::kItems,
                                              nodes, pooled, how_})
                   : call.Launch(SumNodes{items.forest().on_device(), how_, nodes, pooled});
  }

  const bool max_;
  const Summation how_;
};

class TreePool final : public Pooling {
  using Pooling::Pooling;

  Shapes Check(const Inputs& inputs) const override {
    const Shape pooled = PooledShape(inputs);
    return {pooled, WinnersShape(pooled)};
  }

  void Compute(Call& call) const override {
    const AllNodes items(call, Tree(call.inputs), call.inputs["nodes"].shape);
    const Matrix nodes = items.forest().PerNode(call.inputs["nodes"]);
    const Matrix pooled = items.forest().PerItem(call.Output("pooled"));
    int32_t* winners = call.Output("winners").as<int32_t>();
    max_ ? call.Launch(
               MaxOfNodes{items.forest().on_device(), nodes, pooled, winners, items.stored()})
         : Sum(call, items, nodes, pooled);
  }
};
GRAFT_REGISTER_OPERATOR(TreePool);

class TreePoolGrad final : public Pooling {
  using Pooling::Pooling;

  Shapes Check(const Inputs& inputs) const override {
    const Shape pooled = ExpectShape("grad", inputs["grad"].shape, PooledShape(inputs));
    ExpectShape("winners", inputs["winners"].shape, WinnersShape(pooled));
    return {inputs["nodes"].shape};
  }

  void Compute(Call& call) const override {
    const AllNodes items(call, Tree(call.inputs), call.inputs["nodes"].shape);
    const Matrix grad = items.forest().PerItem(call.inputs["grad"]);
    const Matrix nodes_grad = items.forest().PerNode(call.Output("nodes_grad"));
    const int32_t* winners = call.inputs["winners"].as<int32_t>();
    if (items.shares()) {
      max_ ? call.Launch(AddToWinners{items.shared(), winners, grad, nodes_grad})
           : call.Launch(SumOverNodes{items.shared(), RowsOf::kItems, RowsOf::kSubtrees, grad,
                                      nodes_grad, how_});
    } else {
      max_ ? call.Launch(CopyWinners{items.forest().on_device(), winners, grad, nodes_grad,
                                     /*to_nodes=*/true})
           : call.Launch(SpreadOverNodes{items.forest().on_device(), how_, grad, nodes_grad});
    }
  }
};
GRAFT_REGISTER_OPERATOR(TreePoolGrad);

class TreePoolGradGrad final : public Pooling {
  using Pooling::Pooling;

  Shapes Check(const Inputs& inputs) const override {
    const Shape pooled = PooledShape(inputs);
    ExpectShape("winners", inputs["winners"].shape, WinnersShape(pooled));
    return {pooled};
  }

  void Compute(Call& call) const override {
    const AllNodes items(call, Tree(call.inputs), call.inputs["nodes"].shape);
    const Matrix nodes = items.forest().PerNode(call.inputs["nodes"]);
    const Matrix pooled = items.forest().PerItem(call.Output("pooled"));
    const int32_t* winners = call.inputs["winners"].as<int32_t>();
    max_ ? call.Launch(CopyWinners{items.forest().on_device(), winners, pooled, nodes,
                                   /*to_nodes=*/false, items.stored()})
         : Sum(call, items, nodes, pooled);
  }
};
GRAFT_REGISTER_OPERATOR(TreePoolGradGrad);

}  // namespace
}  // namespace graft

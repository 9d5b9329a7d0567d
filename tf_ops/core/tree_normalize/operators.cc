// Normalisation over a node's channels or over a whole item, and its gradients.
#include <cmath>

#include "tf_ops/core/base/registry.h"
#include "tf_ops/core/forest/tree_operator.h"
#include "tf_ops/core/tree_normalize/kernels.h"

namespace graft {
namespace {

class Normalizing : public TreeOperator {
 public:
  explicit Normalizing(const Attributes& attributes)
      : TreeOperator(attributes),
        over_items_(attributes.String("scope") == "tree"),
        activation_(ActivationNamed(attributes.String("activation"))) {}

  static Names OnHost() { return Joined(TreeOperator::OnHost(), {"epsilon"}); }

 protected:
  Shape NodesShape(const Inputs& inputs) const {
    TreeShapes shapes(Tree(inputs));
    Shape channels = shapes.PerNode("nodes", inputs["nodes"], 1, 1);
    for (const char* name : {"gamma", "beta"}) {
      if (const Tensor* given = inputs.Optional(name))
        channels = ExpectShape(name, given->shape, channels);
    }
    ExpectShape("epsilon", inputs["epsilon"].shape, {});
    return shapes.nodes() + channels;
  }

  Normalization Describe(const Inputs& inputs, const CallForest& forest) const {
    const double epsilon = *inputs["epsilon"].as<double>();
    if (!std::isfinite(epsilon) || epsilon < 0)
      Reject("epsilon must be finite and at least 0, got ", epsilon);
    const auto row = [&](const char* name) {
      const Tensor* given = inputs.Optional(name);
      return given ? given->Flatten(0) : Matrix{};
    };
    return {forest.on_device(),
            forest.PerNode(inputs["nodes"]),
            row("gamma"),
            row("beta"),
            epsilon,
            over_items_,
            activation_};
  }

 private:
  bool TakesShared() const override { return !over_items_; }

  const bool over_items_;
  const Activation activation_;
};

class TreeNormalize final : public Normalizing {
  using Normalizing::Normalizing;

  Shapes Check(const Inputs& inputs) const override { return {NodesShape(inputs)}; }

  void Compute(Call& call) const override {
    const CallForest forest = ForestOf(call, "nodes");
    call.Launch(
        Normalize{Describe(call.inputs, forest), forest.PerNode(call.Output("output", {"nodes"}))});
  }
};
GRAFT_REGISTER_OPERATOR(TreeNormalize);

class TreeNormalizeGrad final : public Normalizing {
  using Normalizing::Normalizing;

  Shapes Check(const Inputs& inputs) const override {
    const Shape nodes = ExpectShape("grad", inputs["grad"].shape, NodesShape(inputs));
    return {nodes, {nodes[-1]}, {nodes[-1]}};
  }

  void Compute(Call& call) const override {
    const CallForest forest = ForestOf(call, "nodes");
    call.Launch(NormalizeBack{Describe(call.inputs, forest), forest.PerNode(call.inputs["grad"]),
                              forest.PerNode(call.Output("nodes_grad", {"grad", "nodes"})),
                              call.Output("gamma_grad").Flatten(0),
                              call.Output("beta_grad").Flatten(0)});
  }
};
GRAFT_REGISTER_OPERATOR(TreeNormalizeGrad);

}  // namespace
}  // namespace graft

// The Tree-LSTM, and its gradients.
#include "tf_ops/core/base/registry.h"
#include "tf_ops/core/forest/tree_operator.h"
#include "tf_ops/core/tree_lstm/kernels.h"

namespace graft {
namespace {

int64_t Times(int64_t factor, int64_t size) { return size == kUnknown ? kUnknown : factor * size; }

// On a GPU, the host plans the levels, and the kernels read only that plan.
class Recurrence : public HostTreeOperator {
 public:
  explicit Recurrence(const Attributes& attributes)
      : HostTreeOperator(attributes), ordered_(attributes.String("cell") == "ordered") {}

 protected:
  struct Sizes {
    Shape PerNode(int64_t blocks) const { return nodes + Shape{Times(blocks, units)}; }

    Shape State() const {
      if (!skeleton) return PerNode(kStateBlocks);
      const bool known = nodes[0] != kUnknown && skeleton->ranked() && (*skeleton)[0] != kUnknown;
      const int64_t repeats = known ? (*skeleton)[0] / kWordsPerSkeletonNode - nodes[0] : 0;
      return {known ? nodes[0] * kStateBlocks + repeats : kUnknown, units};
    }

    Shape nodes;
    int64_t features, units;
    const Shape* skeleton;  // Of the trimmed one's words. Null unless the forest is shared.
  };

  bool TakesShared() const override { return true; }

  Sizes CheckLstm(const Inputs& inputs) const {
    const TreeInput input = Tree(inputs);
    TreeShapes shapes(input);
    const int64_t features = shapes.PerNode("nodes", inputs["nodes"], 1, 1)[0];
    const Shape kernel = ExpectShape("kernel", inputs["kernel"].shape, {features, kUnknown});
    if (kernel[1] != kUnknown && (kernel[1] % 4 != 0 || kernel[1] > kMaxElements)) {
      Reject("kernel must have shape [F, 4 * units], got ", kernel);
    }
    const Sizes sizes{shapes.nodes(), kernel[0], kernel[1] == kUnknown ? kUnknown : kernel[1] / 4,
                      input.shares() ? &input.skeletons[0]->shape : nullptr};
    const Shape& recurrent = inputs["recurrent_kernel"].shape;
    if (!recurrent.Unify(RecurrentShape(sizes))) {
      Reject("recurrent_kernel must have shape ", RecurrentShape(sizes), " with variant=\"",
             ordered_ ? "ordered" : "child_sum", "\" and a kernel of shape ", kernel, ", got ",
             recurrent);
    }
    if (const Tensor* bias = inputs.Optional("bias")) ExpectShape("bias", bias->shape, {kernel[1]});
    return sizes;
  }

  Shape RecurrentShape(const Sizes& sizes) const {
    return {Times(1 + ordered_, sizes.units), Times(4 + ordered_, sizes.units)};
  }

  // `state` is checked here, since types are not known while tracing.
  Lstm Describe(const Call& call, const CallForest& forest, const Tensor& state) const {
    const Tensor &nodes = call.inputs["nodes"], *bias = call.inputs.Optional("bias");
    if ((state.dtype == DType::kFloat64) != (nodes.dtype == DType::kFloat64)) {
      Reject("Tstate must be float64 if the nodes are, and else float32");
    }
    return {forest.on_host(),
            ordered_,
            forest.PerNode(nodes),
            call.inputs["kernel"].Flatten(1),
            call.inputs["recurrent_kernel"].Flatten(1),
            bias ? bias->Flatten(0) : Matrix{}};
  }

 private:
  const bool ordered_;
};

class TreeLstm final : public Recurrence {
 public:
  explicit TreeLstm(const Attributes& attributes)
      : Recurrence(attributes),
        returns_cells_(attributes.Bool("return_cells")),
        keeps_state_(attributes.Bool("keep_state")) {}

 private:
  Shapes Check(const Inputs& inputs) const override {
    const Sizes sizes = CheckLstm(inputs);
    return {sizes.PerNode(1), returns_cells_ ? sizes.PerNode(1) : Shape{0},
            keeps_state_ ? sizes.State() : Shape{0}};
  }

  void Compute(Call& call) const override {
    const CallForest forest = ForestOf(call, "nodes");
    const Tensor cells = call.Output("cells"), state = call.Output("state");
    call.Launch(Recur{Describe(call, forest, state), forest.PerNode(call.Output("hidden")),
                      returns_cells_ ? forest.PerNode(cells) : Matrix{},
                      keeps_state_ ? forest.PerNode(state) : Matrix{}});
  }

  const bool returns_cells_, keeps_state_;
};
GRAFT_REGISTER_OPERATOR(TreeLstm);

class TreeLstmGrad final : public Recurrence {
  using Recurrence::Recurrence;

  Shapes Check(const Inputs& inputs) const override {
    const Sizes sizes = CheckLstm(inputs);
    ExpectShape("state", inputs["state"].shape, sizes.State());
    ExpectShape("hidden_grad", inputs["hidden_grad"].shape, sizes.PerNode(1));
    if (const Tensor* cells_grad = inputs.Optional("cells_grad")) {
      ExpectShape("cells_grad", cells_grad->shape, sizes.PerNode(1));
    }
    const Shape gates{Times(4, sizes.units)}, features{sizes.features};
    return {sizes.nodes + features, features + gates, RecurrentShape(sizes), gates};
  }

  void Compute(Call& call) const override {
    const CallForest forest = ForestOf(call, "nodes");
    const Tensor &state = call.inputs["state"], *cells_grad = call.inputs.Optional("cells_grad");
    const Lstm lstm = Describe(call, forest, state);
    const Tensor nodes_grad = call.Output("nodes_grad");
    const RecurBack job{lstm,
                        forest.PerNode(state),
                        forest.PerNode(call.inputs["hidden_grad"]),
                        cells_grad ? forest.PerNode(*cells_grad) : Matrix{},
                        call.Wanted("nodes_grad") ? forest.PerNode(nodes_grad) : Matrix{},
                        call.Output("kernel_grad").Flatten(1),
                        call.Output("recurrent_kernel_grad").Flatten(1),
                        call.Output("bias_grad").Flatten(0)};
    lstm.units() == 0 ? call.Zero(nodes_grad) : call.Launch(job);
  }
};
GRAFT_REGISTER_OPERATOR(TreeLstmGrad);

}  // namespace
}  // namespace graft

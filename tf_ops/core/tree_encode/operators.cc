// Embedding, tree convolution and max pooling in one op, and its gradient.
#include <algorithm>

#include "tf_ops/core/base/registry.h"
#include "tf_ops/core/forest/filters.h"
#include "tf_ops/core/forest/tree_operator.h"
#include "tf_ops/core/tree_encode/kernels.h"

namespace graft {
namespace {

class Encoding : public TreeOperator {
 public:
  explicit Encoding(const Attributes& attributes) : TreeOperator(attributes), window_(attributes) {}

  static Names OnHost() { return Joined(TreeOperator::OnHost(), {"labels"}); }

 protected:
  Shape PooledShape(const Inputs& inputs) const {
    TreeShapes shapes(Tree(inputs));
    shapes.PerNode("labels", inputs["labels"], 0, 0);
    const Shape embeddings =
        ExpectShape("embeddings", inputs["embeddings"].shape, Shape::OfRank(2));
    return shapes.batch() + CheckFilters(inputs["filters"].shape, "embeddings", embeddings[1]);
  }

 private:
  void Compute(Call& call) const final {
    const Matrix embeddings = call.inputs["embeddings"].Flatten(1);
    const CallForest forest = ForestOf(call, "labels");
    const Tensor* const known = call.inputs.Optional("slots");
    Buffer<int32_t> own;
    const Labels labels(forest, call.inputs["labels"], embeddings.rows,
                        known ? known->as<int32_t>() : RoomForSlots(call, own), known);
    Launch(call, forest,
           {forest.on_device(), labels, window_, embeddings, call.inputs["filters"].Flatten(2)});
  }

  virtual int32_t* RoomForSlots(Call& call, Buffer<int32_t>& own) const {
    return (own = {call.runtime, call.inputs["labels"].shape.Elements()}).data();
  }

  virtual void Launch(Call& call, const CallForest& forest, const Encoder& encoder) const = 0;

  const Window window_;
};

class TreeEncode : public Encoding {
 public:
  using Encoding::Encoding;

  Shapes Check(const Inputs& inputs) const override { return Shapes(2, PooledShape(inputs)); }

  void Launch(Call& call, const CallForest& forest, const Encoder& encoder) const override {
    call.Launch(Encode{encoder, forest.PerItem(call.Output("pooled")),
                       call.Output("winners").as<int32_t>()});
  }
};
GRAFT_REGISTER_OPERATOR(TreeEncode);

// Also gives the labels' slots, so that the gradient need not find them again.
class TreeEncodeWithSlots final : public TreeEncode {
 public:
  using TreeEncode::TreeEncode;

  static Names OnHost() { return Joined(Encoding::OnHost(), {"slots"}); }

  Shapes Check(const Inputs& inputs) const override {
    const Shape pooled = PooledShape(inputs);
    return {pooled, pooled, inputs["labels"].shape};
  }

  int32_t* RoomForSlots(Call& call, Buffer<int32_t>&) const override {
    return call.OutputOnHost("slots").as<int32_t>();
  }
};
GRAFT_REGISTER_OPERATOR(TreeEncodeWithSlots);

class TreeEncodeGrad final : public Encoding {
 public:
  explicit TreeEncodeGrad(const Attributes& attributes)
      : Encoding(attributes),
        want_embeddings_(attributes.Bool("want_embeddings")),
        want_filters_(attributes.Bool("want_filters")) {}

  static Names OnHost() { return TreeEncodeWithSlots::OnHost(); }

  Shapes Check(const Inputs& inputs) const override {
    const Shape pooled = ExpectShape("winners", inputs["winners"].shape, PooledShape(inputs));
    ExpectShape("grad", inputs["grad"].shape, pooled);
    if (const Tensor* slots = inputs.Optional("slots")) {
      ExpectShape("slots", slots->shape, inputs["labels"].shape);
    }
    return WithRows(inputs, kUnknown);
  }

  Shapes LargestOutputShapes(const Inputs& inputs) const override {
    OutputShapes(inputs);
    return WithRows(inputs,
                    std::min(inputs["embeddings"].shape[0], inputs["labels"].shape.Elements()));
  }

  void Launch(Call& call, const CallForest& forest, const Encoder& encoder) const override {
    const Shapes shapes = WithRows(call.inputs, encoder.labels.size());
    const Tensor indices = call.SizedOutput("indices", shapes[0]);
    const Tensor rows = call.SizedOutput("rows_grad", shapes[1]);
    const Tensor filters_grad = call.Output("filters_grad");
    const Matrix skipped{rows.dtype, nullptr, 0, 0};
    call.Launch(EncodeBack{
        encoder, call.inputs["winners"].as<int32_t>(), forest.PerItem(call.inputs["grad"]),
        call.Wanted("rows_grad") ? rows.Flatten(1) : skipped,
        want_filters_ && call.Wanted("filters_grad") ? filters_grad.Flatten(2) : skipped});

    // Spare rows, which only XLA has, add zero to embedding 0.
    std::vector<int64_t> labels = encoder.labels.distinct();
    labels.resize(indices.shape[0], 0);
    call.CopyToDevice(labels.data(), indices.bytes(), indices.data);
  }

 private:
  Shapes WithRows(const Inputs& inputs, int64_t rows) const {
    if (!want_embeddings_) rows = 0;
    return {{rows},
            {rows, inputs["embeddings"].shape[1]},
            want_filters_ ? inputs["filters"].shape : Shape{0}};
  }

  const bool want_embeddings_, want_filters_;
};
GRAFT_REGISTER_OPERATOR(TreeEncodeGrad);

}  // namespace
}  // namespace graft

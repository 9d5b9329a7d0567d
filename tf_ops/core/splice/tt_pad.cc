// Lengthens or shortens one axis of an input. What is added is zero.
#include <algorithm>

#include "tf_ops/core/base/integers.h"
#include "tf_ops/core/base/registry.h"
#include "tf_ops/core/splice/plan.h"

namespace graft {
namespace {

class Resize : public SpliceOperator {
 public:
  Resize(const Attributes& attributes, const char* input)
      : axis_(attributes.Int("axis")), input_(input) {}

  Splice Plan(const Inputs& inputs, const Shape& output) const final {
    const Shape& source = inputs[input_].shape;
    const int axis = axis_ < 0 ? axis_ + source.rank() : axis_;
    const int64_t outer = source.Before(axis).Elements(), inner = source.From(axis + 1).Elements();
    const Extent kept = {outer, std::min(source[axis], output[axis]), inner};
    return {{outer, output[axis], inner}, {{input_, {outer, source[axis], inner}, {}, {}, kept}}};
  }

 protected:
  int64_t Length(const char* name, const Shape& shape) const {
    if (shape.ranked() && (axis_ < -shape.rank() || axis_ >= shape.rank())) {
      Reject("axis is ", axis_, ", which is out of range for ", name, " of shape ", shape);
    }
    return shape[axis_];
  }

  const int64_t axis_;
  const char* const input_;
};

class TTPad final : public Resize {
 public:
  explicit TTPad(const Attributes& attributes)
      : Resize(attributes, "x"), scale_(attributes.Int("scale")) {
    if (scale_ <= 0) Reject("scale must be at least 1, got ", scale_);
  }

  static Names OnHost() { return {"length"}; }
  static Names OnHostForInt32() { return {"x", "padded"}; }

  Shapes Check(const Inputs& inputs) const override {
    const Shape& x = inputs["x"].shape;
    int64_t length = Length("x", x);
    if (length == kUnknown) return {x, {1}};
    const bool overflows = __builtin_mul_overflow(CeilDiv(length, scale_), scale_, &length);
    if (overflows || x.With(axis_, length).Span() > kMaxElements) {
      Reject("scale is ", scale_, ", so large that the padded size of x ", x, " overflows");
    }
    return {x.With(axis_, length), {1}};
  }

  void Compute(Call& call) const override {
    Resize::Compute(call);
    *call.Output("length").as<int64_t>() = call.inputs["x"].shape[axis_];
  }

 private:
  const int64_t scale_;
};
GRAFT_REGISTER_OPERATOR(TTPad);

class TTUnpad final : public Resize {
 public:
  explicit TTUnpad(const Attributes& attributes) : Resize(attributes, "padded") {}

  static Names Constants() { return {"length"}; }
  static Names OnHost() { return Constants(); }

  Shapes Check(const Inputs& inputs) const override {
    const Tensor &padded = inputs["padded"], &length = inputs["length"];
    const int64_t size = Length("padded", padded.shape);
    if (length.shape.rank() > 1 || Conflict(length.shape.Elements(), 1)) {
      Reject("length must be a scalar or have shape [1], got ", length.shape);
    }
    if (!length.data) return {padded.shape.With(axis_, kUnknown)};
    const int64_t kept = length.Index(0);
    if (kept < 0 || (size != kUnknown && kept > size)) {
      Reject("length is ", kept, "; expected from 0 to the size of axis ", axis_,
             " of padded, whose shape is ", padded.shape);
    }
    return {padded.shape.With(axis_, kept)};
  }
};
GRAFT_REGISTER_OPERATOR(TTUnpad);

class TTUnpadGrad final : public Resize {
 public:
  explicit TTUnpadGrad(const Attributes& attributes) : Resize(attributes, "grad") {}

  Shapes Check(const Inputs& inputs) const override {
    const Shape &grad = inputs["grad"].shape, &padded = inputs["padded"].shape;
    const int64_t size = Length("padded", padded), kept = Length("grad", grad);
    const Shape both = ExpectShape("grad", grad, padded.With(axis_, kUnknown));
    if (size != kUnknown && kept > size) Reject("grad ", grad, " is longer than padded ", padded);
    return {both.With(axis_, size)};
  }
};
GRAFT_REGISTER_OPERATOR(TTUnpadGrad);

}  // namespace
}  // namespace graft

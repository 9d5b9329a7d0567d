// The one XlaOpKernel: it checks the inputs as the Operator does, then hands on to a lowering.
#include <list>

#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"
#include "tf_ops/core/text_attributes.h"
#include "tf_ops/ops/bridge.h"
#include "tf_ops/ops/table.h"
#include "tf_ops/xla/multiply.h"
#include "tf_ops/xla/positional_encoding.h"
#include "tf_ops/xla/splice.h"
#include "tf_ops/xla/trees.h"

namespace graft {
namespace {

template <XlaOps (*Lower)(const Lowering&)>
class XlaKernel final : public tensorflow::XlaOpKernel {
 public:
  explicit XlaKernel(tensorflow::OpKernelConstruction* context) : XlaOpKernel(context) {
    context->SetStatus(CatchErrors([&] {
      const NodeAttributes node(context);
      operator_ = MakeOperator(type_string(), RecordingAttributes(node, attributes_));
    }));
  }

  void Compile(tensorflow::XlaOpKernelContext* context) override {
    OP_REQUIRES_OK(context, CatchErrors([&] { Emit(context); }));
  }

 private:
  void Emit(tensorflow::XlaOpKernelContext* context) const {
    Lowering in{context->builder(), type_string(), *operator_, attributes_, {}, {}, {}, {}, {}};
    std::list<std::vector<int64_t>> constants;
    for (int i = 0; i < context->num_inputs(); ++i) {
      const absl::StatusOr<xla::Shape> shape = context->InputXlaShape(i);
      ThrowIfError(shape.status());
      if (shape->is_dynamic()) {
        Reject("Under XLA, ", type_string(), " needs static shapes, but the size of input ", i,
               " depends on data");
      }
      Tensor input{DType::kInt64, Shape::Of(shape->dimensions())};
      if (operator_->ChecksValues(i)) {
        ThrowIfError(context->ConstantInputReshapedToIntVector(i, &constants.emplace_back()));
        input.data = constants.back().data();
      }
      in.inputs.push_back(input);
      in.operands.push_back(context->Input(i));
      in.input_types.push_back(context->input_xla_type(i));
    }
    for (int i = 0; i < context->num_outputs(); ++i) {
      in.output_types.push_back(context->output_xla_type(i));
    }
    in.output_shapes = operator_->LargestOutputShapes(in.inputs);
    const XlaOps outputs = Lower(in);
    for (size_t i = 0; i < outputs.size(); ++i) context->SetOutput(i, outputs[i]);
  }

  AttributeTexts attributes_;
  std::unique_ptr<Operator> operator_;
};

// REGISTER_XLA_OP only works before XLA's first use, and this library may load after that.
// An ordinary kernel on XLA's compilation devices is found whenever it is registered.
#define GRAFT_XLA_KERNEL(name, lower, host_memory)                             \
  REGISTER_KERNEL_BUILDER(Name(name).Device("XLA_CPU_JIT"), XlaKernel<lower>); \
  REGISTER_KERNEL_BUILDER(Name(name).Device("XLA_GPU_JIT"), XlaKernel<lower>)
GRAFT_FOR_EACH_OP(GRAFT_XLA_KERNEL);

// XLA looks up constant inputs in its own registry, at any time. This entry says only that: no
// such device exists, so it never becomes a second kernel.
REGISTER_XLA_OP(Name("GraftTTUnpad").Device("NO_DEVICE").CompileTimeConstantInput("length"),
                XlaKernel<LowerSplice>);

}  // namespace
}  // namespace graft

#pragma once

#include "tensorflow/core/framework/kernel_def_builder.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tf_ops/core/base/registry.h"

namespace graft {

template <class Kernel>
tensorflow::OpKernel* MakeKernel(tensorflow::OpKernelConstruction* context) {
  return new Kernel(context);
}

// What REGISTER_KERNEL_BUILDER does, for a name that is not known when compiling.
template <class Kernel>
void RegisterKernel(const OperatorType& type, tensorflow::KernelDefBuilder& builder) {
  tensorflow::kernel_factory::OpKernelRegistrar(builder.Build(), type.name, MakeKernel<Kernel>);
}

template <class Kernel>
void RegisterKernel(const OperatorType& type, const char* device) {
  RegisterKernel<Kernel>(type, tensorflow::KernelDefBuilder(type.name.c_str()).Device(device));
}

}  // namespace graft

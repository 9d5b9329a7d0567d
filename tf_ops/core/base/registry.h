// Each operator registers itself, and every host makes its kernels from what is registered.
#pragma once

#include <algorithm>
#include <memory>
#include <string>

#include "tf_ops/core/base/operator.h"

namespace graft {

struct OperatorType {
  bool IsConstant(std::string_view input) const {
    return std::count(constants.begin(), constants.end(), input);
  }
  bool IsOnHost(std::string_view argument) const {
    return std::count(on_host.begin(), on_host.end(), argument);
  }

  std::string name;  // As TensorFlow knows it.
  std::unique_ptr<Operator> (*make)(const Attributes&);
  Names constants, on_host, on_host_for_int32;
};

const OperatorType& FindOperator(const std::string& name);

// These two return true, so that they can initialise a static variable.
bool RegisterOperator(OperatorType type);

// Also calls `use` for operators that register later: files start up in no fixed order.
bool ForEachOperator(void (*use)(const OperatorType&));

#define GRAFT_REGISTER_OPERATOR(Class)                                                  \
  const bool Class##_registered =                                                       \
      RegisterOperator({"Graft" #Class,                                                 \
                        [](const Attributes& attributes) -> std::unique_ptr<Operator> { \
                          return std::make_unique<Class>(attributes);                   \
                        },                                                              \
                        Class::Constants(), Class::OnHost(), Class::OnHostForInt32()})

}  // namespace graft

// An op's meaning, free of TensorFlow. The shape function, the OpKernel and the XLA kernel are
// each written once, against this interface.
#pragma once

#include <cstdint>
#include <string>

#include "tf_ops/core/base/call.h"

namespace graft {

// TensorFlow aborts on shapes beyond its limits, so they must not reach it.
inline constexpr int kMaxRank = 254;
inline constexpr int64_t kMaxElements = int64_t{1} << 58;

class Attributes {
 public:
  virtual ~Attributes() = default;
  virtual int64_t Int(const char* name) const = 0;
  virtual bool Bool(const char* name) const = 0;
  virtual std::string String(const char* name) const = 0;
  virtual std::string TypeName(const char* name) const = 0;  // As an op's schema spells it.
};

class Operator {
 public:
  virtual ~Operator() = default;

  // A subclass hides these three to say more. They are all that is declared of where arguments
  // live. The inputs whose values Check reads, where they are known. XLA needs them when it
  // compiles.
  static Names Constants() { return {}; }
  // The inputs and outputs that stay in the host's memory when the op runs on a GPU.
  static Names OnHost() { return {}; }
  // TensorFlow keeps int32 tensors in the host's memory, even on a GPU. An operator follows that by
  // naming all its other arguments here, and then runs on the CPU if its type T is int32.
  static Names OnHostForInt32() { return {}; }

  // Rejects inputs that cannot be right, as far as they are known, and gives the outputs' shapes.
  Shapes OutputShapes(const Inputs& inputs) const;

  // For XLA, which needs every size beforehand: bounds where OutputShapes depends on the data.
  virtual Shapes LargestOutputShapes(const Inputs& inputs) const { return OutputShapes(inputs); }

  // Checks the inputs, then computes. Safe to call from many threads at once.
  void Run(Call& call) const;

 private:
  // Gives the outputs' shapes in the schema's order. While tracing, only the shapes of `inputs`
  // are meaningful, and the values of those Constants that are known.
  virtual Shapes Check(const Inputs& inputs) const = 0;
  virtual void Compute(Call& call) const = 0;
};

}  // namespace graft

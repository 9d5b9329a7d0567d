// What the runner asks of a way to run operators.
#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "tests/native/hosts.h"
#include "tf_ops/core/base/text_attributes.h"
#include "tf_ops/core/cpu/cpu.h"
#include "tf_ops/core/cuda/gpu.h"

namespace graft {

// One call, with its inputs on the host. It owns all the memory that the answer needs.
struct Request final : TextAttributes {
  explicit Request(Runtime& runtime) : runtime(runtime) {}

  std::string String(const char* key) const override { return attributes.at(key); }

  // When only a plan is asked for, the host holds no memory for the float32 tensors.
  static bool IsHollow(DType dtype) {
    static const bool plans_only = std::getenv("PLAN_ONLY");
    return plans_only && dtype == DType::kFloat32;
  }

  Tensor Allocate(Allocator& allocator, DType dtype, const Shape& shape) {
    Tensor tensor{dtype, shape};
    if (&allocator == &runtime && IsHollow(dtype)) return tensor;
    tensor.data = memory.emplace_back(allocator, tensor.bytes()).data();
    return tensor;
  }

  Tensor Upload(cuda::Gpu& gpu, const Tensor& source) {
    const Tensor copy = Allocate(gpu, source.dtype, source.shape);
    if (source.data) gpu.Upload(source.data, source.bytes(), copy.data);
    return copy;
  }

  Tensor Download(cuda::Gpu& gpu, const Tensor& source) {
    const Tensor copy = Allocate(runtime, source.dtype, source.shape);
    if (copy.data) gpu.Download(source.data, source.bytes(), copy.data);
    return copy;
  }

  Runtime& runtime;
  std::string name;
  int repeats = 0;
  AttributeTexts attributes;
  Names input_names, output_names;
  std::vector<DType> output_types;
  Inputs inputs;
  std::list<Buffer<char>> memory;
};

struct Cost {
  int waits = 0, launches = 0;
  int64_t multiplications = 0, longest_loop = 0;
};

struct Answer {
  std::vector<Tensor> outputs;  // On the host.
  double seconds = 0;           // For each repeat.
  Cost cost;                    // Of the operator alone.
  Names on_host;                // The arguments that a GPU's kernel keeps in the host's memory.
};

struct Backend {
  std::string name;
  std::function<Answer(Request&)> run;
};

// Those of the core, or those of the glue: whichever is linked.
std::vector<Backend> Backends();

// Calls the operator with nothing in between, on the GPU if there is one.
Answer CallDirectly(Request& request, const cpu::SimdLevel& level, cuda::Gpu* gpu);

// A real one, or the emulation: whichever is linked.
cuda::Gpu& TheGpu();

// What the emulation has counted since this was last called. A real GPU counts nothing.
Cost TakeCost();

}  // namespace graft

// Makes the registered GPU OpKernel and runs it, in the part of TensorFlow's executor.
#pragma once

#include "tensorflow/core/common_runtime/device/device_event_mgr.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/platform/threadpool.h"
#include "tensorflow/core/protobuf/config.pb.h"
#include "tensorflow/core/public/version.h"
#include "tests/native/glue/platform.h"
#include "tests/native/glue/translate.h"
#include "tf_ops/ops/bridge.h"

namespace graft {

namespace tf = tensorflow;

class PinnedAllocator final : public tf::Allocator {
  std::string Name() override { return "pinned"; }
  void* AllocateRaw(size_t, size_t bytes) override { return emulated::AllocatePinned(bytes); }
  void DeallocateRaw(void* memory) override { emulated::FreePinned(memory); }
};

class GpuDevice final : public tf::DeviceBase, private tf::Allocator {
 public:
  GpuDevice() : DeviceBase(tf::Env::Default()) {
    auto& executor = stream_executor::EmulatedPlatform::Get().executor;
    accelerator_.event_mgr = tf::EventMgrFactory::Singleton()->GetEventMgr(&executor, {});
    set_tensorflow_accelerator_device_info(&accelerator_);
    set_tensorflow_cpu_worker_threads(&threads_);
  }

  const std::string& name() const override { return name_; }
  tf::Allocator* GetAllocator(tf::AllocatorAttributes wanted) override {
    if (!wanted.on_host()) return this;
    return wanted.gpu_compatible() ? &pinned_ : tf::cpu_allocator();
  }

 private:
  std::string Name() override { return name_; }
  void* AllocateRaw(size_t alignment, size_t bytes) override {
    return emulated::Allocate(bytes, alignment);
  }
  void DeallocateRaw(void* memory) override { emulated::Free(memory); }

  const std::string name_ = "/device:GPU:0";
  tf::thread::ThreadPool pool_{tf::Env::Default(), "workers", 3};
  CpuWorkerThreads threads_{3, &pool_};
  AcceleratorDeviceInfo accelerator_;
  PinnedAllocator pinned_;
};

class GpuContext final : public tf::DeviceContext {
  stream_executor::Stream* stream() const override {
    return &stream_executor::EmulatedPlatform::Get().executor.stream;
  }
};

// Takes types and lengths from the tensors, as Python's op wrappers do.
inline tf::NodeDef NodeOf(const Request& request, const tf::OpDef& schema) {
  tf::NodeDef node;
  node.set_name("node");
  node.set_op(request.name);
  auto& attributes = *node.mutable_attr();
  for (const auto& input : schema.input_arg()) {
    const auto members = request.inputs.List(input.name());
    if (!input.number_attr().empty()) attributes[input.number_attr()].set_i(members.size());
    for (const Tensor* member : members) {
      node.add_input(input.name());
      if (input.type_attr().empty()) continue;
      attributes[input.type_attr()].set_type(TensorFlowType(member->dtype));
    }
  }
  for (int i = 0; i < schema.output_arg_size(); ++i) {
    const std::string& type = schema.output_arg(i).type_attr();
    if (!type.empty()) attributes[type].set_type(TensorFlowType(request.output_types.at(i)));
  }
  for (const auto& attribute : schema.attr()) {
    const char* const name = attribute.name().c_str();
    if (!request.attributes.count(name)) continue;
    if (attribute.type() == "int") attributes[name].set_i(request.Int(name));
    if (attribute.type() == "bool") attributes[name].set_b(request.Bool(name));
    if (attribute.type() == "string") attributes[name].set_s(request.String(name));
    if (tf::DataType type; attribute.type() == "type") {
      if (tf::DataTypeFromString(request.String(name), &type)) attributes[name].set_type(type);
    }
  }
  tf::AddDefaultsToNodeDef(schema, &node);
  return node;
}

inline std::vector<tf::AllocatorAttributes> Places(tf::MemoryTypeSlice types) {
  std::vector<tf::AllocatorAttributes> places(types.size());
  for (size_t i = 0; i < types.size(); ++i) places[i].set_on_host(types[i] == tf::HOST_MEMORY);
  return places;
}

inline Answer CallThroughKernel(Request& request) {
  static auto* const device = new GpuDevice;
  static auto* const device_context = new GpuContext;
  const tf::OpDef* schema;
  Rethrow(tf::OpRegistry::Global()->LookUpOpDef(request.name, &schema));
  absl::Status status;
  const auto kernel = tf::CreateOpKernel(tf::DEVICE_GPU, device, device->GetAllocator({}),
                                         NodeOf(request, *schema), TF_GRAPH_DEF_VERSION, &status);
  Rethrow(status);

  const auto input_places = Places(kernel->input_memory_types());
  const auto output_places = Places(kernel->output_memory_types());
  const bool has_host_output = absl::c_count(kernel->output_memory_types(), tf::HOST_MEMORY);
  Answer answer;
  std::list<tf::Tensor> inputs;
  std::vector<tf::TensorValue> values;
  for (const auto& argument : schema->input_arg()) {
    for (const Tensor* given : request.inputs.List(argument.name())) {
      const tf::AllocatorAttributes place = input_places.at(values.size());
      tf::Tensor& input =
          inputs.emplace_back(device->GetAllocator(place), kernel->input_type(values.size()),
                              tf::TensorShape(given->shape.sizes()));
      if (place.on_host()) {
        answer.on_host.push_back(argument.name());
        std::copy_n(given->as<char>(), given->bytes(), static_cast<char*>(input.data()));
      } else if (has_host_output && input.dtype() == tf::DT_INT32) {
        // See IntArgsAndRetvalsOnDevice in TensorFlow's eager/execute.cc.
        throw std::logic_error(Concat("Eager mode would take ", argument.name(), " of ",
                                      request.name, " for host memory, but it is on the device"));
      } else if (given->data) {
        TheGpu().Upload(given->data, given->bytes(), input.data());
      }
      values.emplace_back(&input);
    }
  }

  tf::OpKernelContext::Params parameters;
  parameters.op_kernel = kernel.get();
  parameters.device = device;
  parameters.op_device_context = device_context;
  parameters.inputs = values;
  parameters.input_alloc_attrs = input_places;
  parameters.output_attr_array = output_places.data();
  tf::OpKernelContext context(&parameters);
  TakeCost();
  kernel->Compute(&context);
  answer.cost = TakeCost();
  Rethrow(context.status());
  inputs.clear();  // The executor does not wait for the stream either.

  for (int i = 0; i < context.num_outputs(); ++i) {
    const Tensor output = FromTensorFlow(*context.mutable_output(i));
    if (output_places[i].on_host()) {
      answer.on_host.push_back(request.output_names[i]);
      answer.outputs.push_back(request.Allocate(request.runtime, output.dtype, output.shape));
      std::copy_n(output.as<char>(), output.bytes(), answer.outputs.back().as<char>());
    } else {
      answer.outputs.push_back(request.Download(TheGpu(), output));
    }
  }
  return answer;
}

}  // namespace graft

// Runs operators for runner.py, on the backend that its argument names. The arguments "backends"
// and "operators" list those instead.
//
// Request:  name repeats, count (key value)..., count (output dtype)..., count (input tensor)...
// Reply:    "ok" seconds waits launches multiplications longest_loop on_host... newline tensor...
//           or "error" and a line of text
// Tensor:   dtype rank size... newline bytes
#include <iostream>

#include "tests/native/backend.h"
#include "tf_ops/core/base/registry.h"

namespace graft {
namespace {

template <class T>
T Read() {
  T value{};
  std::cin >> value;
  return value;
}

void ReadRequest(Request& request) {
  request.repeats = Read<int>();
  for (int count = Read<int>(); count > 0; --count) {
    const auto key = Read<std::string>();
    request.attributes[key] = Read<std::string>();
  }
  for (int count = Read<int>(); count > 0; --count) {
    request.output_names.push_back(Read<std::string>());
    request.output_types.push_back(static_cast<DType>(Read<int>()));
  }
  request.input_names.resize(Read<int>());
  for (std::string& name : request.input_names) {
    name = Read<std::string>();
    const auto dtype = static_cast<DType>(Read<int>());
    std::vector<int64_t> sizes(Read<int>());
    for (int64_t& size : sizes) size = Read<int64_t>();
    const Tensor input = request.Allocate(request.runtime, dtype, Shape(sizes));
    std::cin.ignore().read(input.as<char>(), input.data ? input.bytes() : 0);
    request.inputs.Add(name, input);
  }
}

void WriteAnswer(const Answer& answer) {
  const Cost& cost = answer.cost;
  std::cout << "ok " << answer.seconds << ' ' << cost.waits << ' ' << cost.launches << ' '
            << cost.multiplications << ' ' << cost.longest_loop;
  for (const std::string& name : answer.on_host) std::cout << ' ' << name;
  std::cout << '\n';
  for (const Tensor& output : answer.outputs) {
    for (int64_t size : output.shape.sizes()) std::cout << size << ' ';
    std::cout.put('\n').write(output.as<char>(), output.data ? output.bytes() : 0);
  }
}

void Serve(const std::string& backend_name) {
  const std::vector<Backend> backends = Backends();
  const auto backend = std::find_if(backends.begin(), backends.end(),
                                    [&](const Backend& each) { return each.name == backend_name; });
  if (backend == backends.end()) Reject("There is no backend called ", backend_name);
  for (std::string name; std::cin >> name; std::cout.flush()) {
    // An odd number of threads cuts the work unevenly. Poison would be timed.
    ThreadRuntime runtime(std::thread::hardware_concurrency() | 1, !std::getenv("TIMING"));
    Request request(runtime);
    request.name = name;
    ReadRequest(request);
    try {
      WriteAnswer(backend->run(request));
    } catch (const InvalidArgument& error) {
      std::cout << "error " << error.what() << '\n';
    }
  }
}

}  // namespace
}  // namespace graft

int main(int count, char** arguments) {
  std::ios::sync_with_stdio(false);
  const std::string argument = count > 1 ? arguments[1] : "backends";
  if (argument == "backends") {
    for (const auto& backend : graft::Backends()) std::cout << backend.name << '\n';
  } else if (argument == "operators") {
    graft::ForEachOperator([](const graft::OperatorType& type) { std::cout << type.name << '\n'; });
  } else {
    graft::Serve(argument);
  }
}

// A libFuzzer target. A packed forest's words are damaged, and the checks that guard the kernels
// must then accept them just if they still describe a forest.
#include <cassert>
#include <utility>

#include "tests/fuzz/batches.h"
#include "tests/fuzz/recursion.h"
#include "tests/native/hosts.h"
#include "tf_ops/core/cpu/cpu.h"
#include "tf_ops/core/forest/soundness.h"

namespace graft {
namespace {

constexpr int64_t kPaddedWidth = 16;

// One change is always caught, so several must conspire: small steps make that likeliest.
void Damage(FuzzedDataProvider& data, int32_t* halves, int64_t count) {
  for (int changes = data.ConsumeIntegralInRange(0, 6); changes > 0; --changes) {
    int32_t& half = halves[data.ConsumeIntegralInRange<int64_t>(0, count - 1)];
    if (data.ConsumeBool()) {
      std::swap(half, halves[data.ConsumeIntegralInRange<int64_t>(0, count - 1)]);
    } else {
      half = uint32_t(half) * data.ConsumeBool() + uint32_t(DrawIndex(data));
    }
  }
}

// Trusts only each node's row and the way to its parent, and works out all the rest anew.
bool IsTrueItem(const Forest& forest, int64_t begin, int64_t end) {
  Links links;
  for (int64_t at = begin, index = -1; at < end; index = forest.indices()[at++]) {
    const Node& node = forest[at];
    if (node.row < begin || node.row >= end || node.up < 0 || node.up > at - begin) return false;
    if (forest.offsets()[node.row] != at - begin) return false;
    if (forest.indices()[at] <= index || forest.indices()[at] >= kPaddedWidth) return false;
    links.children[node.up ? forest[at - node.up].row - begin : -1].push_back(node.row - begin);
  }
  std::vector<Node> nodes;
  Descend(links, begin, -1, 0, 0, nodes);
  return std::equal(nodes.begin(), nodes.end(), forest.nodes() + begin, forest.nodes() + end);
}

bool IsTrueForest(const Forest& forest) {
  int64_t begin = 0;
  for (int64_t item = 0; item <= forest.items(); ++item) {
    const auto [row, end] = forest.starts()[item];
    if (row != end || end < begin || end > (item ? forest.size() : 0)) return false;
    if (!IsTrueItem(forest, std::exchange(begin, end), end)) return false;
  }
  return begin == forest.size();
}

}  // namespace
}  // namespace graft

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  using namespace graft;
  FuzzedDataProvider data(bytes, size);
  ThreadRuntime runtime(1, /*poisons=*/true);
  Buffer<char> block;
  const auto forest = Build(runtime, DrawBatch(data), /*packs=*/true, block);
  if (!forest) return -1;
  Damage(data, reinterpret_cast<int32_t*>(block.data()), block.size() / sizeof(int32_t));
  int32_t damaged = 0;
  cpu::Execute({runtime, {"baseline"}}, CheckPacked{*forest, kPaddedWidth, &damaged});
  assert(!damaged == IsTrueForest(*forest));
  return 0;
}

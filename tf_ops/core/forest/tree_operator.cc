#include "tf_ops/core/forest/tree_operator.h"

#include "tf_ops/core/cuda/gpu.h"
#include "tf_ops/core/forest/builder.h"
#include "tf_ops/core/forest/soundness.h"

namespace graft {
namespace {

constexpr char kDamaged[] = "The forest is damaged: pass on what pack gave, whole and unchanged";

ForestSize PackedSize(const TreeInput& input) {
  const int64_t nodes = PackedNodes(input);
  return {input.Items(), nodes, nodes, /*packed=*/true};
}

}  // namespace

int64_t CountRows(const TreeInput& input, const Shape& per_node) {
  // An empty tensor can claim any number of items or rows for free, but each costs memory here.
  constexpr int64_t kMaxEmptyRows = 1 << 24;
  const int64_t rows = per_node.Before(input.node_axes()).Elements();
  if (per_node.Elements() == 0 && std::max(input.Items(), rows) > kMaxEmptyRows) {
    Reject("The nodes have the empty shape ", per_node, ", with more than ", kMaxEmptyRows,
           " items or rows");
  }
  return rows;
}

Forest CheckedOnHost(const Call& call, const TreeInput& input) {
  const Forest forest(PackedSize(input), input.forest->data, input.forest->data);
  bool sound = HasSoundStarts(forest);
  if (sound) call.RunOnHost(CheckNodes{forest, input.tree->shape[-2], &sound});
  if (!sound) Reject(kDamaged);
  return forest;
}

CallForest::CallForest(const Call& call, const TreeInput& input, const Shape& per_node,
                       Skeleton skeleton)
    : input_(input), skeleton_(skeleton) {
  input.shares() ? AdoptSkeleton(call) : input.forest ? Adopt(call) : Build(call, per_node);
}

void CallForest::Adopt(const Call& call) {
  const ForestSize size = PackedSize(input_);
  host_block_ = {call.runtime, size.nodes_at()};
  call.CopyToHost(input_.forest->data, size.nodes_at(), host_block_.data());
  on_device_ = {size, input_.forest->data, host_block_.data()};
  on_host_ = on_device_;

  bool sound = HasSoundStarts(on_host_);
  if (sound) call.Launch(CheckNodes{on_device_, input_.tree->shape[-2], &sound});
  if (!sound) Reject(kDamaged);
}

void CallForest::AdoptSkeleton(const Call& call) {
  const int which = static_cast<int>(skeleton_);
  const Tensor& words = *input_.skeletons[which];
  const int64_t rows = SharedRows(input_);
  skeleton_starts_[1] = {rows, words.shape[0] / kWordsPerSkeletonNode};
  on_device_ = {skeleton_starts_, words.data,
                input_.copy_starts->as<int64_t>() + which * (rows + 1)};
  on_host_ = on_device_;

  bool sound;
  call.Launch(CheckSkeleton{on_device_, skeleton_, &sound});
  if (!sound) Reject("The shared forest is damaged: pass on what share gave, whole and unchanged");
}

void CallForest::FetchNodes(const Call& call) {
  if (!call.gpu || !input_.forest) return;
  const Tensor& words =
      input_.shares() ? *input_.skeletons[static_cast<int>(skeleton_)] : *input_.forest;
  host_nodes_ = {call.runtime, words.bytes()};
  call.CopyToHost(words.data, words.bytes(), host_nodes_.data());
  if (!input_.shares()) {
    on_host_ = {on_device_.sizes(), host_nodes_.data(), host_block_.data()};
    return;
  }
  host_block_ = {call.runtime, on_device_.rows() + 1, sizeof(int64_t)};
  call.CopyToHost(on_device_.copies().starts, host_block_.size(), host_block_.data());
  on_host_ = {skeleton_starts_, host_nodes_.data(), reinterpret_cast<int64_t*>(host_block_.data())};
}

void CallForest::Build(const Call& call, const Shape& per_node) {
  const ForestBuilder builder(call.runtime, input_, CountRows(input_, per_node));
  host_block_ = {call.runtime, builder.size().bytes()};
  on_host_ = on_device_ = builder.Build(host_block_.data());
  if (!call.gpu) return;
  device_block_ = {*call.gpu, host_block_.size()};
  call.CopyToDevice(host_block_.data(), host_block_.size(), device_block_.data());
  on_device_ = {builder.size(), device_block_.data(), host_block_.data()};
}

TreeOperator::TreeOperator(const Attributes& attributes)
    : format_(attributes.String("tree_format") == "edges" ? TreeFormat::kEdges
                                                          : TreeFormat::kParents) {}

TreeInput TreeOperator::Tree(const Inputs& inputs) const {
  std::vector<const Tensor*> splits = inputs.List("row_splits");
  if (!splits.empty() && splits.size() != 2) {
    Reject("row_splits must hold 0 or 2 tensors, got ", splits.size());
  }
  splits.resize(2);
  const std::vector<const Tensor*> forest = inputs.List("forest");
  TreeInput input = forest.empty() ? TreeInput{} : TreeInput::Packed(inputs["tree"], forest);
  if (input.shares() && !TakesShared()) {
    Reject("This op needs a row for each node, but the forest is shared. Call Unshare first");
  }
  input.format = format_;
  input.tree = &inputs["tree"];
  input.node_splits = splits[0];
  input.tree_splits = splits[1];
  input.mask = inputs.Optional("mask");
  return input;
}

}  // namespace graft

// What every operator on trees shares.
#pragma once

#include "tf_ops/core/base/operator.h"
#include "tf_ops/core/forest/forest.h"
#include "tf_ops/core/forest/tree_input.h"

namespace graft {

// How many rows a tensor has that goes with trees which are not packed.
int64_t CountRows(const TreeInput& input, const Shape& per_node);

// A packed forest that lies in the host's memory, whatever the call's device.
Forest CheckedOnHost(const Call& call, const TreeInput& input);

// The forest of one call, on the call's device: built from the trees, or checked if it is packed.
class CallForest {
 public:
  // `per_node` is a tensor that TreeShapes has accepted. Only its shape is used.
  // Of a shared forest, this is the `skeleton`.
  CallForest(const Call& call, const TreeInput& input, const Shape& per_node,
             Skeleton skeleton = Skeleton::kTrimmed);
  CallForest(const CallForest&) = delete;

  const Forest& on_device() const { return on_device_; }
  // Of a packed forest on a GPU, the host can read only the sizes and host_starts() at first.
  const Forest& on_host() const { return on_host_; }

  // Copies the nodes too, if need be, so that the host can read all of on_host().
  void FetchNodes(const Call& call);

  // A tensor as a matrix with a row for each row of the forest, or for each item.
  Matrix PerNode(const Tensor& tensor) const { return tensor.Flatten(input_.node_axes()); }
  Matrix PerItem(const Tensor& tensor) const { return tensor.Flatten(input_.batch_axes()); }

 private:
  void Build(const Call& call, const Shape& per_node);
  void Adopt(const Call& call);
  void AdoptSkeleton(const Call& call);

  const TreeInput input_;
  const Skeleton skeleton_;
  ItemStart skeleton_starts_[2] = {};
  Buffer<char> host_block_, host_nodes_, device_block_;
  Forest on_host_, on_device_;
};

class TreeOperator : public Operator {
 public:
  static Names OnHost() { return {"tree", "row_splits", "mask"}; }

 protected:
  explicit TreeOperator(const Attributes& attributes);

  TreeInput Tree(const Inputs& inputs) const;

  // `per_node` names an input with a row for each node.
  CallForest ForestOf(const Call& call, std::string_view per_node,
                      Skeleton skeleton = Skeleton::kTrimmed) const {
    return {call, Tree(call.inputs), call.inputs[per_node].shape, skeleton};
  }

 private:
  // Whether the operator can work on the rows of a shared forest.
  virtual bool TakesShared() const { return false; }

  const TreeFormat format_;
};

}  // namespace graft

#pragma once

#include <optional>

#include "tf_ops/core/forest/tree_operator.h"
#include "tf_ops/core/share/kernels.h"

namespace graft {

// What a call needs to visit every node: the forest, and its whole skeleton if it is shared.
class AllNodes {
 public:
  AllNodes(const Call& call, const TreeInput& input, const Shape& per_node = {})
      : forest_(call, input.Unshared(), per_node) {
    if (input.shares()) whole_.emplace(call, input, per_node, Skeleton::kWhole);
  }

  const CallForest& forest() const { return forest_; }
  bool shares() const { return whole_.has_value(); }
  SharedNodes shared() const { return {forest_.on_device(), whole_->on_device()}; }
  StoredRows stored() const { return {whole_ ? whole_->on_device() : Forest{}}; }

 private:
  const CallForest forest_;
  std::optional<CallForest> whole_;
};

}  // namespace graft

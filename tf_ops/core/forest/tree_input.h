// The inputs that describe a batch of trees, and the shapes that go with them.
#pragma once

#include <vector>

#include "tf_ops/core/base/tensor.h"
#include "tf_ops/core/forest/copies.h"

namespace graft {

enum class TreeFormat { kParents, kEdges };

struct TreeInput {
  // `forest` holds the one tensor of a packed forest, or the four of a shared one.
  static TreeInput Packed(const Tensor& layout, const std::vector<const Tensor*>& forest);

  bool shares() const { return copy_starts; }
  TreeInput Unshared() const { return {format, tree, node_splits, tree_splits, mask, forest}; }

  // How many axes of a per-node tensor count its nodes, and of a per-item tensor its items.
  // These three need known shapes.
  int node_axes() const { return forest ? 1 : tree->shape.rank() - (format == TreeFormat::kEdges); }
  int batch_axes() const {
    return forest ? tree->shape.rank() - 2 : node_splits ? 1 : node_axes() - 1;
  }
  int64_t Items() const {
    return node_splits ? node_splits->shape[0] - 1 : tree->shape.Before(batch_axes()).Elements();
  }

  TreeFormat format;
  const Tensor* tree;
  const Tensor* node_splits;  // Null unless ragged.
  const Tensor* tree_splits;  // Null unless ragged.
  const Tensor* mask;         // May be null.
  // Null unless packed. Then `tree` is empty: its shape is the padded one, followed by 0.
  const Tensor* forest = nullptr;
  // Null unless shared: each Skeleton's words, and the starts of their Copies as [2, S + 1].
  const Tensor* skeletons[2] = {};
  const Tensor* copy_starts = nullptr;
};

// How many nodes a packed forest holds, going by the shapes. May be kUnknown.
int64_t PackedNodes(const TreeInput& input);

// How many distinct subtrees a shared forest holds, going by the shapes. May be kUnknown.
int64_t SharedRows(const TreeInput& input);

// Checks that tensors agree with the tree, and with each other, about the nodes.
class TreeShapes {
 public:
  explicit TreeShapes(const TreeInput& input);

  // Accepts a tensor with a row for each node, and returns the shape of a row.
  Shape PerNode(const char* name, const Tensor& tensor, int min_row_rank, int max_row_rank);

  const Shape& nodes() const { return nodes_; }  // [B, N], or [N] if unbatched, ragged or a forest.
  const Shape& batch() const { return batch_; }  // [B], or [] if unbatched.

 private:
  const TreeInput input_;
  Shape nodes_, batch_;
};

}  // namespace graft

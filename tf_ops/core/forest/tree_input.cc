#include "tf_ops/core/forest/tree_input.h"

#include "tf_ops/core/base/error.h"
#include "tf_ops/core/forest/forest.h"

namespace graft {
namespace {

// The axes of `tree` that count items and nodes, or items and edges.
Shape EntryAxes(const TreeInput& input) {
  const Shape& tree = input.tree->shape;
  const bool edges = input.format == TreeFormat::kEdges;
  const bool ragged = input.node_splits != nullptr;
  if (!tree.ranked()) return ragged ? Shape::OfRank(1) : tree;
  const int axes = tree.rank() - edges;
  if (axes < 1 || axes > (ragged ? 1 : 2) || (edges && Conflict(tree[-1], 2))) {
    const char* dense = edges ? "[B, E, 2] or [E, 2]" : "[B, N] or [N]";
    const char* flat = edges ? "flat values [E, 2]" : "flat values [N]";
    Reject("tree must have shape ", ragged ? flat : dense, " with tree_format=\"",
           edges ? "edges" : "parents", "\", got ", tree);
  }
  return tree.Before(axes);
}

int64_t RaggedItems(const TreeInput& input) {
  const Shape nodes = ExpectShape("row_splits", input.node_splits->shape, Shape::OfRank(1));
  const Shape tree = ExpectShape("row_splits", input.tree_splits->shape, Shape::OfRank(1));
  if (nodes[0] == 0 || tree[0] == 0) Reject("row_splits must not be empty");
  if (Conflict(nodes[0], tree[0])) {
    Reject("tree has ", tree[0] - 1, " batch items, but the nodes have ", nodes[0] - 1);
  }
  const int64_t splits = (*nodes.Unify(tree))[0];
  return splits == kUnknown ? kUnknown : splits - 1;
}

}  // namespace

TreeInput TreeInput::Packed(const Tensor& layout, const std::vector<const Tensor*>& forest) {
  if (forest.size() == 1)
    return {TreeFormat::kParents, &layout, nullptr, nullptr, nullptr, forest[0]};
  if (forest.size() != 4) {
    Reject("forest must hold 1 tensor, or the 4 of a shared forest; got ", forest.size());
  }
  return {TreeFormat::kParents,   &layout,  nullptr, nullptr, nullptr, forest[0],
          {forest[1], forest[2]}, forest[3]};
}

int64_t PackedNodes(const TreeInput& input) {
  const Shape &layout = input.tree->shape, &words = input.forest->shape;
  const auto reject = [&] {
    Reject("The forest is damaged: its parts have the shapes ", words, " and ", layout,
           ", which pack never gives together");
  };
  if (words.ranked() && words.rank() != 1) reject();
  if (!layout.ranked()) return kUnknown;
  if (layout.rank() < 2 || layout.rank() > 3 || Conflict(layout[-1], 0)) reject();
  const int64_t items = layout.Before(-2).Elements();
  if (std::max(items, layout[-2]) > kMaxItemRows) reject();
  if (items == kUnknown || words[0] == kUnknown) return kUnknown;
  const int64_t node_words = words[0] - (items + 1) * ForestSize::kWordsPerStart;
  if (node_words < 0 || node_words % ForestSize::kWordsPerPackedNode != 0) reject();
  return node_words / ForestSize::kWordsPerPackedNode;
}

int64_t SharedRows(const TreeInput& input) {
  const Shape &trimmed = input.skeletons[0]->shape, &whole = input.skeletons[1]->shape;
  const Shape& starts = input.copy_starts->shape;
  const auto reject = [&] {
    Reject("The shared forest is damaged: its parts have the shapes ", input.forest->shape, ", ",
           trimmed, ", ", whole, " and ", starts, ", which share never gives together");
  };
  const auto nodes_in = [&](const Shape& words) {
    if (!words.Unify({kUnknown})) reject();
    if (!words.ranked() || words[0] == kUnknown) return kUnknown;
    if (words[0] % kWordsPerSkeletonNode || words[0] / kWordsPerSkeletonNode > kMaxItemRows)
      reject();
    return words[0] / kWordsPerSkeletonNode;
  };
  const std::optional<Shape> known = starts.Unify({2, kUnknown});
  if (!known || (*known)[1] == 0 || Conflict(nodes_in(whole), PackedNodes(input))) reject();
  const int64_t rows = (*known)[1] == kUnknown ? kUnknown : (*known)[1] - 1;
  for (const int64_t nodes : {nodes_in(trimmed), nodes_in(whole)}) {
    if (nodes != kUnknown && nodes < rows) reject();
  }
  return rows;
}

TreeShapes::TreeShapes(const TreeInput& input) : input_(input) {
  if (input.forest) {
    if (input.node_splits || input.mask) Reject("A forest takes neither row_splits nor a mask");
    nodes_ = {input.shares() ? SharedRows(input) : PackedNodes(input)};
    batch_ = input.tree->shape.Before(-2);
    return;
  }
  nodes_ = EntryAxes(input);
  if (input.format == TreeFormat::kEdges) nodes_ = nodes_.With(-1, kUnknown);
  batch_ = input.node_splits ? Shape{RaggedItems(input)} : nodes_.Before(-1);
  if (input.mask) PerNode("mask", *input.mask, 0, 0);
}

Shape TreeShapes::PerNode(const char* name, const Tensor& tensor, int min_row_rank,
                          int max_row_rank) {
  const Shape& shape = tensor.shape;
  const bool fixed_rank = min_row_rank == max_row_rank;
  if (!shape.ranked()) return fixed_rank ? Shape::OfRank(min_row_rank) : shape;
  if (!nodes_.ranked() && !fixed_rank) return Shape::Unranked();

  const int axes = nodes_.ranked() ? nodes_.rank() : shape.rank() - min_row_rank;
  const int row_rank = shape.rank() - axes;
  std::optional<Shape> nodes;
  if (axes >= 1 && axes <= 2 && row_rank >= min_row_rank && row_rank <= max_row_rank) {
    nodes = nodes_.Unify(shape.Before(axes));
  }
  if (!nodes) {
    Reject(name, " must have shape ", nodes_ + Shape::OfRank(min_row_rank),
           fixed_rank ? "" : ", possibly with further axes,", " to go with ",
           input_.shares() ? "the shared forest, which wants a row for each distinct subtree"
           : input_.forest ? "the forest, which wants a row for each of its real nodes"
                           : Concat("tree of shape ", input_.tree->shape),
           ", got ", shape);
  }
  nodes_ = *nodes;
  if (!input_.node_splits && !input_.forest) batch_ = nodes_.Before(-1);
  return shape.From(axes);
}

}  // namespace graft

#include "tf_ops/core/forest/builder.h"

#include <algorithm>

#include "tf_ops/core/base/error.h"

namespace graft {
namespace {

constexpr int kRoot = -1, kPad = -2;  // In the "parents" format.
constexpr double kCyclesPerNode = 40;

// While an item is built, its rows have the ids 1..N, and 0 is a common parent of its roots.
// As a child or a sibling, 0 means none.
struct Link {
  static constexpr int32_t kPadding = -1;

  int32_t parent = kPadding;
  int32_t first_child = 0;
  int32_t next = 0;  // The next sibling; once visited, whatever follows the subtree.
  int32_t children = 0;
  int32_t later_siblings = 0;
};

// One batch item as the user gave it.
template <class Index>
class Item {
 public:
  Item(const TreeInput& input, int64_t item, int64_t first_row, int64_t rows, int64_t first_entry,
       int64_t entries)
      : edges_(input.format == TreeFormat::kEdges),
        item_(item),
        first_row_(first_row),
        rows_(rows),
        entries_(entries),
        tree_(input.tree->as<const Index>() + first_entry * (edges_ ? 2 : 1)),
        mask_(input.mask ? input.mask->as<const uint8_t>() + first_row : nullptr) {
    if (rows > kMaxItemRows) Fail("it has ", rows, " nodes, and the limit is ", kMaxItemRows);
    if (!edges_ && entries != rows) Fail("it has ", entries, " parents for ", rows, " nodes");
  }

  int64_t CountReal() const {
    const int64_t span = Span();
    int64_t count = 0;
    if (edges_) {
      for (int64_t id = 1; id <= span; ++id) count += Visible(id);
    } else {
      for (int64_t id = 1; id <= span; ++id) count += Visible(id) & (tree_[id - 1] != kPad);
    }
    return count;
  }

  // `links` has room for one more than the item's rows. Returns how many offsets it has written;
  // all later rows are padding.
  int32_t Build(Link* links, Node* nodes, int64_t real, int32_t* offsets) const {
    const int32_t span = Span();
    std::fill_n(links, span + 1, Link{});
    std::fill_n(offsets, span, -1);
    edges_ ? LinkEdges(links, span) : LinkParents(links, span);
    const int32_t reached = Walk(links, nodes, offsets);
    if (reached != real) ExplainUnreached(links, span, offsets);
    for (int32_t node = reached - 1; node > 0; --node) {
      if (nodes[node].up) nodes[node - nodes[node].up].size += nodes[node].size;
    }
    return span;
  }

 private:
  bool Visible(int64_t id) const { return !mask_ || mask_[id - 1]; }
  bool InRange(int64_t id) const { return id >= 1 && id <= rows_; }
  bool Hidden(int64_t id) const { return InRange(id) && !Visible(id); }
  int64_t Name(int64_t id) const { return edges_ ? id : id - 1; }

  template <class... Parts>
  [[noreturn]] void Fail(const Parts&... parts) const {
    Reject("Bad tree in batch item ", item_, ": ", parts...);
  }

  // A batch may be mostly padding, so it is passed over a few vectors at a time.
  static constexpr int kScanned = 32;
  static bool IsAllPadding(const Index* parents) {
    Index differences = 0;
    for (int i = 0; i < kScanned; ++i) differences |= parents[i] ^ kPad;
    return differences == 0;
  }

  // Every id beyond this one is padding.
  int32_t Span() const {
    if (!edges_) {
      int64_t span = rows_;
      while (span >= kScanned && IsAllPadding(tree_ + span - kScanned)) span -= kScanned;
      while (span > 0 && tree_[span - 1] == kPad) --span;
      return span;
    }
    Index largest = 1;
    for (int64_t i = 0; i < 2 * entries_; ++i) largest = std::max(largest, tree_[i]);
    return std::min<int64_t>(largest, rows_);
  }

  // Children are attached from last to first.
  static void Attach(Link* links, int32_t parent, int32_t child) {
    links[child].parent = parent;
    links[child].next = links[parent].first_child;
    links[child].later_siblings = links[parent].children++;
    links[parent].first_child = child;
  }

  void LinkParents(Link* links, int32_t span) const {
    for (int32_t id = span; id >= 1; --id) {
      const int64_t parent = tree_[id - 1];
      if (parent == kPad || !Visible(id)) continue;
      if (parent < kRoot || parent >= rows_) {
        Fail("node ", Name(id), " has the parent ", parent, ", which is out of range; expected 0..",
             rows_ - 1, ", ROOT (-1) or PAD (-2)");
      }
      if (parent >= span) FailPaddingParent(id, parent + 1);
      Attach(links, parent + 1, id);
    }
  }

  void LinkEdges(Link* links, int32_t span) const {
    for (int64_t edge = entries_ - 1; edge >= 0; --edge) {
      const int64_t parent = tree_[2 * edge], child = tree_[2 * edge + 1];
      if ((parent == 0 && child == 0) || Hidden(child)) continue;
      if (parent == 0 || child == 0) {
        Fail("edge row ", edge, " is (", parent, ", ", child,
             "), but node ids start at 1 and only (0, 0) is padding");
      }
      if (!InRange(parent) || !InRange(child)) {
        Fail("edge row ", edge, " names node ", InRange(parent) ? child : parent,
             ", which is out of range; expected 1..", rows_);
      }
      if (links[child].parent != Link::kPadding) {
        Fail("node ", child, " has two parents, ", parent, " and ", links[child].parent);
      }
      Attach(links, parent, child);
    }
    for (int32_t id = span; id >= 1; --id) {
      if (links[id].parent == Link::kPadding && Visible(id)) Attach(links, 0, id);
    }
  }

  // Writes out, in preorder, the nodes that can be reached from a root, and counts them.
  int32_t Walk(Link* links, Node* nodes, int32_t* offsets) const {
    int32_t count = 0;
    for (int32_t id = links[0].first_child; id != 0; ++count) {
      Link& link = links[id];
      const Link& parent = links[link.parent];
      const int32_t rank = parent.children - 1 - link.later_siblings;
      const int32_t up = link.parent ? count - offsets[link.parent - 1] : 0;
      const int32_t depth = up ? nodes[count - up].depth + 1 : 0;
      nodes[count] = {first_row_ + id - 1, 1, depth, up, link.children, rank, parent.children};
      offsets[id - 1] = count;
      // Arithmetic, not branches: a tree's shape defeats the branch predictor.
      link.next += !link.next * parent.next;
      id = link.first_child + !link.first_child * link.next;
    }
    return count;
  }

  [[noreturn]] void FailPaddingParent(int64_t id, int64_t parent) const {
    Fail("node ", Name(id), " has the parent ", Name(parent), ", which is padding");
  }

  // A real node that no root reaches hangs from padding or from a cycle.
  [[noreturn]] void ExplainUnreached(const Link* links, int32_t span,
                                     const int32_t* offsets) const {
    int32_t id = 1;
    while (links[id].parent == Link::kPadding || offsets[id - 1] >= 0) ++id;
    for (int32_t climbed = 0; climbed < span; ++climbed) {
      const int32_t parent = links[id].parent;
      if (parent == id) {
        Fail("node ", Name(id), " is its own parent (a self-loop)",
             edges_ ? "" : "; a root has the parent ROOT (-1), and padding PAD (-2)");
      }
      if (links[parent].parent == Link::kPadding) FailPaddingParent(id, parent);
      id = parent;
    }
    Fail("node ", Name(id), " is its own ancestor (a cycle)");
  }

  const bool edges_;
  const int64_t item_, first_row_, rows_, entries_;
  const Index* const tree_;
  const uint8_t* const mask_;
};

int64_t CountItems(const TreeInput& input) {
  if (input.Items() > kMaxItemRows) {
    Reject("The batch has ", input.Items(), " items; the limit is ", kMaxItemRows);
  }
  return input.Items();
}

}  // namespace

Partition::Partition(const char* owner, const Tensor* splits, int64_t items, int64_t total)
    : splits_(splits ? splits->as<const int64_t>() : nullptr),
      even_size_(items ? total / items : 0) {
  if (!splits_) return;
  if (splits_[0] != 0 || splits_[items] != total) {
    Reject("The row_splits of ", owner, " must run from 0 to ", total, ", got ", splits_[0], " to ",
           splits_[items]);
  }
  const int64_t* fall = std::is_sorted_until(splits_, splits_ + items + 1);
  if (fall != splits_ + items + 1) {
    Reject("The row_splits of ", owner, " must not decrease, got ", fall[-1], " then ", *fall);
  }
}

template <class Use>
auto ForestBuilder::WithItem(int64_t item, const Use& use) const {
  const auto reader = [&](auto index) {
    return Item<decltype(index)>(input_, item, rows_.Start(item), rows_.Size(item),
                                 entries_.Start(item), entries_.Size(item));
  };
  return input_.tree->dtype == DType::kInt32 ? use(reader(int32_t{})) : use(reader(int64_t{}));
}

ForestBuilder::ForestBuilder(Runtime& runtime, const TreeInput& input, int64_t rows, bool packs)
    : runtime_(runtime),
      input_(input),
      size_{CountItems(input), rows, 0, packs},
      rows_("the nodes", input.node_splits, size_.items, rows),
      entries_("tree", input.tree_splits, size_.items,
               input.tree->shape.Before(input.node_axes()).Elements()),
      starts_(runtime, size_.items + 1) {
  starts_[0] = {0, 0};
  for (int64_t item = 0; item < size_.items; ++item) {
    size_.nodes += WithItem(item, [](const auto& reader) { return reader.CountReal(); });
    starts_[item + 1] = {packs ? size_.nodes : rows_.Start(item + 1), size_.nodes};
  }
  if (packs) size_.rows = size_.nodes;
}

Forest ForestBuilder::Build(void* block) const {
  char* const bytes = static_cast<char*>(block);
  Node* const nodes = reinterpret_cast<Node*>(bytes + size_.nodes_at());
  int32_t* const offsets = reinterpret_cast<int32_t*>(bytes + size_.offsets_at());
  std::copy_n(starts_.data(), starts_.size(), static_cast<ItemStart*>(block));
  const double item_cycles = kCyclesPerNode * size_.nodes / std::max<int64_t>(size_.items, 1);
  runtime_.ParallelRanges(size_.items, item_cycles, [&](int64_t begin, int64_t end) {
    int64_t longest = 0;
    for (int64_t item = begin; item < end; ++item) longest = std::max(longest, rows_.Size(item));
    const Buffer<Link> links(runtime_, longest + 1);
    const Buffer<int32_t> padded_offsets(runtime_, size_.packed ? longest : 0);
    for (int64_t item = begin; item < end; ++item) {
      const ItemStart start = starts_[item];
      int32_t* const own = size_.packed ? padded_offsets.data() : offsets + start.row;
      const int32_t span = WithItem(item, [&](const auto& reader) {
        return reader.Build(links.data(), nodes + start.node, starts_[item + 1].node - start.node,
                            own);
      });
      if (!size_.packed) {
        std::fill(own + span, own + rows_.Size(item), -1);
        continue;
      }
      int32_t* const indices = offsets + size_.rows;
      for (int64_t index = 0, row = start.row; index < span; ++index) {
        if (own[index] < 0) continue;
        nodes[start.node + own[index]].row = row;
        offsets[row] = own[index];
        indices[row++] = index;
      }
    }
  });
  return {size_, block};
}

}  // namespace graft

// The one validated form that every tree format is turned into.
#pragma once

#include <cstdint>

#include "tf_ops/core/base/error.h"
#include "tf_ops/core/base/host_device.h"
#include "tf_ops/core/forest/copies.h"

namespace graft {

// Real nodes are stored in preorder, item after item, so a subtree is a contiguous range.
struct Node {
  // Among its siblings, from 0 to 1. An only child is placed like the middle one of three.
  template <class T>
  GRAFT_HOST_DEVICE T Position() const {
    const int32_t alone = siblings == 1;
    return T(rank + alone) / T(siblings - 1 + 2 * alone);
  }

  GRAFT_HOST_DEVICE bool IsLastSibling() const { return rank + 1 == siblings; }

  int64_t row;    // In the flattened per-node tensors.
  int32_t size;   // Of its subtree, itself included.
  int32_t depth;  // 0 for a root.
  int32_t up;     // How far before it its parent is stored; 0 for a root.
  int32_t children;
  int32_t rank;      // Among its siblings, from 0. Here an item's roots count as siblings.
  int32_t siblings;  // Itself included.
};

inline constexpr int64_t kMaxItemRows = 0x7ffffffe;

// Where a batch item begins. It ends where the next one begins.
struct ItemStart {
  int64_t row, node;
};

// A forest lies in one block: its items' starts, its nodes, and an offset for each row. A packed
// forest has no padding rows, and ends with each row's index in its padded item. That block is the
// tensor that `pack` gives, which portable exports read too.
struct ForestSize {
  static constexpr int64_t kWordBytes = 8, kWordsPerStart = 2, kWordsPerPackedNode = 5;

  int64_t nodes_at() const { return (items + 1) * sizeof(ItemStart); }
  int64_t offsets_at() const { return nodes_at() + nodes * sizeof(Node); }
  int64_t bytes() const { return offsets_at() + (1 + packed) * rows * sizeof(int32_t); }

  int64_t items, rows, nodes;
  bool packed;
};

// A view of a sound forest, on the host or on a GPU. It owns nothing, and is cheap to copy.
class Forest {
 public:
  Forest() = default;

  Forest(const ForestSize& size, const void* block)
      : size_(size),
        starts_(static_cast<const ItemStart*>(block)),
        nodes_(reinterpret_cast<const Node*>(starts_ + size.items + 1)),
        offsets_(reinterpret_cast<const int32_t*>(nodes_ + size.nodes)),
        indices_(size.packed ? offsets_ + size.rows : nullptr) {}

  // A skeleton of a shared forest, which has no header: only the host knows its one item's starts.
  Forest(const ItemStart (&host_starts)[2], const void* block, const int64_t* first_places)
      : size_{1, host_starts[1].row, host_starts[1].node, false},
        starts_(host_starts),
        nodes_(static_cast<const Node*>(block)),
        offsets_(reinterpret_cast<const int32_t*>(nodes_ + size_.nodes)),
        copies_{offsets_, offsets_ + size_.nodes, first_places} {}

  const ForestSize& sizes() const { return size_; }
  GRAFT_HOST_DEVICE int64_t items() const { return size_.items; }
  GRAFT_HOST_DEVICE int64_t rows() const { return size_.rows; }
  GRAFT_HOST_DEVICE int64_t size() const { return size_.nodes; }

  GRAFT_HOST_DEVICE const Node* nodes() const { return nodes_; }
  GRAFT_HOST_DEVICE const Node& operator[](int64_t node) const { return nodes_[node]; }

  // Has items() + 1 entries.
  GRAFT_HOST_DEVICE const ItemStart* starts() const { return starts_; }

  GRAFT_HOST_DEVICE int64_t RealNodes(int64_t item) const {
    return starts_[item + 1].node - starts_[item].node;
  }

  GRAFT_HOST_DEVICE bool IsReal(int64_t row) const { return offsets_[row] >= 0; }

  // Whether this is a skeleton, in which many nodes may have one row.
  GRAFT_HOST_DEVICE bool shares() const { return copies_.starts; }
  GRAFT_HOST_DEVICE const Copies& copies() const { return copies_; }

  // The nodes that compute a row: all of them, or a skeleton's first copies.
  GRAFT_HOST_DEVICE int64_t computed() const { return shares() ? rows() : size(); }
  GRAFT_HOST_DEVICE const Node& Computed(int64_t i) const {
    return nodes_[shares() ? copies_.nodes[copies_.Begin(i)] : i];
  }

  GRAFT_HOST_DEVICE bool IsRepeat(const Node& node) const {
    return shares() && copies_.places[&node - nodes_] != copies_.Begin(node.row);
  }
  GRAFT_HOST_DEVICE int64_t RepeatsOf(const Node& node) const {
    return shares() ? copies_.Repeats(node.row) : 0;
  }
  template <class Use>
  void ForEachRepeat(const Node& node, const Use& use) const {
    for (int64_t k = 1, count = RepeatsOf(node); k <= count; ++k) {
      use(nodes_[copies_.nodes[copies_.Begin(node.row) + k]]);
    }
  }
  // A repeat's number among all the repeats.
  GRAFT_HOST_DEVICE int64_t RepeatIndex(const Node& node) const {
    return Copies::RepeatAt(node.row, copies_.places[&node - nodes_]);
  }

  // For each row, its node counted from the item's first.
  GRAFT_HOST_DEVICE const int32_t* offsets() const { return offsets_; }
  // For each row of a packed forest, its index in the padded item.
  GRAFT_HOST_DEVICE const int32_t* indices() const { return indices_; }

  // The item that a row lies in.
  GRAFT_HOST_DEVICE int64_t ItemOf(int64_t row) const {
    int64_t low = 0;
    for (int64_t high = items(); high - low > 1;) {
      const int64_t middle = (low + high) / 2;
      (starts_[middle].row <= row ? low : high) = middle;
    }
    return low;
  }

  // The node of a real row.
  GRAFT_HOST_DEVICE int64_t NodeAt(int64_t item, int64_t row) const {
    return starts_[item].node + offsets_[row];
  }

  // A row's index within its item as the user gave it, padding included.
  GRAFT_HOST_DEVICE int32_t IndexOf(int64_t item, int64_t row) const {
    return indices_ ? indices_[row] : static_cast<int32_t>(row - starts_[item].row);
  }

  // The row of the real node with this index within the item, or -1 if there is none.
  GRAFT_HOST_DEVICE int64_t FindRow(int64_t item, int32_t index) const {
    if (index < 0) return -1;
    int64_t low = starts_[item].row, high = starts_[item + 1].row;
    const int64_t row = low + index;
    if (!indices_) return row < high && IsReal(row) ? row : -1;
    // Padding usually comes last, and then packing moves no row.
    if (row < high && indices_[row] == index) return row;
    while (low < high) {
      const int64_t middle = (low + high) / 2;
      if (indices_[middle] == index) return middle;
      indices_[middle] < index ? low = middle + 1 : high = middle;
    }
    return -1;
  }

  // The same for the winner of a maximum, which must be a real node or -1.
  int64_t WinnerRow(int64_t item, int32_t winner) const {
    const int64_t row = FindRow(item, winner);
    if (row < 0 && winner != -1) {
      Reject("winners holds ", winner, " for batch item ", item, "; expected a real node or -1");
    }
    return row;
  }

 private:
  ForestSize size_{};
  const ItemStart* starts_ = nullptr;
  const Node* nodes_ = nullptr;
  const int32_t* offsets_ = nullptr;  // A row's node, counted from its item's first; -1 if padding.
  const int32_t* indices_ = nullptr;  // Null unless packed.
  Copies copies_;
};

}  // namespace graft

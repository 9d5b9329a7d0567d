#include "tf_ops/core/share/finder.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <random>

namespace graft {
namespace {

// Keyed with secrets, so that nobody can choose values that collide. No result depends on it.
class Hasher {
 public:
  uint64_t Mix(uint64_t state, uint64_t word) const {
    const __uint128_t product = __uint128_t{state ^ secrets_[0]} * (word ^ secrets_[1]);
    return static_cast<uint64_t>(product >> 64) ^ static_cast<uint64_t>(product);
  }

  uint64_t MixBytes(uint64_t state, const char* bytes, int64_t count) const {
    for (; count >= 8; bytes += 8, count -= 8) state = Mix(state, Read<uint64_t>(bytes));
    if (count >= 4) state = Mix(state, Read<uint32_t>(bytes)), bytes += 4, count -= 4;
    for (; count > 0; --count) state = Mix(state, Read<uint8_t>(bytes++));
    return state;
  }

 private:
  using Secrets = std::array<uint64_t, 2>;

  template <class Word>
  static Word Read(const char* bytes) {
    Word word;
    std::memcpy(&word, bytes, sizeof word);
    return word;
  }

  static Secrets OfThisProcess() {
    static const Secrets secrets = [] {
      std::random_device source;
      std::uniform_int_distribution<uint64_t> any;
      return Secrets{any(source), any(source)};
    }();
    return secrets;
  }

  const Secrets secrets_ = OfThisProcess();
};

// Sorts nodes into classes of equal subtrees, through a hash table of the classes.
class Classifier {
 public:
  Classifier(Runtime& runtime, const Forest& forest, const std::vector<Matrix>& values)
      : forest_(forest), values_(values), table_(runtime, TableSize(forest.size())) {
    std::fill_n(table_.data(), table_.size(), Entry{});
  }

  // Fills in each node's class, and returns each class's first node.
  std::vector<int32_t> Run(int32_t* classes) const {
    std::vector<int32_t> first_nodes;
    // Backwards, so that children come before their parent and a class ends at its first node.
    for (int64_t at = forest_.size() - 1; at >= 0; --at) {
      const uint64_t hash = Hash(at, classes), mask = table_.size() - 1;
      const uint32_t tag = hash >> 32 | 1;
      uint64_t slot = hash & mask;
      while (table_[slot].tag != 0 &&
             !(table_[slot].tag == tag && Equal(at, first_nodes[table_[slot].id], classes))) {
        slot = (slot + 1) & mask;
      }
      if (table_[slot].tag == 0) {
        table_[slot] = {tag, static_cast<int32_t>(first_nodes.size())};
        first_nodes.emplace_back();
      }
      classes[at] = table_[slot].id;
      first_nodes[classes[at]] = at;
    }
    return first_nodes;
  }

 private:
  struct Entry {
    uint32_t tag = 0;  // More bits of the hash, or 0 if the entry is free.
    int32_t id = 0;
  };

  static int64_t TableSize(int64_t nodes) {
    int64_t size = 2;
    while (2 * size < 3 * nodes + 2) size *= 2;
    return size;
  }

  static const char* Bytes(const Matrix& values, int64_t row) {
    return static_cast<const char*>(values.data) + row * values.columns;
  }

  // With a constant size, the usual int32 label is compared without a call.
  static bool SameBytes(const char* one, const char* other, int64_t count) {
    return !(count == 4 ? std::memcmp(one, other, 4) : std::memcmp(one, other, count));
  }

  uint64_t Hash(int64_t at, const int32_t* classes) const {
    const Node& node = forest_[at];
    uint64_t hash = node.children;
    for (const Matrix& each : values_) {
      hash = hasher_.MixBytes(hash, Bytes(each, node.row), each.columns);
    }
    for (int64_t child = at + 1; child != at + node.size; child += forest_[child].size) {
      hash = hasher_.Mix(hash, classes[child]);
    }
    return hasher_.Mix(hash, node.size);
  }

  bool Equal(int64_t at, int64_t other, const int32_t* classes) const {
    const Node &node = forest_[at], &twin = forest_[other];
    if (node.size != twin.size) return false;
    for (const Matrix& each : values_) {
      if (!SameBytes(Bytes(each, node.row), Bytes(each, twin.row), each.columns)) return false;
    }
    // Children of one class have one size, so the two families stay in step.
    for (int64_t below = 1; below != node.size; below += forest_[at + below].size) {
      if (classes[at + below] != classes[other + below]) return false;
    }
    return true;
  }

  const Forest forest_;
  const std::vector<Matrix>& values_;
  const Hasher hasher_;
  const Buffer<Entry> table_;
};

// A skeleton is one item, so all its roots are siblings.
void RankRoots(int64_t count, Node* nodes) {
  int32_t roots = 0;
  for (int64_t at = 0; at < count; at += nodes[at].size) nodes[at].rank = roots++;
  for (int64_t at = 0; at < count; at += nodes[at].size) nodes[at].siblings = roots;
}

}  // namespace

RepeatFinder::RepeatFinder(Runtime& runtime, const Forest& forest,
                           const std::vector<Matrix>& values)
    : forest_(forest), rows_(runtime, forest.size()) {
  first_nodes_ = Classifier(runtime, forest, values).Run(rows_.data());
  NumberRows();
}

void RepeatFinder::NumberRows() {
  const int64_t classes = first_nodes_.size();
  std::vector<int32_t> row_of_class(classes), node_of_row(classes + 1);
  int64_t rows = 0;
  for (int64_t item = 0; item < forest_.items(); ++item) {
    for (int64_t row = forest_.starts()[item].row; row < forest_.starts()[item + 1].row; ++row) {
      // Written whether or not it is a first copy, which a branch could not predict.
      const int64_t at = node_of_row[rows] = forest_.NodeAt(item, row);
      rows += first_nodes_[rows_[at]] == at;
    }
  }
  node_of_row.pop_back();
  first_nodes_ = std::move(node_of_row);
  firsts_.resize(rows);
  for (int64_t row = 0; row < rows; ++row) {
    const Node& first = forest_[first_nodes_[row]];
    row_of_class[rows_[first_nodes_[row]]] = row;
    firsts_[row] = first.row;
    trimmed_nodes_ += first.children + (first.up == 0);
  }
  for (int64_t at = 0; at < forest_.size(); ++at) rows_[at] = row_of_class[rows_[at]];
}

void RepeatFinder::Write(Skeleton skeleton, void* block, int64_t* starts) const {
  Node* const nodes = static_cast<Node*>(block);
  if (skeleton == Skeleton::kTrimmed) {
    CopyTrimmed(nodes);
  } else {
    for (int64_t at = 0; at < forest_.size(); ++at) (nodes[at] = forest_[at]).row = rows_[at];
  }
  RankRoots(Nodes(skeleton), nodes);
  GroupByRow(Nodes(skeleton), nodes, starts);
}

void RepeatFinder::CopyTrimmed(Node* nodes) const {
  std::vector<int32_t> moved_to(firsts_.size());  // Each row's first copy, among `nodes`.
  int32_t count = 0;
  for (int64_t at = 0; at < forest_.size();) {
    const Node& given = forest_[at];
    const bool is_first = first_nodes_[rows_[at]] == at;
    if (is_first) moved_to[rows_[at]] = count;
    if (is_first || given.up != 0) {
      Node& node = nodes[count] = given;
      node.row = rows_[at];
      node.size = 1;
      node.children *= is_first;
      node.up = count++ - moved_to[rows_[at - given.up]];
    }
    at += is_first ? 1 : given.size;
  }
  for (int32_t at = count - 1; at > 0; --at) {
    if (nodes[at].up) nodes[at - nodes[at].up].size += nodes[at].size;
  }
}

// A counting sort, which keeps the preorder within a row.
void RepeatFinder::GroupByRow(int64_t count, Node* nodes, int64_t* starts) const {
  int32_t *const copies = reinterpret_cast<int32_t*>(nodes + count), *const places = copies + count;
  const int64_t rows = firsts_.size();
  std::fill_n(starts, rows + 1, 0);
  for (int64_t at = 0; at < count; ++at) places[at] = starts[nodes[at].row + 1]++;
  std::partial_sum(starts, starts + rows + 1, starts);
  for (int64_t at = 0; at < count; ++at) copies[places[at] += starts[nodes[at].row]] = at;
}

}  // namespace graft

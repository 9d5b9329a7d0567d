// Distinct subtrees still have children in common, and a window of depth 2 can share those too.
//
// A child's weights are linear in its position p. So a node's output is its own row times one
// filter block, plus one product for an only child, or else two:
//
//   leading    the sum of (1 - p) * child, to which the last child adds nothing
//   trailing   the sum of p * child, to which the first adds nothing
//
// Nodes that differ only in their label or in one outer child have such a sum in common, and it
// is multiplied once. On Python's syntax trees that saves a quarter of the products.
#pragma once

#include <numeric>
#include <vector>

#include "tf_ops/core/base/integers.h"
#include "tf_ops/core/forest/window.h"

namespace graft::cpu {

enum Part { kLeading, kTrailing, kOnlyChild, kOwnRow, kParts };

// How the three filter blocks combine into the part's one.
template <class T>
Weights<T> WeightsOf(const Window& window, Part part) {
  constexpr T kPositions[] = {0, 1, 0.5, 0};
  return window.At<T>(part != kOwnRow, kPositions[part]);
}

// Joins one of the distinct sums to a shared row.
template <class T>
struct Link {
  int32_t sum, row;
  T weight;
};

// Links, grouped by one of their two ends.
template <class T>
class Groups {
 public:
  struct Range {
    const Link<T>* begin() const { return first; }
    const Link<T>* end() const { return last; }

    const Link<T>*first, *last;
  };

  Groups() = default;
  Groups(const std::vector<Link<T>>& links, int32_t Link<T>::* key, int64_t count)
      : links_(links.size()), starts_(count + 2) {
    for (const Link<T>& link : links) ++starts_[link.*key + 2];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (const Link<T>& link : links) links_[starts_[link.*key + 1]++] = link;
  }

  Range operator[](int64_t key) const {
    return {links_.data() + starts_[key], links_.data() + starts_[key + 1]};
  }

 private:
  std::vector<Link<T>> links_;
  std::vector<int32_t> starts_;
};

// The distinct sums of one part, among the `wanted` rows of a trimmed skeleton.
template <class T>
class ChildSums {
 public:
  ChildSums(const Forest& skeleton, const std::vector<int32_t>& wanted, Part part) {
    while ((size_t{1} << bits_) < 2 * wanted.size()) ++bits_;
    table_.resize((size_t{1} << bits_) + kProbes, -1);
    terms_.reserve(skeleton.size());
    users_.reserve(wanted.size());
    for (const int32_t row : wanted) {
      const Node& node = skeleton.Computed(row);
      if (part == kOnlyChild ? node.children != 1 : node.children < 2) continue;
      const uint64_t hash = AppendTerms(node, part);
      users_.push_back({KeepIfNew(hash), row, 1});
    }
  }

  int32_t size() const { return starts_.size() - 1; }
  const std::vector<Link<T>>& terms() const { return terms_; }  // The children in each sum.
  const std::vector<Link<T>>& users() const { return users_; }  // The rows whose output has it.

 private:
  // A sum whose twin is not found this soon counts as new, so no input makes the search slow.
  static constexpr int kProbes = 4;

  uint64_t AppendTerms(const Node& node, Part part) {
    const int32_t count = std::max(node.children - 1, 1);
    const Node* child = &node + 1;
    if (part == kTrailing) child += child->size;
    uint64_t hash = 0;
    for (int32_t i = 0; i < count; ++i, child += child->size) {
      const T weight = T(part == kTrailing ? i + 1 : count - i) / count;
      terms_.push_back({size(), static_cast<int32_t>(child->row), weight});
      hash = (hash + child->row + 1) * kGoldenRatio;
    }
    return hash;
  }

  // Returns the number of the sum that was appended last, or of its twin.
  int32_t KeepIfNew(uint64_t hash) {
    const auto appended = terms_.begin() + starts_.back();
    int32_t* slot = &table_[hash >> (64 - bits_)];
    for (int probe = 1; *slot >= 0; ++probe, ++slot) {
      if (std::equal(
              appended, terms_.end(), terms_.begin() + starts_[*slot],
              terms_.begin() + starts_[*slot + 1],
              [](const Link<T>& one, const Link<T>& other) { return one.row == other.row; })) {
        terms_.erase(appended, terms_.end());
        return *slot;
      }
      if (probe == kProbes) break;
    }
    *slot = size();
    starts_.push_back(terms_.size());
    return *slot;
  }

  int bits_ = 1;
  std::vector<int32_t> table_, starts_{0};
  std::vector<Link<T>> terms_, users_;
};

}  // namespace graft::cpu

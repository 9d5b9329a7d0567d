#include "tf_ops/core/tree_encode/labels.h"

#include <limits>

#include "tf_ops/core/base/integers.h"

namespace graft {
namespace {

// Open addressing over a table of slots. The core has no Abseil, and std::unordered_map would cost
// as much as the rest of the encoder.
class SlotTable {
 public:
  explicit SlotTable(std::vector<int64_t>& distinct) : distinct_(distinct) {}

  int32_t SlotOf(int64_t label) {
    int32_t& entry = Find(label);
    if (entry >= 0) return entry;
    if (distinct_.size() == std::numeric_limits<int32_t>::max()) {
      Reject("labels has more than ", distinct_.size(), " distinct values");
    }
    const int32_t slot = entry = distinct_.size();
    distinct_.push_back(label);
    if (4 * distinct_.size() > entries_.size()) Grow();
    return slot;
  }

 private:
  int32_t& Find(int64_t label) {
    size_t at = static_cast<uint64_t>(label) * kGoldenRatio >> (64 - bits_);
    while (entries_[at] >= 0 && distinct_[entries_[at]] != label) {
      at = (at + 1) & (entries_.size() - 1);
    }
    return entries_[at];
  }

  void Grow() {
    entries_.assign(size_t{1} << ++bits_, -1);
    for (size_t slot = 0; slot < distinct_.size(); ++slot) Find(distinct_[slot]) = slot;
  }

  std::vector<int64_t>& distinct_;
  int bits_ = 12;
  std::vector<int32_t> entries_ = std::vector<int32_t>(size_t{1} << bits_, -1);
};

// Calls `use(row, label)` for each row, with the label -1 on padding.
template <class Index, class Use>
void ForEachLabel(const CallForest& trees, const Index* labels, int64_t vocabulary,
                  const Use& use) {
  const Forest forest = trees.on_host();
  const bool all_real = forest.size() == forest.rows();
  for (int64_t row = 0; row < forest.rows(); ++row) {
    const bool real = all_real || forest.IsReal(row);
    const int64_t label = real ? labels[row] : -1;
    if (real && (label < 0 || label >= vocabulary)) {
      Reject("labels holds ", label, " for ", trees.Describe(row), "; expected 0..", vocabulary - 1,
             ", as embeddings has ", vocabulary, " rows");
    }
    use(row, label);
  }
}

}  // namespace

Labels::Labels(const CallForest& forest, const Tensor& labels, int64_t vocabulary, int32_t* slots,
               bool known)
    : slots_(slots) {
  const auto for_each = [&](const auto& use) {
    labels.dtype == DType::kInt32 ? ForEachLabel(forest, labels.as<int32_t>(), vocabulary, use)
                                  : ForEachLabel(forest, labels.as<int64_t>(), vocabulary, use);
  };
  if (!known) {
    SlotTable table(distinct_);
    for_each(
        [&](int64_t row, int64_t label) { slots[row] = label < 0 ? -1 : table.SlotOf(label); });
    return;
  }
  for_each([&](int64_t row, int64_t label) {
    const size_t slot = slots[row];
    if (label < 0 || (slot < distinct_.size() && distinct_[slot] == label)) return;
    if (slot != distinct_.size()) Reject("slots does not go with labels, at row ", row);
    distinct_.push_back(label);
  });
}

}  // namespace graft

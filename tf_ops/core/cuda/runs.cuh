// Totals over ranges of terms, where one range may hold millions: a common leaf has that many
// copies, and a star that many children.
//
// Aligned runs of terms are added up first, then runs of those runs, and so on. A range is a few
// runs of each level, so no thread has a long loop. The order is fixed, and from left to right.
//
// The `Terms` are numbered from 0, and have these members:
//   Total                     is empty when made, and has Add(const Total&)
//   Add(total, term, column)  adds what the term has in one of the threads' columns
//   GroupOf(term)             optional: ranges lie within groups, so runs across groups are skipped
#pragma once

#include <type_traits>

#include "tf_ops/core/cuda/packs.cuh"

namespace graft::cuda {

// The usual Total.
template <class T, int Lanes, int Parts = 1>
struct Sums {
  __device__ const Pack<T, Lanes>& operator[](int part) const { return parts[part]; }

  __device__ void Add(int part, T weight, const Pack<T, Lanes>& values) {
    for (int lane = 0; lane < Lanes; ++lane) parts[part][lane] += weight * values[lane];
  }

  template <int Part = 0>
  __device__ void Add(const Sums& other) {
    Add(Part, 1, other[Part]);
    if constexpr (Part + 1 < Parts) Add<Part + 1>(other);
  }

  __device__ Pack<T, Lanes> Times(T weight) const {
    Sums scaled;
    scaled.Add(0, weight, parts[0]);
    return scaled[0];
  }

  Pack<T, Lanes> parts[Parts] = {};
};

// A thread may as well add up this many terms itself.
inline constexpr int64_t kShortRange = 64;

// What a kernel takes. Level 0 is the terms themselves.
template <class Terms>
struct Ranges {
  using Total = typename Terms::Total;
  static constexpr int kUpperBits = 7;

  __device__ Total operator()(int64_t begin, int64_t end, int64_t column) const {
    Total total{};
    for (int level = 0; begin < end;) {
      const int own = Bits(level), longer = Bits(level + 1);
      const int64_t next_longer = (begin + (int64_t{1} << longer) - 1) >> longer;
      const bool rises = level < levels && next_longer < end >> longer;
      const int64_t stop = rises ? next_longer << longer : end >> own << own;
      AddRuns(total, level, begin >> own, stop >> own, column);
      begin = stop;
      level += rises ? 1 : -1;
    }
    return total;
  }

  __device__ void AddRuns(Total& total, int level, int64_t begin, int64_t end,
                          int64_t column) const {
    if (level == 0) {
      for (int64_t term = begin; term < end; ++term) terms.Add(total, term, column);
      return;
    }
    const Total* const runs = totals + RunsBelow(level) * columns + column;
    for (int64_t run = begin; run < end; ++run) total.Add(runs[run * columns]);
  }

  // A run of this level has 2 ** Bits terms.
  GRAFT_HOST_DEVICE int Bits(int level) const {
    return level == 0 ? 0 : first_bits + (level - 1) * kUpperBits;
  }

  GRAFT_HOST_DEVICE int64_t RunsBelow(int level) const {
    int64_t runs = 0;
    while (--level > 0) runs += count >> Bits(level);
    return runs;
  }

  Terms terms;
  int64_t count, columns;
  int first_bits, levels = 0;
  Total* totals = nullptr;
};

template <class Terms, class = void>
struct HasGroups : std::false_type {};

template <class Terms>
struct HasGroups<Terms, std::void_t<decltype(&Terms::GroupOf)>> : std::true_type {};

template <class Terms>
struct AddUpRun {
  Ranges<Terms> ranges;
  int level;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, ranges.columns, 1);
    const int64_t begin = cell.row << ranges.Bits(level), end = (cell.row + 1)
                                                                << ranges.Bits(level);
    if constexpr (HasGroups<Terms>::value) {
      if (ranges.terms.GroupOf(begin) != ranges.terms.GroupOf(end - 1)) return;
    }
    const int shorter = ranges.Bits(level - 1);
    typename Terms::Total total{};
    ranges.AddRuns(total, level - 1, begin >> shorter, end >> shorter, cell.column);
    ranges.totals[ranges.RunsBelow(level) * ranges.columns + index] = total;
  }
};

// Adds up the runs, with a launch for each level, and owns their totals.
template <class Terms>
class Runs {
 public:
  static constexpr int kUsualBits = 5;

  // If the host knows that every range is short, it may pass a `count` of 0.
  Runs(Gpu& gpu, const Terms& terms, int64_t count, int64_t columns, int first_bits = kUsualBits)
      : ranges_{terms, count, columns, first_bits} {
    // A level of two runs or fewer would save next to nothing.
    while (count >> ranges_.Bits(ranges_.levels + 1) > 2) ++ranges_.levels;
    totals_ = {gpu, ranges_.RunsBelow(ranges_.levels + 1), columns};
    ranges_.totals = totals_.data();
    for (int level = 1; level <= ranges_.levels; ++level) {
      ForEach(gpu, (count >> ranges_.Bits(level)) * columns, AddUpRun<Terms>{ranges_, level});
    }
  }

  const Ranges<Terms>& ranges() const { return ranges_; }

 private:
  Ranges<Terms> ranges_;
  Buffer<typename Terms::Total> totals_;
};

}  // namespace graft::cuda

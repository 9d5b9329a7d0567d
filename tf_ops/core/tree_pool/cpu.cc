#include "tf_ops/core/cpu/rows.h"
#include "tf_ops/core/forest/cpu/maxima.h"
#include "tf_ops/core/forest/cpu/padding.h"
#include "tf_ops/core/tree_pool/kernels.h"

namespace graft::cpu {
namespace {

constexpr int64_t kSegmentRows = 1024;
constexpr int kBatch = 16, kRecentRows = 256;

// Calls `visit(segment index, segment, rows)` in parallel.
template <class T, class Visit>
void ForEachSegment(const Machine<T>& machine, const Forest& forest, const Segments& segments,
                    const Matrix& per_node, const Visit& visit) {
  machine.ParallelWith(
      segments.size(), machine.runtime.Workers(forest.size() * (10.0 + per_node.columns)),
      [&] { return Rows<T>(machine, per_node, kBatch); },
      [&](const Rows<T>& rows, int64_t index) { visit(index, segments.all[index], rows); });
}

template <class T>
void Sum(const Machine<T>& machine, const Forest& forest, Summation how, const Matrix& nodes,
         const Matrix& pooled) {
  const int64_t width = nodes.columns;
  const Segments segments(forest, kSegmentRows);
  const Buffer<T> sums(machine.runtime, segments.size(), width);
  ForEachSegment(machine, forest, segments, nodes, [&](int64_t index, auto segment, auto& rows) {
    for (int64_t row = segment.begin; row < segment.end;) {
      const bool accumulate = row > segment.begin;
      Term<T, 1> terms[kBatch];
      int count = 0;
      for (; row < segment.end && count < kBatch; ++row) {
        if (!how.Takes(forest, segment.item, row)) continue;
        terms[count] = {rows.Read(row, count), {1}};
        ++count;
      }
      machine.loops.sum(terms, count, width, &sums[index * width], accumulate);
    }
  });
  machine.runtime.ParallelRanges(forest.items(), 4.0 * width, [&](int64_t item, int64_t end) {
    const Rows<T> output(machine, pooled, 1);
    const Buffer<double> totals(machine.runtime, width);
    for (; item < end; ++item) {
      std::fill_n(totals.data(), width, 0.0);
      for (int64_t index = segments.first[item]; index < segments.first[item + 1]; ++index) {
        for (int64_t i = 0; i < width; ++i) totals[i] += sums[index * width + i];
      }
      const double divisor = how.Divisor(forest, item);
      T* target = output.Place(item);
      for (int64_t i = 0; i < width; ++i) target[i] = totals[i] / divisor;
      output.Commit(item);
    }
  });
}

template <class T>
void Spread(const Machine<T>& machine, const Forest& forest, Summation how, const Matrix& pooled,
            const Matrix& nodes) {
  const int64_t width = nodes.columns;
  if (width == 0) return;
  const Segments segments(forest, kSegmentRows);
  ForEachSegment(machine, forest, segments, nodes, [&](int64_t, auto segment, auto& rows) {
    const void* share = nullptr;  // The first row that got it.
    for (int64_t row = segment.begin; row < segment.end; ++row) {
      if (!how.Takes(forest, segment.item, row)) {
        if (forest.IsReal(row)) std::memset(nodes.at(row), 0, nodes.row_bytes());
      } else if (share) {
        std::memcpy(nodes.at(row), share, nodes.row_bytes());
      } else {
        T* const values = rows.Place(row);
        machine.loops.load(pooled.dtype, pooled.at(segment.item), width, values);
        const double divisor = how.Divisor(forest, segment.item);
        for (int64_t i = 0; i < width; ++i) values[i] /= divisor;
        rows.Commit(row);
        share = nodes.at(row);
      }
    }
  });
  ZeroPadding(machine.runtime, forest, nodes);
}

template <class T>
void Max(const Machine<T>& machine, const MaxOfNodes& job) {
  const Forest& forest = job.forest;
  const Segments segments(forest, kSegmentRows);
  const Maxima<T> maxima(machine, segments, job.nodes.columns);
  ForEachSegment(machine, forest, segments, job.nodes,
                 [&](int64_t index, auto segment, auto& rows) {
                   // A tie stays with the earlier node, so a shared row that was just offered
                   // cannot win again.
                   int64_t offered[kRecentRows];
                   std::fill_n(offered, kRecentRows, -1);
                   for (int64_t row = segment.begin; row < segment.end; ++row) {
                     if (!forest.IsReal(row)) continue;
                     const int64_t stored = job.stored(forest, segment.item, row);
                     if (std::exchange(offered[stored % kRecentRows], stored) == stored) continue;
                     maxima.Offer(index, rows.Read(stored), forest.IndexOf(segment.item, row));
                   }
                 });
  maxima.Finish(job.pooled, job.winners, 0);
}

}  // namespace

void Execute(const Cpu& cpu, const SumNodes& job) {
  WithMachineFor(cpu, job.pooled,
                 [&](auto machine) { Sum(machine, job.forest, job.how, job.nodes, job.pooled); });
}

void Execute(const Cpu& cpu, const SpreadOverNodes& job) {
  WithMachineFor(cpu, job.nodes, [&](auto machine) {
    Spread(machine, job.forest, job.how, job.pooled, job.nodes);
  });
}

void Execute(const Cpu& cpu, const MaxOfNodes& job) {
  WithMachineFor(cpu, job.pooled, [&](auto machine) { Max(machine, job); });
}

void Execute(const Cpu& cpu, const CopyWinners& job) {
  const Matrix &pooled = job.pooled, &nodes = job.nodes, &target = job.to_nodes ? nodes : pooled;
  if (pooled.bytes() == 0) return;
  cpu.runtime.ParallelRanges(target.rows, target.row_bytes() / 4.0,
                             [&](int64_t begin, int64_t end) {
                               std::memset(target.at(begin), 0, (end - begin) * target.row_bytes());
                             });
  cpu.runtime.ParallelRanges(pooled.rows, 20.0 * pooled.columns, [&](int64_t item, int64_t end) {
    for (; item < end; ++item) {
      for (int64_t column = 0; column < pooled.columns; ++column) {
        const int64_t row = job.forest.WinnerRow(item, job.winners[item * pooled.columns + column]);
        if (row < 0) continue;
        void *from = nodes.at(job.stored(job.forest, item, row), column),
             *to = pooled.at(item, column);
        if (job.to_nodes) std::swap(from, to);
        std::memcpy(to, from, SizeOf(target.dtype));
      }
    }
  });
}

}  // namespace graft::cpu

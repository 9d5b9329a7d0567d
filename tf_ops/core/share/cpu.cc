#include "tf_ops/core/cpu/long_sum.h"
#include "tf_ops/core/cpu/rows.h"
#include "tf_ops/core/share/kernels.h"

namespace graft::cpu {
namespace {

constexpr int kBatch = 32;

// Adds up the terms from `first` to `end`, of which there are at most kBatch.
template <class T>
void SumBatch(const Machine<T>& machine, const SumOverNodes& job, const Rows<T>& source,
              int64_t first, int64_t end, T* sums) {
  const T* rows[kBatch];
  for (int i = 0; i < end - first; ++i) {
    rows[i] = source.Read(job.forest.Row(job.from, job.NodeOf(first + i)), i);
  }
  const int64_t slice = job.target.columns / job.heads;
  for (int64_t head = 0; head < job.heads; ++head) {
    Term<T, 1> terms[kBatch];
    int count = 0;
    for (int i = 0; i < end - first; ++i) {
      terms[count] = {rows[i] + head * slice, {job.Weight<T>(job.NodeOf(first + i), head)}};
      count += terms[count].weights[0] != 0;
    }
    machine.loops.sum(terms, count, slice, sums + head * slice, false);
  }
}

template <class T>
void Sum(const Machine<T>& machine, const SumOverNodes& job) {
  const int64_t width = job.target.columns;
  const double row_cycles = (30.0 + width / 4) * job.forest.whole.size() / job.target.rows + width;
  machine.runtime.ParallelRanges(job.target.rows, row_cycles, [&](int64_t row, int64_t stop) {
    const Rows<T> source(machine, job.source, kBatch), target(machine, job.target, 1);
    const Buffer<double> totals(machine.runtime, width);
    for (; row < stop; ++row) {
      int64_t term = job.Begin(row);
      SumInBatches(target.Place(row), totals, [&, end = job.Begin(row + 1)] {
        const int64_t first = std::exchange(term, std::min(end, term + kBatch));
        SumBatch(machine, job, source, first, term, target.Place(row));
        return term != end;
      });
      target.Commit(row);
    }
  });
}

template <class T>
void Dot(const Machine<T>& machine, const DotWithItems& job) {
  const int64_t heads = job.products.columns, slice = job.rows.columns / heads;
  machine.runtime.ParallelRanges(
      job.products.rows, 30.0 + job.rows.columns / 4, [&](int64_t node, int64_t stop) {
        for (; node < stop; ++node) {
          const auto of = [&](const Matrix& matrix, RowsOf kind) {
            return static_cast<T*>(matrix.at(job.forest.Row(kind, node)));
          };
          machine.loops.dots(of(job.rows, RowsOf::kSubtrees), of(job.pooled, RowsOf::kItems), heads,
                             slice, of(job.products, RowsOf::kNodes));
        }
      });
}

// Threads take different columns, since two items may pick one row.
template <class T>
void AddWinners(const Machine<T>& machine, const AddToWinners& job) {
  constexpr int64_t kStrip = 16;
  const int64_t width = job.rows.columns;
  const bool in_place = job.rows.dtype == machine.kDType;
  const Buffer<T> staging(machine.runtime, in_place ? 0 : job.rows.rows, width);
  T* const sums = in_place ? static_cast<T*>(job.rows.data) : staging.data();
  machine.runtime.ParallelRanges(job.rows.rows, width, [&](int64_t begin, int64_t end) {
    std::fill(sums + begin * width, sums + end * width, T{0});
  });
  const Forest& packed = job.forest.packed;
  machine.runtime.ParallelRanges(
      CeilDiv(width, kStrip), 20.0 * kStrip * job.pooled.rows, [&](int64_t strip, int64_t stop) {
        for (; strip < stop; ++strip) {
          const int64_t first = strip * kStrip, count = std::min(kStrip, width - first);
          for (int64_t item = 0; item < job.pooled.rows; ++item) {
            T values[kStrip];
            machine.loops.load(job.pooled.dtype, job.pooled.at(item, first), count, values);
            for (int64_t i = 0; i < count; ++i) {
              const int64_t won = packed.WinnerRow(item, job.winners[item * width + first + i]);
              if (won < 0) continue;
              sums[job.forest.whole[packed.NodeAt(item, won)].row * width + first + i] += values[i];
            }
          }
        }
      });
  if (!in_place) machine.loops.store(sums, staging.size(), job.rows.dtype, job.rows.data);
}

}  // namespace

void Execute(const Cpu& cpu, const CopySharedRows& job) {
  if (job.nodes.bytes() == 0) return;
  const int64_t bytes = job.nodes.row_bytes();
  cpu.runtime.ParallelRanges(job.nodes.rows, 10 + bytes / 8.0, [&](int64_t node, int64_t stop) {
    for (; node < stop; ++node) {
      std::memcpy(job.nodes.at(job.forest.packed[node].row),
                  job.rows.at(job.forest.whole[node].row), bytes);
    }
  });
}

void Execute(const Cpu& cpu, const SumOverNodes& job) {
  WithMachineFor(cpu, job.target, [&](auto machine) { Sum(machine, job); });
}

void Execute(const Cpu& cpu, const DotWithItems& job) {
  WithMachineFor(cpu, job.products, [&](auto machine) { Dot(machine, job); });
}

void Execute(const Cpu& cpu, const AddToWinners& job) {
  WithMachineFor(cpu, job.rows, [&](auto machine) { AddWinners(machine, job); });
}

}  // namespace graft::cpu

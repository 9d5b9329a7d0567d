// Over a node, each row is finished while it is in L1. Over an item, a pass gathers each segment's
// statistics before another uses the item's.
#include "tf_ops/core/cpu/rows.h"
#include "tf_ops/core/forest/cpu/live_rows.h"
#include "tf_ops/core/forest/cpu/padding.h"
#include "tf_ops/core/forest/segments.h"
#include "tf_ops/core/tree_normalize/kernels.h"
#include "tf_ops/core/tree_normalize/loops.h"

namespace graft::cpu {
namespace {

constexpr int64_t kTaskRows = 256;

template <class T>
class Normalizer {
 public:
  Normalizer(const Machine<T>& machine, const Normalization& job)
      : machine_(machine),
        loops_(LoopsAt<NormalizeLoops<T>>(machine.level)),
        job_(job),
        width_(job.nodes.columns),
        gamma_(RowOr(job.gamma, 1)),
        beta_(RowOr(job.beta, 0)),
        channels_{width_, gamma_.data(), beta_.data(), job.activation},
        segments_(job.forest, kTaskRows) {
    for (int64_t index = 0, rows = kTaskRows; index < segments_.size(); ++index) {
      if (rows >= kTaskRows) tasks_.push_back(index), rows = 0;
      rows += segments_.all[index].end - segments_.all[index].begin;
    }
    tasks_.push_back(segments_.size());
    if (job.over_items) MeasureItems();
  }

  void Forward(const Matrix& output) const {
    ForEachRow({}, output, [&](const Row& row, const Worker& own) {
      loops_.apply(channels_, StandardizerOf(row), row.x, own.result.Place(row.number));
      own.result.Commit(row.number);
    });
    ZeroPadding(machine_.runtime, job_.forest, output);
  }

  void Backward(const NormalizeBack& job) const {
    // Each task sums for gamma and beta by itself, so the result does not depend on the threads.
    const Buffer<T> sums(machine_.runtime, tasks_.size() - 1, 2 * width_);
    std::fill_n(sums.data(), sums.size(), T{0});
    std::vector<GradMoments<double>> moments(job_.over_items ? segments_.size() : 0);
    const auto finish = [&](const Row& row, const Worker& own, const Standardizer<T>& standardizer,
                            const T* grad, const auto& totals) {
      loops_.apply_grad(channels_, standardizer, totals.template Means<T>(), row.x, grad,
                        own.result.Place(row.number));
      own.result.Commit(row.number);
    };
    ForEachRow(job.grad, job.nodes_grad, [&](const Row& row, const Worker& own) {
      if (!job_.over_items && IsZeroRow(job.grad, row.number)) {
        std::memset(job.nodes_grad.at(row.number), 0, job.nodes_grad.row_bytes());
        return;
      }
      const Standardizer<T> standardizer = StandardizerOf(row);
      const T* grad = own.grad.Read(row.number);
      T* const own_sums = &sums[row.task * 2 * width_];
      const GradMoments<T> found =
          loops_.measure_grad(channels_, standardizer, row.x, grad, own_sums, own_sums + width_);
      job_.over_items ? moments[row.segment].Add(found)
                      : finish(row, own, standardizer, grad, found);
    });
    if (job_.over_items) {
      const std::vector<GradMoments<double>> totals = ByItem(moments);
      ForEachRow(job.grad, job.nodes_grad, [&](const Row& row, const Worker& own) {
        finish(row, own, standardizers_[row.item], own.grad.Read(row.number), totals[row.item]);
      });
    }
    ZeroPadding(machine_.runtime, job_.forest, job.nodes_grad);

    std::vector<double> totals(2 * width_);
    for (const T* own = sums.data(); own != sums.data() + sums.size();) {
      for (double& total : totals) total += *own++;
    }
    const std::vector<T> rounded(totals.begin(), totals.end());
    machine_.loops.store(&rounded[0], width_, job.gamma_grad.dtype, job.gamma_grad.data);
    machine_.loops.store(&rounded[width_], width_, job.beta_grad.dtype, job.beta_grad.data);
  }

 private:
  struct Row {
    int64_t task, segment, item, number;
    const T* x;
  };

  struct Worker {
    Rows<T> nodes, grad, result;
  };

  std::vector<T> RowOr(const Matrix& given, T otherwise) const {
    std::vector<T> row(width_, otherwise);
    if (given.rows > 0) machine_.loops.load(given.dtype, given.data, width_, row.data());
    return row;
  }

  // Calls `visit(row, worker)` for each real row, in parallel.
  template <class Visit>
  void ForEachRow(const Matrix& grad, const Matrix& result, const Visit& visit) const {
    machine_.ParallelWith(
        tasks_.size() - 1, machine_.runtime.Workers(job_.forest.computed() * (60.0 + width_)),
        [&] {
          return Worker{{machine_, job_.nodes, 1}, {machine_, grad, 1}, {machine_, result, 1}};
        },
        [&](const Worker& own, int64_t task) {
          for (int64_t index = tasks_[task]; index < tasks_[task + 1]; ++index) {
            const Segment segment = segments_.all[index];
            for (int64_t row = segment.begin; row < segment.end; ++row) {
              if (job_.forest.IsReal(row))
                visit(Row{task, index, segment.item, row, own.nodes.Read(row)}, own);
            }
          }
        });
  }

  template <class Sums>
  std::vector<Sums> ByItem(const std::vector<Sums>& by_segment) const {
    std::vector<Sums> totals(job_.forest.items());
    for (int64_t index = 0; index < segments_.size(); ++index) {
      totals[segments_.all[index].item].Add(by_segment[index]);
    }
    return totals;
  }

  void MeasureItems() {
    std::vector<Moments<double>> moments(segments_.size());
    ForEachRow({}, {}, [&](const Row& row, const Worker&) {
      moments[row.segment].Add(loops_.measure(row.x, width_));
    });
    for (const Moments<double>& item : ByItem(moments))
      standardizers_.push_back(item.Finish<T>(job_.epsilon));
  }

  Standardizer<T> StandardizerOf(const Row& row) const {
    if (job_.over_items) return standardizers_[row.item];
    return loops_.measure(row.x, width_).template Finish<T>(job_.epsilon);
  }

  const Machine<T>& machine_;
  const NormalizeLoops<T>& loops_;
  const Normalization job_;
  const int64_t width_;
  const std::vector<T> gamma_, beta_;
  const Channels<T> channels_;
  const Segments segments_;
  std::vector<int64_t> tasks_;                  // The first segment of each, and one past the last.
  std::vector<Standardizer<T>> standardizers_;  // Of each item, if the statistics are theirs.
};

}  // namespace

void Execute(const Cpu& cpu, const Normalize& job) {
  WithMachineFor(cpu, job.output,
                 [&](auto machine) { Normalizer(machine, job.of).Forward(job.output); });
}

void Execute(const Cpu& cpu, const NormalizeBack& job) {
  WithMachineFor(cpu, job.gamma_grad,
                 [&](auto machine) { Normalizer(machine, job.of).Backward(job); });
}

}  // namespace graft::cpu

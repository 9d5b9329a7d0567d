// With sparse matrices for each part's terms and users, and W for its filter block:
//
//   output        = x @ W_own  + sum over the parts of  users @ ((terms @ x) @ W)
//   nodes' grad   = g @ W_own' + sum over the parts of  terms' @ ((users' @ g) @ W')
//   W's grad      = (terms @ x)' @ (users' @ g)
#include "tf_ops/core/tree_conv/cpu_shared.h"

#include "tf_ops/core/cpu/gemm/operands.h"
#include "tf_ops/core/cpu/gemm/outer_products.h"
#include "tf_ops/core/cpu/row_sum.h"
#include "tf_ops/core/cpu/rows.h"
#include "tf_ops/core/forest/cpu/live_rows.h"
#include "tf_ops/core/tree_conv/child_sums.h"

namespace graft::cpu {
namespace {

constexpr int kTileRows = 48;

// A matrix as rows of T: where it lies if it can be used there, and else as a copy.
template <class T>
class Operand {
 public:
  Operand(const Machine<T>& machine, const Matrix& rows)
      : width_(rows.columns), data_(static_cast<const T*>(rows.data)) {
    if (rows.dtype != machine.kDType) *this = Operand(machine, {rows, {}, Activation::kLinear});
  }

  // A gradient is taken back through the activation, and gets the slack of a right-hand side.
  Operand(const Machine<T>& machine, const OutputGrad& upstream)
      : width_(upstream.grad.columns),
        copy_(machine.runtime, upstream.grad.rows * width_ + kRowSlackBytes),
        data_(copy_.data()) {
    machine.runtime.ParallelRanges(upstream.grad.rows, width_, [&](int64_t row, int64_t end) {
      const Rows<T> grad(machine, upstream.grad, 1), activated(machine, upstream.activated, 1);
      for (; row < end; ++row) {
        T* const target = &copy_[row * width_];
        upstream.activation == Activation::kLinear
            ? grad.CopyTo(row, target)
            : machine.loops.times_slope(upstream.activation, grad.Read(row), activated.Read(row),
                                        width_, target);
      }
    });
  }

  int64_t width() const { return width_; }
  const T* operator[](int64_t row) const { return data_ + row * width_; }

  // The sum of these rows: in `staging`, unless it is a single row, whose weight is always 1.
  const T* Sum(typename Groups<T>::Range links, RowSum<T>& sum, T* staging) const {
    if (links.last - links.first == 1) return (*this)[links.first->row];
    for (const Link<T>& link : links) sum.Add((*this)[link.row], link.weight);
    sum.Finish(staging);
    return staging;
  }

 private:
  int64_t width_;
  Buffer<T> copy_;
  const T* data_;
};

// The rows that need arithmetic, in order. `grad` may have none, and then all do.
std::vector<int32_t> WantedRows(Runtime& runtime, const Forest& forest, const Matrix& grad) {
  std::vector<int32_t> rows(forest.rows());
  std::iota(rows.begin(), rows.end(), 0);
  if (grad.rows == 0) return rows;
  const LiveRows live(runtime, forest, grad);
  rows.erase(std::remove_if(rows.begin(), rows.end(), [&](int32_t row) { return !live[row]; }),
             rows.end());
  return rows;
}

template <class T>
int WorkersFor(const Machine<T>& machine, const Forest& forest, const Matrix& filters) {
  const double multiply_adds = 0.7 * filters.rows * filters.columns;
  return machine.runtime.Workers(forest.rows() * (200 + machine.gemm.Cycles(multiply_adds)));
}

// The convolution, or with `transposed` its gradient by the nodes.
template <class T>
class Pass {
 public:
  Pass(const Machine<T>& machine, const Forest& forest, const Window& window, const Matrix& filters,
       std::vector<int32_t> wanted, bool transposed)
      : machine_(machine),
        wanted_(std::move(wanted)),
        width_(transposed ? filters.rows / kSides : filters.columns),
        workers_(WorkersFor(machine, forest, filters)) {
    machine.runtime.ParallelFor(kParts, workers_, [&](int64_t index, int) {
      const Part part = static_cast<Part>(index);
      PackBlock(part, WeightsOf<T>(window, part), filters, transposed);
      if (part == kOwnRow) return;
      const ChildSums<T> sums(forest, wanted_, part);
      parts_[part] = {sums.size(),
                      {transposed ? sums.users() : sums.terms(), &Link<T>::sum, sums.size()},
                      {transposed ? sums.terms() : sums.users(), &Link<T>::row, forest.rows()},
                      {machine.runtime, sums.size(), width_}};
    });
  }

  void Run(const Operand<T>& source, const Matrix& output, const Epilogue<T>& epilogue) const {
    MultiplySums(source);
    struct Worker {
      RowSum<T> sum;
      Rows<T> output;
    };
    machine_.ParallelWith(
        CeilDiv(output.rows, kTileRows), workers_,
        [&] { return Worker{{machine_, width_}, {machine_, output, kTileRows}}; },
        [&](Worker& own, int64_t tile) {
          const int64_t first = tile * kTileRows, end = std::min(first + kTileRows, output.rows);
          for (int64_t row = first; row < end; ++row) {
            for (const Sums& part : parts_) {
              for (const Link<T>& link : part.by_row[row]) {
                own.sum.Add(&part.products[link.sum * width_], link.weight);
              }
            }
            own.sum.Finish(own.output.Place(row, row - first));
          }
          const T* rows[kTileRows];
          T* targets[kTileRows];
          int count = 0;
          auto row = std::lower_bound(wanted_.begin(), wanted_.end(), first);
          for (; row != wanted_.end() && *row < end; ++row, ++count) {
            rows[count] = source[*row];
            targets[count] = own.output.Place(*row, *row - first);
          }
          machine_.gemm.run({rows, 1, blocks_[kOwnRow]->From(0, 0), targets, count, source.width(),
                             width_, true, nullptr, epilogue});
          for (int64_t each = first; each < end; ++each) own.output.Commit(each, each - first);
        });
  }

 private:
  struct Sums {
    int64_t count;
    Groups<T> by_sum, by_row;  // What each sum reads, and what each row of the output adds up.
    Buffer<T> products;
  };

  void PackBlock(Part part, const Weights<T>& weights, const Matrix& filters, bool transposed) {
    const int64_t features = filters.rows / kSides, units = filters.columns;
    const Panels<T>& block = blocks_[part].emplace(machine_.runtime, machine_.gemm.panel_columns,
                                                   transposed ? units : features, width_);
    const Rows<T> sides(machine_, filters, kSides);
    const Buffer<T> row(machine_.runtime, units);
    for (int64_t f = 0; f < features; ++f) {
      const auto read = [&](Side side) { return sides.Read(f * kSides + side, side); };
      const Term<T, 1> terms[] = {{read(kTop), {weights.top}},
                                  {read(kLeft), {weights.left}},
                                  {read(kRight), {weights.right}}};
      machine_.loops.sum(terms, part == kOwnRow ? 1 : kSides, units, row.data(), false);
      transposed ? block.SetColumn(f, row.data(), units) : block.SetRow(f, row.data(), units);
    }
  }

  void MultiplySums(const Operand<T>& source) const {
    std::vector<std::pair<Part, int64_t>> tiles;
    for (const Part part : {kLeading, kTrailing, kOnlyChild}) {
      for (int64_t first = 0; first < parts_[part].count; first += kTileRows) {
        tiles.emplace_back(part, first);
      }
    }
    struct Worker {
      RowSum<T> sum;
      Buffer<T> staging;
    };
    machine_.ParallelWith(
        tiles.size(), workers_,
        [&] {
          return Worker{{machine_, source.width()}, {machine_.runtime, kTileRows, source.width()}};
        },
        [&](Worker& own, int64_t tile) {
          const auto [which, first] = tiles[tile];
          const Sums& part = parts_[which];
          const int64_t count = std::min<int64_t>(kTileRows, part.count - first);
          const T* sums[kTileRows];
          T* targets[kTileRows];
          for (int i = 0; i < count; ++i) {
            sums[i] = source.Sum(part.by_sum[first + i], own.sum, &own.staging[i * source.width()]);
            targets[i] = &part.products[(first + i) * width_];
          }
          machine_.gemm.run(
              {sums, 1, blocks_[which]->From(0, 0), targets, count, source.width(), width_, false});
        });
  }

  const Machine<T>& machine_;
  const std::vector<int32_t> wanted_;
  const int64_t width_;
  const int workers_;
  std::optional<Panels<T>> blocks_[kParts];
  Sums parts_[kOwnRow];
};

// Each task sums a fixed share of one part, so results repeat at a given thread count.
template <class T>
class FiltersGrad {
 public:
  FiltersGrad(const Machine<T>& machine, const ConvolveBackToFilters& job)
      : machine_(machine),
        job_(job),
        nodes_(machine, job.nodes),
        grad_(machine, job.upstream),
        wanted_(WantedRows(machine.runtime, job.forest, job.upstream.grad)),
        workers_(WorkersFor(machine, job.forest, job.filters_grad)),
        stride_(RoundUp(grad_.width(), 16) | 16) {}

  void Run() {
    machine_.runtime.ParallelFor(kOwnRow, workers_, [&](int64_t part, int) {
      const ChildSums<T> sums(job_.forest, wanted_, static_cast<Part>(part));
      parts_[part] = {sums.size(),
                      {sums.terms(), &Link<T>::sum, sums.size()},
                      {sums.users(), &Link<T>::sum, sums.size()}};
    });
    // A task costs a block of memory, so it should fill a few tiles.
    const int64_t size = std::max<int64_t>(4 * kTileRows, CeilDiv(wanted_.size(), 2 * workers_));
    for (const Part part : {kOwnRow, kLeading, kTrailing, kOnlyChild}) {
      const int64_t count = part == kOwnRow ? wanted_.size() : parts_[part].count;
      for (int64_t first = 0; first < count; first += size) {
        tasks_.push_back({part, first, std::min(first + size, count), {}});
      }
    }
    machine_.runtime.ParallelFor(tasks_.size(), workers_, [&](int64_t i, int) { Sum(tasks_[i]); });
    AddUp();
  }

 private:
  struct Sums {
    int64_t count;
    Groups<T> terms, users;
  };

  struct Task {
    Part part;
    int64_t first, end;
    Buffer<T> sums;  // A row for each feature, and one for the bias.
  };

  void Sum(Task& task) const {
    const int64_t features = nodes_.width(), units = grad_.width();
    task.sums = {machine_.runtime, features + 1, stride_};
    std::fill_n(task.sums.data(), task.sums.size(), T{0});
    OuterProducts<T> outer(machine_, kTileRows, features);
    RowSum<T> of_nodes(machine_, features), of_grads(machine_, units);
    const Buffer<T> staging(machine_.runtime, kTileRows, stride_);
    for (int64_t first = task.first; first < task.end; first += kTileRows) {
      const int count = std::min<int64_t>(kTileRows, task.end - first);
      const T* grads[kTileRows];
      for (int i = 0; i < count; ++i) {
        if (task.part == kOwnRow) {
          of_nodes.Add(nodes_[wanted_[first + i]]);
          of_grads.Add(grads[i] = grad_[wanted_[first + i]]);
        } else {
          const Sums& part = parts_[task.part];
          for (const Link<T>& term : part.terms[first + i])
            of_nodes.Add(nodes_[term.row], term.weight);
          grads[i] = grad_.Sum(part.users[first + i], of_grads, &staging[i * stride_]);
        }
        of_nodes.Finish(outer.Row(i));
      }
      outer.Add(count, features, grads, units, task.sums.data(), stride_);
    }
    of_grads.Finish(&task.sums[features * stride_]);
  }

  void AddUp() const {
    const int64_t units = grad_.width(), rows = job_.filters_grad.rows;
    machine_.runtime.ParallelRanges(
        rows + job_.bias_grad.rows, tasks_.size() * units, [&](int64_t row, int64_t end) {
          RowSum<T> sum(machine_, units);
          const Buffer<T> total(machine_.runtime, units);
          for (; row < end; ++row) {
            for (const Task& task : tasks_) {
              const Weights<T> weights = WeightsOf<T>(job_.window, task.part);
              const T by_side[kSides] = {weights.left, weights.right, weights.top};
              const T weight = row == rows ? 1 : by_side[row % kSides];
              if (weight != 0) sum.Add(&task.sums[row / kSides * stride_], weight);
            }
            sum.Finish(total.data());
            void* const target = row == rows ? job_.bias_grad.data : job_.filters_grad.at(row);
            machine_.loops.store(total.data(), units, job_.filters_grad.dtype, target);
          }
        });
  }

  const Machine<T>& machine_;
  const ConvolveBackToFilters& job_;
  const Operand<T> nodes_, grad_;
  const std::vector<int32_t> wanted_;
  const int workers_;
  const int64_t stride_;
  Sums parts_[kOwnRow];
  std::vector<Task> tasks_;
};

// Calls `kernel` with a Machine, if the job gains. With few repeats, few sums are in common; and
// products in bfloat16 are faster than what sharing them in float would leave.
template <class Job, class Kernel>
bool RunIfFaster(const Cpu& cpu, const Job& job, const Matrix& filters, const Kernel& kernel) {
  const Forest& forest = job.forest;
  const bool repeats = forest.shares() && 2 * forest.size() > 3 * forest.rows();
  if (!repeats || job.window.reach() != 1 || filters.bytes() == 0) return false;
  if (filters.dtype == DType::kBfloat16 && HasLoops<Gemm<Bfloat16, float>>(cpu.level)) return false;
  WithMachineFor(cpu, filters, kernel);
  return true;
}

}  // namespace

bool RunOnChildSums(const Cpu& cpu, const Convolve& job) {
  return RunIfFaster(cpu, job, job.filters, [&](const auto& machine) {
    using T = typename std::decay_t<decltype(machine)>::Arithmetic;
    const int64_t units = job.output.columns;
    std::vector<T> bias(RoundUp(units, machine.gemm.panel_columns));
    if (job.bias.rows > 0) machine.loops.load(job.bias.dtype, job.bias.data, units, bias.data());
    Pass<T>(machine, job.forest, job.window, job.filters, WantedRows(cpu.runtime, job.forest, {}),
            false)
        .Run({machine, job.nodes}, job.output, {bias.data(), job.activation});
  });
}

bool RunOnChildSums(const Cpu& cpu, const ConvolveBackToNodes& job) {
  return RunIfFaster(cpu, job, job.filters, [&](const auto& machine) {
    Pass(machine, job.forest, job.window, job.filters,
         WantedRows(cpu.runtime, job.forest, job.upstream.grad), /*transposed=*/true)
        .Run({machine, job.upstream}, job.nodes_grad, {});
  });
}

bool RunOnChildSums(const Cpu& cpu, const ConvolveBackToFilters& job) {
  return RunIfFaster(cpu, job, job.filters_grad,
                     [&](const auto& machine) { FiltersGrad(machine, job).Run(); });
}

}  // namespace graft::cpu

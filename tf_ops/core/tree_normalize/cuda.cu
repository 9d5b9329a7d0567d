// A thread measures one row. Over an item, the rows' statistics are then added up.
// Last, a thread writes one pack of the result.
#include "tf_ops/core/forest/cuda/segments.cuh"
#include "tf_ops/core/tree_normalize/kernels.h"
#include "tf_ops/core/tree_normalize/statistics.h"

namespace graft::cuda {
namespace {

// Calls `body(row, column)` for each pack of a real row. On padding it writes zeros.
template <class T, int Lanes, class Body>
struct WriteRows {
  Forest forest;
  int64_t width;
  Body body;
  Array target;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, width, Lanes);
    target.Store(index * Lanes,
                 forest.IsReal(cell.row) ? body(cell.row, cell.column) : Pack<T, Lanes>{});
  }
};

template <class Measure, class Finish, class Result>
struct MeasureRows {
  Forest forest;
  Measure measure;
  Finish finish;
  Result* results;

  __device__ void operator()(int64_t row) const {
    if (forest.IsReal(row)) results[row] = finish(measure(row));
  }
};

struct Unchanged {
  template <class Value>
  __device__ Value operator()(const Value& value) const {
    return value;
  }
};

// Adds up the rows' statistics by item, and then stands in for their measure.
template <template <class> class Statistic, class T>
struct OverItems {
  using Total = Statistic<double>;

  __device__ void Add(Total& total, int64_t, int64_t row, int64_t) const { total.Add(by_row[row]); }
  __device__ void Finish(const Total& total, int64_t item, int64_t) const { by_item[item] = total; }
  __device__ Total operator()(int64_t row) const { return by_item[forest.ItemOf(row)]; }

  Forest forest;
  Statistic<T>* by_row;
  Total* by_item;
};

// Gives each row what it needs of its own statistics, or of its item's.
template <class Result, template <class> class Statistic, class T, class Measure, class Finish>
Buffer<Result> Statistics(Gpu& gpu, const Normalization& job, const Measure& measure,
                          const Finish& finish) {
  const Forest& forest = job.forest;
  Buffer<Result> results(gpu, forest.rows());
  if (!job.over_items) {
    ForEach(gpu, forest.rows(),
            MeasureRows<Measure, Finish, Result>{forest, measure, finish, results.data()});
    return results;
  }
  const Buffer<Statistic<T>> by_row(gpu, forest.rows());
  const Buffer<Statistic<double>> by_item(gpu, forest.items());
  using Items = OverItems<Statistic, T>;
  const Items items{forest, by_row.data(), by_item.data()};
  ForEach(gpu, forest.rows(),
          MeasureRows<Measure, Unchanged, Statistic<T>>{forest, measure, {}, by_row.data()});
  ReduceItems(gpu, forest, 1, items);
  ForEach(gpu, forest.rows(),
          MeasureRows<Items, Finish, Result>{forest, items, finish, results.data()});
  return results;
}

template <class T, int Lanes>
struct MeasureNodes {
  Array nodes;
  int64_t width;

  __device__ Moments<T> operator()(int64_t row) const {
    Moments<T> moments{T(width), nodes.Load<T, 1>(row * width)[0], 0, 0};
    for (int64_t column = 0; column < width; column += Lanes) {
      const auto x = nodes.Load<T, Lanes>(row * width + column);
      for (int lane = 0; lane < Lanes; ++lane) moments.shift += x[lane] - moments.pivot;
    }
    moments.shift /= T(width);
    for (int64_t column = 0; column < width; column += Lanes) {
      const auto x = nodes.Load<T, Lanes>(row * width + column);
      for (int lane = 0; lane < Lanes; ++lane) {
        const T distance = x[lane] - moments.pivot - moments.shift;
        moments.squares += distance * distance;
      }
    }
    return moments;
  }
};

template <class T>
struct ToStandardizer {
  double epsilon;

  template <class U>
  __device__ Standardizer<T> operator()(const Moments<U>& moments) const {
    return moments.template Finish<T>(epsilon);
  }
};

template <class T>
struct ToMeans {
  template <class U>
  __device__ GradMoments<T> operator()(const GradMoments<U>& moments) const {
    return moments.template Means<T>();
  }
};

// The forward pass on one pack.
template <class T, int Lanes>
struct Normalized {
  struct Values {
    Pack<T, Lanes> z, gamma, output;
  };

  __device__ Values At(int64_t row, int64_t column) const {
    Values values{nodes.Load<T, Lanes>(row * width + column), {}, {}};
    if (gamma.data) values.gamma = gamma.Load<T, Lanes>(column);
    if (beta.data) values.output = beta.Load<T, Lanes>(column);
    for (int lane = 0; lane < Lanes; ++lane) {
      if (!gamma.data) values.gamma[lane] = 1;
      values.z[lane] = standardizers[row](values.z[lane]);
      values.output[lane] =
          Activate(activation, values.z[lane] * values.gamma[lane] + values.output[lane]);
    }
    return values;
  }

  __device__ Pack<T, Lanes> operator()(int64_t row, int64_t column) const {
    return At(row, column).output;
  }

  Array nodes, gamma, beta;
  const Standardizer<T>* standardizers;
  int64_t width;
  Activation activation;
};

template <class T, int Lanes>
struct Backward {
  // Calls `use(lane, z, gradient before the activation, gamma)` along one pack.
  template <class Use>
  __device__ void ForEachLane(int64_t row, int64_t column, const Use& use) const {
    const auto values = forward.At(row, column);
    const auto upstream = grad.Load<T, Lanes>(row * forward.width + column);
    for (int lane = 0; lane < Lanes; ++lane) {
      use(lane, values.z[lane], TimesSlope(forward.activation, upstream[lane], values.output[lane]),
          values.gamma[lane]);
    }
  }

  // A row's statistics.
  __device__ GradMoments<T> operator()(int64_t row) const {
    GradMoments<T> moments{T(forward.width), 0, 0};
    for (int64_t column = 0; column < forward.width; column += Lanes) {
      ForEachLane(row, column, [&](int, T z, T sloped, T gamma) {
        moments.plain += sloped * gamma;
        moments.weighted += sloped * gamma * z;
      });
    }
    return moments;
  }

  // A pack of the nodes' gradient.
  __device__ Pack<T, Lanes> operator()(int64_t row, int64_t column) const {
    Pack<T, Lanes> result;
    ForEachLane(row, column, [&](int lane, T z, T sloped, T gamma) {
      result[lane] = forward.standardizers[row].scale *
                     (sloped * gamma - means[row].plain - z * means[row].weighted);
    });
    return result;
  }

  Normalized<T, Lanes> forward;
  Array grad;
  const GradMoments<T>* means;
};

// Each row's part in the gradients of gamma and of beta.
template <class T, int Lanes>
struct WeightTerms {
  using Total = Sums<T, Lanes, 2>;

  __device__ void Add(Total& total, int64_t row, int64_t pack) const {
    if (!forest.IsReal(row)) return;
    backward.ForEachLane(row, pack * Lanes, [&](int lane, T z, T sloped, T) {
      total.parts[0][lane] += sloped * z;
      total.parts[1][lane] += sloped;
    });
  }

  Forest forest;
  Backward<T, Lanes> backward;
};

template <class T, int Lanes>
struct StoreWeightGrads {
  Ranges<WeightTerms<T, Lanes>> rows;
  Array gamma_grad, beta_grad;

  __device__ void operator()(int64_t pack) const {
    const auto total = rows(0, rows.count, pack);
    for (int lane = 0; lane < Lanes; ++lane) {
      gamma_grad.Store(pack * Lanes + lane, Pack<T, 1>{{total[0][lane]}});
      beta_grad.Store(pack * Lanes + lane, Pack<T, 1>{{total[1][lane]}});
    }
  }
};

// Calls `use` with the forward pass, unless there are no channels.
template <class Use>
void WithForward(Gpu& gpu, const Normalization& job, const void* grad, const void* result,
                 const Use& use) {
  const int64_t width = job.nodes.columns;
  if (width == 0) return;
  WithArithmetic(job.nodes.dtype, [&](auto type) {
    WithLanes<decltype(type)>(
        job.nodes.dtype, width, {job.nodes.data, job.gamma.data, job.beta.data, grad, result},
        [&](auto format) {
          using T = typename decltype(format)::T;
          constexpr int kLanes = decltype(format)::kLanes;
          const auto standardizers = Statistics<Standardizer<T>, Moments, T>(
              gpu, job, MeasureNodes<T, kLanes>{ArrayOf(job.nodes), width},
              ToStandardizer<T>{job.epsilon});
          use(Normalized<T, kLanes>{ArrayOf(job.nodes), ArrayOf(job.gamma), ArrayOf(job.beta),
                                    standardizers.data(), width, job.activation});
        });
  });
}

template <class T, int Lanes, template <class, int> class Body>
void Write(const Gpu& gpu, const Forest& forest, const Body<T, Lanes>& body, const Matrix& target) {
  ForEach(gpu, target.rows * target.columns / Lanes,
          WriteRows<T, Lanes, Body<T, Lanes>>{forest, target.columns, body, ArrayOf(target)});
}

template <class T, int Lanes>
void RunBackward(Gpu& gpu, const NormalizeBack& job, const Normalized<T, Lanes>& forward) {
  const Forest& forest = job.of.forest;
  Backward<T, Lanes> backward{forward, ArrayOf(job.grad), nullptr};
  const int64_t packs = forward.width / Lanes;
  const Runs runs(gpu, WeightTerms<T, Lanes>{forest, backward}, forest.rows(), packs);
  ForEach(
      gpu, packs,
      StoreWeightGrads<T, Lanes>{runs.ranges(), ArrayOf(job.gamma_grad), ArrayOf(job.beta_grad)});
  const auto means =
      Statistics<GradMoments<T>, GradMoments, T>(gpu, job.of, backward, ToMeans<T>{});
  backward.means = means.data();
  Write(gpu, forest, backward, job.nodes_grad);
}

}  // namespace

void Execute(Gpu& gpu, const Normalize& job) {
  WithForward(gpu, job.of, nullptr, job.output.data,
              [&](const auto& forward) { Write(gpu, job.of.forest, forward, job.output); });
}

void Execute(Gpu& gpu, const NormalizeBack& job) {
  WithForward(gpu, job.of, job.grad.data, job.nodes_grad.data,
              [&](const auto& forward) { RunBackward(gpu, job, forward); });
}

}  // namespace graft::cuda

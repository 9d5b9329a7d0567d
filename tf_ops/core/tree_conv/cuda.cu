// Three matrices meet in the products. The patches have the slots of a PatchLayout, the blocks hold
// the filters, and the results have a row for each row of slots:
//
//   results = patches @ blocks
//
// A node's output is the sum of its rows of results. Going back, each of those rows gets the node's
// gradient, and a node then gathers from its ancestors' slots, so nothing is added to twice.
#include "tf_ops/core/forest/cuda/descendants.cuh"
#include "tf_ops/core/tree_conv/kernels.h"
#include "tf_ops/core/tree_conv/patch_layout.cuh"

namespace graft::cuda {
namespace {

template <class T, int Lanes>
struct Members {
  using Total = Sums<T, Lanes, kSides>;

  __device__ void Add(Total& total, const Node& member, int32_t distance, int64_t pack) const {
    const Weights<T> weights = window.At(distance, member.Position<T>());
    const Pack<T, Lanes> values = nodes(member.row, pack);
    total.Add(kLeft, weights.left, values);
    total.Add(kRight, weights.right, values);
    total.Add(kTop, weights.top, values);
  }

  Window window;
  RowPacks<T, Lanes> nodes;
};

// Calls `write(node, pack, store)` for each pack of each computed node, where `store(row, values)`
// writes to the target. Further threads zero the filling of the tiles, which a product sums over.
template <class T, int Lanes, class Write>
struct FillRows {
  PatchSlots slots;
  Write write;
  Array target;
  int64_t packs;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, packs, 1);
    const auto store = [&](int64_t row, const Pack<T, Lanes>& values) {
      if (row >= 0) target.Store((row * packs + cell.column) * Lanes, values);
    };
    const int64_t beyond = cell.row - slots.forest.computed();
    if (beyond >= 0) return store(slots.Filling(beyond), {});
    const Node& node = slots.forest.Computed(cell.row);
    write(node, slots, cell.column, store);
  }
};

template <class T, int Lanes>
struct WritePatch {
  SumBelow<Members<T, Lanes>> below;

  template <class Store>
  __device__ void operator()(const Node& node, const PatchSlots& slots, int64_t pack,
                             const Store& store) const {
    auto sums = below(node, pack);
    sums.Add(kTop, 1, below.members().nodes(node.row, pack));
    const Slots own = slots.Of(node);
    store(own.top, sums[kTop]);
    own.left == own.right ? sums.Add(kLeft, 1, sums[kRight]) : store(own.right, sums[kRight]);
    store(own.left, sums[kLeft]);
  }
};

// Calls `use` with each of a node's rows of results.
template <class Use>
__device__ void ForEachResult(const PatchSlots& slots, const Node& node, const Use& use) {
  const Slots own = slots.Of(node);
  if (!slots.tile) return use(own.top / kSides);
  use(own.top);
  if (own.left >= 0) use(own.left);
  if (own.right != own.left) use(own.right);
}

template <class T, int Lanes>
struct WriteOutput {
  PatchSlots slots;
  RowPacks<T, Lanes> results, bias;
  Activation activation;
  Array output;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, results.width / Lanes, 1);
    const Node& node = slots.forest.Computed(cell.row);
    Sums<T, Lanes> sums;
    ForEachResult(slots, node, [&](int64_t row) { sums.Add(0, 1, results(row, cell.column)); });
    if (bias.values.data) sums.Add(0, 1, bias(0, cell.column));
    Pack<T, Lanes> values;
    for (int lane = 0; lane < Lanes; ++lane) values[lane] = Activate(activation, sums[0][lane]);
    output.Store(node.row * results.width + cell.column * Lanes, values);
  }
};

// The output's gradient, taken back through the activation. It writes a node's rows of results, and
// its terms add up to the gradient of the bias.
template <class T, int Lanes>
struct Upstream {
  using Total = Sums<T, Lanes>;

  __device__ Pack<T, Lanes> At(int64_t row, int64_t pack) const {
    Pack<T, Lanes> values = grad(row, pack);
    if (activation == Activation::kLinear) return values;
    const Pack<T, Lanes> outputs = activated(row, pack);
    for (int lane = 0; lane < Lanes; ++lane) {
      values[lane] = TimesSlope(activation, values[lane], outputs[lane]);
    }
    return values;
  }

  template <class Store>
  __device__ void operator()(const Node& node, const PatchSlots& slots, int64_t pack,
                             const Store& store) const {
    const Pack<T, Lanes> values = At(node.row, pack);
    ForEachResult(slots, node, [&](int64_t row) { store(row, values); });
  }

  __device__ void Add(Total& total, int64_t term, int64_t pack) const {
    total.Add(0, 1, At(forest.Computed(term).row, pack));
  }

  Forest forest;
  RowPacks<T, Lanes> grad, activated;
  Activation activation;
};

template <class T, int Lanes>
struct WriteBiasGrad {
  Ranges<Upstream<T, Lanes>> nodes;
  Array bias_grad;

  __device__ void operator()(int64_t pack) const {
    bias_grad.Store(pack * Lanes, nodes(0, nodes.count, pack)[0]);
  }
};

// What a node gets from the windows that it is a member of. The terms are a shared forest's copies.
template <class T, int Lanes>
struct Memberships {
  using Total = Sums<T, Lanes>;

  __device__ const Node& Copy(int64_t place) const {
    return slots.forest[slots.forest.copies().nodes[place]];
  }
  __device__ int64_t GroupOf(int64_t place) const { return Copy(place).row; }
  __device__ void Add(Total& total, int64_t place, int64_t pack) const {
    AddNode(total, Copy(place), pack);
  }

  __device__ void AddNode(Total& total, const Node& member, int64_t pack) const {
    for (const Node* top = &member; top; top = slots.window.NextTop(member, top)) {
      if (slots.forest.IsRepeat(*top)) continue;
      const Weights<T> weights = slots.window.Of<T>(*top, member);
      const Slots of_top = slots.Of(*top);
      if (weights.left != 0) total.Add(0, weights.left, patches_grad(of_top.left, pack));
      if (weights.right != 0) total.Add(0, weights.right, patches_grad(of_top.right, pack));
      if (weights.top != 0) total.Add(0, weights.top, patches_grad(of_top.top, pack));
    }
  }

  PatchSlots slots;
  RowPacks<T, Lanes> patches_grad;
};

template <class T, int Lanes>
struct WriteNodesGrad {
  Ranges<Memberships<T, Lanes>> copies;
  Array nodes_grad;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, copies.columns, 1);
    const Forest& forest = copies.terms.slots.forest;
    const Node& node = forest.Computed(cell.row);
    Sums<T, Lanes> total;
    if (forest.shares()) {
      total = copies(forest.copies().Begin(node.row), forest.copies().End(node.row), cell.column);
    } else {
      copies.terms.AddNode(total, node, cell.column);
    }
    nodes_grad.Store((node.row * copies.columns + cell.column) * Lanes, total[0]);
  }
};

// The filters are [F, 3, U], and the blocks [blocks, F, U].
template <class T>
struct WriteBlocks {
  PatchSlots slots;
  Array filters, blocks;
  int64_t features, units;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, units, 1), row(cell.row, features, 1);
    Sums<T, 1> mixture;
    for (int side = 0; side < kSides; ++side) {
      const T share = slots.Share<T>(row.row, side);
      const int64_t at = (row.column * kSides + side) * units + cell.column;
      if (share != 0) mixture.Add(0, share, filters.Load<T, 1>(at));
    }
    blocks.Store(index, mixture[0]);
  }
};

// The transpose of WriteBlocks.
template <class T>
struct WriteFiltersGrad {
  PatchSlots slots;
  const T* blocks_grad;
  Array filters_grad;
  int64_t blocks, features, units;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, units, 1), row(cell.row, kSides, 1);
    T total = 0;
    for (int64_t block = 0; block < blocks; ++block) {
      const T share = slots.Share<T>(block, row.column);
      if (share != 0)
        total += share * blocks_grad[(block * features + row.row) * units + cell.column];
    }
    filters_grad.Store(index, Pack<T, 1>{{total}});
  }
};

// The matrices of a batch of products, one after the other.
struct Stack {
  Stack(Gpu& gpu, DType dtype, int64_t batch, int64_t rows, int64_t columns)
      : bytes(gpu, batch * rows, columns * SizeOf(dtype)),
        first{dtype, bytes.data(), rows, columns} {}

  Buffer<char> bytes;
  Matrix first;
};

template <class T>
class Convolution {
 public:
  // `filters` gives the type and the sizes, and may be their gradient.
  Convolution(Gpu& gpu, const Forest& forest, const Window& window, const Matrix& filters)
      : gpu_(gpu),
        forest_(forest),
        features_(filters.rows / kSides),
        units_(filters.columns),
        factor_type_(gpu.FactorType(filters.dtype)),
        layout_(gpu, forest, window, std::max(features_, units_)) {}

  void Forward(const Convolve& job) const {
    ZeroPadding(job.output);
    const Stack results = NewResults(kDTypeOf<T>);
    Multiply(Patches(job.nodes), false, Blocks(job.filters), false, results);
    WithLanes<T>(job.output.dtype, units_, {job.output.data, job.bias.data}, [&](auto format) {
      constexpr int kLanes = decltype(format)::kLanes;
      ForEach(gpu_, forest_.computed() * units_ / kLanes,
              WriteOutput<T, kLanes>{layout_.slots(),
                                     {ArrayOf(results.first), units_},
                                     {ArrayOf(job.bias), units_},
                                     job.activation,
                                     ArrayOf(job.output)});
    });
  }

  // Also writes the gradient of the bias, if that has a row.
  Stack ResultsGrad(const OutputGrad& given, const Matrix& bias_grad) const {
    Stack results_grad = NewResults(factor_type_);
    const Matrix& grad = given.grad;
    WithLanes<T>(grad.dtype, units_, {grad.data, given.activated.data, bias_grad.data},
                 [&](auto format) {
                   constexpr int kLanes = decltype(format)::kLanes;
                   const Upstream<T, kLanes> upstream{forest_,
                                                      {ArrayOf(grad), units_},
                                                      {ArrayOf(given.activated), units_},
                                                      given.activation};
                   Fill<kLanes>(results_grad, units_, upstream);
                   if (bias_grad.rows == 0) return;
                   const Runs runs(gpu_, upstream, forest_.computed(), units_ / kLanes);
                   ForEach(gpu_, units_ / kLanes,
                           WriteBiasGrad<T, kLanes>{runs.ranges(), ArrayOf(bias_grad)});
                 });
    return results_grad;
  }

  void BackToNodes(const Stack& results_grad, const Matrix& filters, const Matrix& grad) const {
    ZeroPadding(grad);
    const Stack patches_grad = NewPatches(kDTypeOf<T>);
    Multiply(results_grad, false, Blocks(filters), true, patches_grad);
    WithLanes<T>(grad.dtype, features_, {grad.data}, [&](auto format) {
      constexpr int kLanes = decltype(format)::kLanes;
      const Memberships<T, kLanes> terms{layout_.slots(), {ArrayOf(patches_grad.first), features_}};
      const Runs runs(gpu_, terms, forest_.shares() ? forest_.size() : 0, features_ / kLanes);
      ForEach(gpu_, forest_.computed() * features_ / kLanes,
              WriteNodesGrad<T, kLanes>{runs.ranges(), ArrayOf(grad)});
    });
  }

  void BackToFilters(const Stack& results_grad, const Matrix& nodes, const Matrix& grad) const {
    const Stack blocks_grad = NewBlocks(kDTypeOf<T>);
    Multiply(Patches(nodes), true, results_grad, false, blocks_grad);
    ForEach(gpu_, grad.rows * units_,
            WriteFiltersGrad<T>{layout_.slots(), static_cast<T*>(blocks_grad.first.data),
                                ArrayOf(grad), layout_.blocks(), features_, units_});
  }

 private:
  Stack NewPatches(DType dtype) const {
    return {gpu_, dtype, layout_.batch(), layout_.height(), layout_.slots_in_row() * features_};
  }
  Stack NewBlocks(DType dtype) const {
    return {gpu_, dtype, layout_.batch(), layout_.slots_in_row() * features_, units_};
  }
  Stack NewResults(DType dtype) const {
    return {gpu_, dtype, layout_.batch(), layout_.height(), units_};
  }

  Stack Patches(const Matrix& nodes) const {
    Stack patches = NewPatches(factor_type_);
    WithLanes<T>(nodes.dtype, features_, {nodes.data}, [&](auto format) {
      constexpr int kLanes = decltype(format)::kLanes;
      const Window& window = layout_.slots().window;
      const Members<T, kLanes> members{window, {ArrayOf(nodes), features_}};
      const Descendants windows(gpu_, forest_, window.reach(), members, features_ / kLanes);
      Fill<kLanes>(patches, features_, WritePatch<T, kLanes>{windows.sums()});
    });
    return patches;
  }

  Stack Blocks(const Matrix& filters) const {
    Stack blocks = NewBlocks(factor_type_);
    ForEach(gpu_, layout_.blocks() * features_ * units_,
            WriteBlocks<T>{layout_.slots(), ArrayOf(filters), ArrayOf(blocks.first), features_,
                           units_});
    return blocks;
  }

  template <int Lanes, class Write>
  void Fill(const Stack& target, int64_t width, const Write& write) const {
    const PatchSlots& slots = layout_.slots();
    ForEach(gpu_, (forest_.computed() + PatchSlots::kRegions * slots.tile) * (width / Lanes),
            FillRows<T, Lanes, Write>{slots, write, ArrayOf(target.first), width / Lanes});
  }

  void Multiply(const Stack& a, bool transpose_a, const Stack& b, bool transpose_b,
                const Stack& c) const {
    if (a.bytes.size() == 0 || b.bytes.size() == 0)
      return gpu_.Zero(c.bytes.data(), c.bytes.size());
    gpu_.RunGemm(Gemm{a.first, b.first, c.first, transpose_a, false, transpose_b, layout_.batch()});
  }

  void ZeroPadding(const Matrix& rows) const {
    if (forest_.computed() < forest_.rows()) gpu_.Zero(rows.data, rows.bytes());
  }

  Gpu& gpu_;
  const Forest forest_;
  const int64_t features_, units_;
  const DType factor_type_;
  const PatchLayout layout_;
};

template <class Job, class Use>
void WithConvolution(Gpu& gpu, const Job& job, const Matrix& filters, const Use& use) {
  WithArithmetic(filters.dtype, [&](auto type) {
    use(Convolution<decltype(type)>(gpu, job.forest, job.window, filters));
  });
}

}  // namespace

void Execute(Gpu& gpu, const Convolve& job) {
  WithConvolution(gpu, job, job.filters, [&](const auto& each) { each.Forward(job); });
}

void Execute(Gpu& gpu, const ConvolveBackToNodes& job) {
  WithConvolution(gpu, job, job.filters, [&](const auto& each) {
    each.BackToNodes(each.ResultsGrad(job.upstream, {}), job.filters, job.nodes_grad);
  });
}

void Execute(Gpu& gpu, const ConvolveBackToFilters& job) {
  WithConvolution(gpu, job, job.filters_grad, [&](const auto& each) {
    each.BackToFilters(each.ResultsGrad(job.upstream, job.bias_grad), job.nodes, job.filters_grad);
  });
}

void Execute(Gpu& gpu, const ConvolveBack& job) {
  const ConvolveBackToNodes& to_nodes = job.to_nodes;
  const ConvolveBackToFilters& to_filters = job.to_filters;
  WithConvolution(gpu, to_nodes, to_nodes.filters, [&](const auto& each) {
    const Stack results_grad = each.ResultsGrad(to_nodes.upstream, to_filters.bias_grad);
    each.BackToNodes(results_grad, to_nodes.filters, to_nodes.nodes_grad);
    each.BackToFilters(results_grad, to_filters.nodes, to_filters.filters_grad);
  });
}

}  // namespace graft::cuda

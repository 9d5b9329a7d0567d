// Rows go through in chunks: gather what each receives through every relation, with zeros for a
// missing relative, and multiply that by all the filters with one call of BLAS.
#include "tf_ops/core/forest/cuda/descendants.cuh"
#include "tf_ops/core/tree_graph_conv/kernels.h"

namespace graft::cuda {
namespace {

// Notes how far before each node its previous sibling lies.
struct FindPreviousSiblings {
  Forest forest;
  int32_t* distances;

  __device__ void operator()(int64_t at) const {
    const Node& node = forest[at];
    if (node.up != 0 && !node.IsLastSibling()) distances[at + node.size] = node.size;
  }
};

template <class T, int Lanes>
struct Senders {
  using Total = Sums<T, Lanes>;

  __device__ void Add(Total& total, const Node& sender, int32_t, int64_t pack) const {
    total.Add(0, 1, rows(sender.row, pack));
  }

  RowPacks<T, Lanes> rows;
};

// Fills the blocks of a chunk's patches that one forest's relations make.
template <class T, int Lanes>
struct GatherRelatives {
  Forest forest;
  GraphRelation relations[Graph::kTreeRelations];
  int first_block, blocks, all_blocks;
  const int32_t* previous_siblings;
  SumBelow<Senders<T, Lanes>> children;
  Array patches;
  int64_t first_row, width;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, width, Lanes);
    const int64_t row = first_row + cell.row;
    const Node& node = forest[forest.NodeAt(forest.ItemOf(row), row)];
    for (int block = 0; block < blocks; ++block) {
      patches.Store((cell.row * all_blocks + first_block + block) * width + cell.column,
                    Received(node, relations[block], cell.column / Lanes));
    }
  }

  __device__ Pack<T, Lanes> Received(const Node& node, const GraphRelation& relation,
                                     int64_t pack) const {
    const Node* const parent = &node - node.up;
    if (relation.from == Relative::kItself) return From(&node, 1, pack);
    if (relation.from == Relative::kChildren && node.children > 0) {
      return children(node, pack).Times(relation.Weight<T>(node));
    }
    if (node.up == 0) return {};  // A root has no parent, and is nobody's sibling.
    if (relation.from == Relative::kParent) return From(parent, relation.Weight<T>(*parent), pack);
    if (relation.from == Relative::kPreviousSibling && node.rank > 0) {
      return From(&node - previous_siblings[&node - forest.nodes()], 1, pack);
    }
    if (relation.from == Relative::kNextSibling && !node.IsLastSibling()) {
      return From(&node + node.size, 1, pack);
    }
    return {};
  }

  __device__ Pack<T, Lanes> From(const Node* sender, T weight, int64_t pack) const {
    return Sums<T, Lanes>{{children.members().rows(sender->row, pack)}}.Times(weight);
  }
};

// Copies a stack of blocks from one type to another, and may transpose each block.
template <class T>
struct CopyBlocks {
  Array source, target;
  int64_t source_offset, rows, columns;
  bool transposes;

  __device__ void operator()(int64_t i) const {
    const int64_t within = i % (rows * columns);
    const int64_t place = transposes ? i - within + within % columns * rows + within / columns : i;
    target.Store(place, source.Load<T, 1>(source_offset + i));
  }
};

template <class T, int Lanes>
struct PlaceRows {
  Array sums, bias, output;
  Activation activation;
  int64_t first_row, width;

  __device__ void operator()(int64_t index) const {
    auto values = sums.Load<T, Lanes>(index * Lanes);
    const int64_t column = Cell(index, width, Lanes).column;
    const auto addends = bias.data ? bias.Load<T, Lanes>(column) : Pack<T, Lanes>{};
    for (int lane = 0; lane < Lanes; ++lane) {
      values[lane] = Activate(activation, values[lane] + addends[lane]);
    }
    output.Store(first_row * width + index * Lanes, values);
  }
};

// A chunk at a time: patches of `source`, and rows of `width` on the other side of the filters.
template <class T, int Lanes>
class Chunks {
 public:
  Chunks(Gpu& gpu, const Graph& graph, const Matrix& source, int64_t width)
      : gpu_(gpu),
        graph_(graph),
        source_(source),
        capacity_(
            Capacity(graph.relations() * source.columns + width, std::max(source.columns, width))),
        patches_(gpu, capacity_, graph.relations() * source.columns),
        rows_(gpu, capacity_, width),
        previous_siblings_(gpu, graph.rows()) {
    ForEach(gpu, graph.rows(), FindPreviousSiblings{graph.forests[0], previous_siblings_.data()});
    const Senders<T, Lanes> senders{{ArrayOf(source), source.columns}};
    for (const Forest& forest : graph.forests) {
      children_.emplace_back(gpu, forest, 1, senders, source.columns / Lanes);
    }
  }

  bool Next() {
    first_ += count_;
    count_ = std::min(capacity_, graph_.rows() - first_);
    return count_ > 0;
  }

  int64_t first() const { return first_; }
  Matrix rows() const { return rows_.Top(count_); }

  Matrix Gather() const {
    for (int block = 0; block < graph_.relations();) {
      const int blocks = block == 0 ? Graph::kTreeRelations : Graph::kLinkRelations;
      const int forest = graph_[block].forest;
      GatherRelatives<T, Lanes> gather{graph_.forests[forest],
                                       {},
                                       block,
                                       blocks,
                                       graph_.relations(),
                                       previous_siblings_.data(),
                                       children_[forest].sums(),
                                       ArrayOf(patches_.matrix),
                                       first_,
                                       source_.columns};
      for (int i = 0; i < blocks; ++i) gather.relations[i] = graph_[block++];
      ForEach(gpu_, count_ * source_.columns / Lanes, gather);
    }
    return patches_.Top(count_);
  }

 private:
  // Two rows of memory for each node, but no chunk so small that launches would take the time.
  int64_t Capacity(int64_t chunk_columns, int64_t node_columns) const {
    const int64_t most = gpu_.chunk_bytes / sizeof(T);
    const int64_t elements = std::clamp(2 * graph_.rows() * node_columns, most / 16, most);
    return std::min(graph_.rows(), std::max<int64_t>(elements / chunk_columns, 1));
  }

  Gpu& gpu_;
  const Graph& graph_;
  const Matrix source_;
  const int64_t capacity_;
  const Scratch<T> patches_, rows_;
  const Buffer<int32_t> previous_siblings_;
  std::vector<Descendants<Senders<T, Lanes>>> children_;  // For each forest.
  int64_t first_ = 0, count_ = 0;
};

// Calls `use(chunks)` once for each chunk.
template <class T, class Use>
void ForEachChunk(Gpu& gpu, const Graph& graph, const Matrix& source, int64_t width,
                  const Use& use) {
  WithLanes<T>(source.dtype, source.columns, {source.data}, [&](auto format) {
    Chunks<T, decltype(format)::kLanes> chunks(gpu, graph, source, width);
    while (chunks.Next()) use(chunks);
  });
}

template <class T>
void ConvolveChunks(Gpu& gpu, const ConvolveGraph& job) {
  const int64_t relations = job.graph.relations(), width = job.output.columns;
  const Scratch<T> filters(gpu, relations * job.nodes.columns, width);
  ForEach(gpu, filters.buffer.size(),
          CopyBlocks<T>{ArrayOf(job.filters), ArrayOf(filters.matrix), 0,
                        job.filters.rows / relations, job.filters.columns, job.graph.transposed});
  ForEachChunk<T>(gpu, job.graph, job.nodes, width, [&](const auto& chunks) {
    const Matrix sums = chunks.rows();
    if (job.nodes.columns == 0) {
      gpu.Zero(sums.data, sums.bytes());
    } else {
      gpu.RunGemm(Gemm{chunks.Gather(), filters.matrix, sums, false, false});
    }
    WithLanes<T>(job.output.dtype, width, {job.output.data, job.bias.data}, [&](auto format) {
      constexpr int kLanes = decltype(format)::kLanes;
      ForEach(gpu, sums.rows * width / kLanes,
              PlaceRows<T, kLanes>{ArrayOf(sums), ArrayOf(job.bias), ArrayOf(job.output),
                                   job.activation, chunks.first(), width});
    });
  });
}

template <class T>
void SumChunks(Gpu& gpu, const ConvolveGraphBackToFilters& job) {
  const int64_t units = job.grad.columns;
  const Scratch<T> sums(gpu, job.filters_grad.rows, units);
  const auto copy = [&](const Matrix& source, int64_t first_row, const Matrix& target) {
    ForEach(gpu, target.rows * units,
            CopyBlocks<T>{ArrayOf(source), ArrayOf(target), first_row * units, 1, 1, false});
  };
  ForEachChunk<T>(gpu, job.graph, job.nodes, units, [&](const auto& chunks) {
    copy(job.grad, chunks.first(), chunks.rows());
    gpu.RunGemm(Gemm{chunks.Gather(), chunks.rows(), sums.matrix, true, chunks.first() > 0});
  });
  copy(sums.matrix, 0, job.filters_grad);
}

}  // namespace

void Execute(Gpu& gpu, const ConvolveGraph& job) {
  if (job.output.bytes() == 0) return;
  WithArithmetic(job.output.dtype, [&](auto type) { ConvolveChunks<decltype(type)>(gpu, job); });
}

void Execute(Gpu& gpu, const ConvolveGraphBackToFilters& job) {
  if (job.graph.rows() == 0 || job.filters_grad.bytes() == 0) {
    return gpu.Zero(job.filters_grad.data, job.filters_grad.bytes());
  }
  WithArithmetic(job.nodes.dtype, [&](auto type) { SumChunks<decltype(type)>(gpu, job); });
}

}  // namespace graft::cuda

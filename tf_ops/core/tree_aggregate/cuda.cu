// A thread takes one pack of one node's result. The output has been zeroed.
#include "tf_ops/core/forest/cuda/descendants.cuh"
#include "tf_ops/core/tree_aggregate/kernels.h"

namespace graft::cuda {
namespace {

// What nodes give: as the members of Descendants, and as the terms of Runs.
template <class T, int Lanes>
struct Relatives {
  using Total = Sums<T, Lanes>;

  __device__ void Add(Total& total, const Node& node, int32_t, int64_t pack) const {
    total.Add(0, how.SourceWeight<T>(node), rows(node.row, pack));
  }
  __device__ void Add(Total& total, int64_t node, int64_t pack) const {
    Add(total, nodes[node], 0, pack);
  }

  __device__ void Store(const Node& target, int64_t pack, const Total& total) const {
    output.Store(target.row * rows.width + pack * Lanes, total.Times(how.TargetWeight<T>(target)));
  }

  GRAFT_HOST_DEVICE int64_t packs() const { return rows.width / Lanes; }

  const Node* nodes;
  Aggregation how;
  RowPacks<T, Lanes> rows;
  Array output;
};

// The parent, or a sibling.
template <class T, int Lanes>
struct CopyNeighbours {
  Relatives<T, Lanes> relatives;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, relatives.packs(), 1);
    const Node* const own = relatives.nodes + cell.row;
    if (own->up == 0) return;
    if (relatives.how.over == Relation::kParent) return Copy(own[-own->up], *own, cell.column);
    if (own->IsLastSibling()) return;
    relatives.how.over == Relation::kNextSibling ? Copy(own[own->size], *own, cell.column)
                                                 : Copy(*own, own[own->size], cell.column);
  }

  __device__ void Copy(const Node& source, const Node& target, int64_t pack) const {
    Sums<T, Lanes> total;
    relatives.Add(total, source, 1, pack);
    relatives.Store(target, pack, total);
  }
};

template <class T, int Lanes>
struct SumChildren {
  SumBelow<Relatives<T, Lanes>> below;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, below.members().packs(), 1);
    const Node& own = below.members().nodes[cell.row];
    below.members().Store(own, cell.column, below(own, cell.column));
  }
};

template <class T, int Lanes>
struct SumSubtrees {
  Ranges<Relatives<T, Lanes>> nodes;

  __device__ void operator()(int64_t index) const {
    const Cell cell(index, nodes.columns, 1);
    const Node& own = nodes.terms.nodes[cell.row];
    nodes.terms.Store(own, cell.column, nodes(cell.row + 1, cell.row + own.size, cell.column));
  }
};

// For each node, the part of its path to the root that lies in its own aligned run of nodes.
template <class T, int Lanes>
struct Paths {
  Sums<T, Lanes>* sums;  // Of that part, with the node itself. Null for runs of one node.
  int64_t* exits;        // The next ancestor after that part, or -1.
};

// Joins the `shorter` paths into those of longer runs. The last launch has no bound, and stores the
// results.
template <class T, int Lanes>
struct Climb {
  Relatives<T, Lanes> relatives;
  Paths<T, Lanes> shorter, longer;
  int64_t run;

  __device__ void operator()(int64_t index) const {
    const int64_t packs = relatives.packs();
    const Cell cell(index, packs, 1);
    const bool is_last = !longer.sums;
    const int64_t bound = is_last ? 0 : cell.row / run * run;
    int64_t node = is_last ? ParentOf(cell.row) : cell.row;
    Sums<T, Lanes> total;
    for (; node >= bound; node = shorter.sums ? shorter.exits[node] : ParentOf(node)) {
      shorter.sums ? total.Add(shorter.sums[node * packs + cell.column])
                   : relatives.Add(total, node, cell.column);
    }
    if (is_last) return relatives.Store(relatives.nodes[cell.row], cell.column, total);
    longer.sums[index] = total;
    if (cell.column == 0) longer.exits[cell.row] = node;
  }

  __device__ int64_t ParentOf(int64_t node) const {
    return relatives.nodes[node].up == 0 ? -1 : node - relatives.nodes[node].up;
  }
};

template <class T, int Lanes>
void SumAncestors(Gpu& gpu, int64_t nodes, const Relatives<T, Lanes>& relatives) {
  const int64_t threads = nodes * relatives.packs();
  const Buffer<Sums<T, Lanes>> sums(gpu, 2, threads);
  const Buffer<int64_t> exits(gpu, 2, nodes);
  Paths<T, Lanes> shorter{};
  for (int64_t run = kShortRange, half = 0; run < nodes; run *= kShortRange, half = 1 - half) {
    const Paths<T, Lanes> longer{sums.data() + half * threads, exits.data() + half * nodes};
    ForEach(gpu, threads, Climb<T, Lanes>{relatives, shorter, longer, run});
    shorter = longer;
  }
  ForEach(gpu, threads, Climb<T, Lanes>{relatives, shorter, {}, 0});
}

}  // namespace

void Execute(Gpu& gpu, const Aggregate& job) {
  gpu.Zero(job.output.data, job.output.bytes());
  WithFormat(job.output, job.nodes.data, [&](auto format) {
    using T = typename decltype(format)::T;
    constexpr int kLanes = decltype(format)::kLanes;
    const Relatives<T, kLanes> relatives{
        job.forest.nodes(), job.how, {ArrayOf(job.nodes), job.nodes.columns}, ArrayOf(job.output)};
    const int64_t nodes = job.forest.size(), packs = relatives.packs();
    if (job.how.over == Relation::kAncestors) {
      SumAncestors(gpu, nodes, relatives);
    } else if (job.how.over == Relation::kDescendants) {
      const Runs runs(gpu, relatives, nodes, packs);
      ForEach(gpu, nodes * packs, SumSubtrees<T, kLanes>{runs.ranges()});
    } else if (job.how.over == Relation::kChildren) {
      const Descendants children(gpu, job.forest, 1, relatives, packs);
      ForEach(gpu, nodes * packs, SumChildren<T, kLanes>{children.sums()});
    } else {
      ForEach(gpu, nodes * packs, CopyNeighbours<T, kLanes>{relatives});
    }
  });
}

}  // namespace graft::cuda

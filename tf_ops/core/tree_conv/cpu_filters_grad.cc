// Transposed tiles of patches times their gradient rows, summed into the stack of filter blocks.
// Each thread sums a fixed share of the nodes, so results repeat at a given thread count.
#include "tf_ops/core/cpu/machine.h"
#include "tf_ops/core/forest/cpu/live_rows.h"
#include "tf_ops/core/tree_conv/cpu_shared.h"
#include "tf_ops/core/tree_conv/grad_rows.h"
#include "tf_ops/core/tree_conv/patches.h"

namespace graft::cpu {
namespace {

// With wide gradients, a larger tile and the next one would push the sums out of L2.
constexpr int kTileGroups = 48;

// Cuts the forest into `shares` runs of about equal work.
std::vector<const Node*> ShareOut(const Forest& forest, const Window& window, const LiveRows& live,
                                  int64_t units, int shares) {
  // Gathering a row costs about as much as multiplying it by this many columns.
  constexpr int64_t kGatherColumns = 8;
  const auto work = [&](const Node& node) {
    const int64_t members = std::min<int64_t>(node.size, int64_t{node.children} * window.reach());
    return live(node) * (BlockCount(KindOf(window, node)) * units + kGatherColumns * (members + 1));
  };
  const Node *node = forest.nodes(), *end = node + forest.size();
  std::vector<const Node*> cuts{node};
  if (shares > 1) {
    int64_t total = 0, done = 0;
    for (const Node* each = node; each != end; ++each) total += work(*each);
    for (int share = 1; share < shares; ++share) {
      while (done < total / shares * share) done += work(*node++);
      cuts.push_back(node);
    }
  }
  cuts.push_back(end);
  return cuts;
}

// A tile's patches and gradient rows, laid out for a product whose depth runs over the nodes.
template <class Stored, class T>
class TileOperands {
 public:
  static constexpr int kGroup = kDepthGroup<Stored>, kNodes = kTileGroups * kGroup;

  TileOperands(const Multiplier<Stored, T>& multiplier, const ConvolveBackToFilters& job)
      : level_(multiplier.machine.level),
        block_(multiplier.Depth(job.nodes.columns)),
        units_(job.upstream.grad.columns),
        patches_(multiplier, job.window, job.nodes, kGroup == 1 ? kNodes : kGroup),
        grad_rows_(multiplier, job.upstream, kGroup == 1 ? kNodes : kGroup),
        paired_patches_(multiplier.machine.runtime, kGroup == 1 ? 0 : kTileGroups, PairedStride()),
        paired_grads_(multiplier.machine.runtime, kGroup == 1 ? 0 : kTileGroups, PairedUnits()),
        zeros_(kGroup == 1 ? 0 : std::max(kSides * block_, units_)) {}

  const Stored* PatchColumn(int64_t column) const {
    return kGroup == 1 ? patches_.Slot(0) + column : paired_patches_.data() + kGroup * column;
  }
  int64_t patch_stride() const { return kGroup == 1 ? patches_.stride() : PairedStride(); }
  const Stored* const* grads() const { return grads_; }
  const GradRows<Stored, T>& grad_rows() const { return grad_rows_; }

  void Load(const Tile& tile) {
    if constexpr (kGroup == 1) {
      for (int i = 0; i < tile.count; ++i) {
        patches_.Build(tile.kind, tile.nodes[i], i);
        grads_[i] = grad_rows_.Read(tile.nodes[i]->row, i);
      }
    } else {
      const auto interleave = LoopsAt<PairLoops>(level_).interleave;
      for (int i = 0; i < tile.count; i += kGroup) {
        const Stored *patches[] = {zeros_.data(), zeros_.data()},
                     *grads[] = {zeros_.data(), zeros_.data()};
        for (int j = 0; j < std::min(kGroup, tile.count - i); ++j) {
          patches[j] = patches_.Find(tile.kind, tile.nodes[i + j], j);
          grads[j] = grad_rows_.Read(tile.nodes[i + j]->row, j);
        }
        interleave(patches[0], patches[1], BlockCount(tile.kind) * block_,
                   &paired_patches_[i / kGroup * PairedStride()]);
        Stored* const paired = &paired_grads_[i / kGroup * PairedUnits()];
        interleave(grads[0], grads[1], units_, paired);
        grads_[i / kGroup] = paired;
      }
    }
  }

 private:
  // An odd number of cache lines, like the patches' own stride.
  int64_t PairedStride() const { return kGroup * patches_.stride() + 64 / sizeof(Stored); }
  int64_t PairedUnits() const { return RoundUp(kGroup * units_, kRowSlackBytes / sizeof(Stored)); }

  const SimdLevel& level_;
  const int64_t block_, units_;
  Patches<Stored, T> patches_;
  GradRows<Stored, T> grad_rows_;
  const Stored* grads_[kTileGroups];
  Buffer<Stored> paired_patches_, paired_grads_;
  std::vector<Stored> zeros_;  // The partner of a tile's odd last node.
};

// Adds a tile's gradient rows to the bias's gradient.
template <class Stored, class T>
void AddRows(const Multiplier<Stored, T>& multiplier, const Stored* const* groups, int count,
             int64_t units, T* sum) {
  if constexpr (std::is_same_v<Stored, T>) {
    Term<T, 1> terms[kTileGroups];
    for (int i = 0; i < count; ++i) terms[i] = {groups[i], {1}};
    multiplier.machine.loops.sum(terms, count, units, sum, true);
  } else {
    // Only a product reads paired rows. The bias is the filter of a feature that is always 1.
    const Stored ones[] = {Stored(1), Stored(1)}, *const constant_column = ones;
    multiplier.gemm.run(
        {&constant_column, 0, multiplier.gemm.Plain(groups), &sum, 1, count, units, true});
  }
}

// `sums` is the stack's gradient and then the bias's, with rows `stride` apart.
template <class Stored, class T>
void SumShare(const Multiplier<Stored, T>& multiplier, const ConvolveBackToFilters& job,
              const LiveRows& live, const Node* begin, const Node* end, T* sums, int64_t stride) {
  const int64_t block = multiplier.Depth(job.nodes.columns), units = job.upstream.grad.columns;
  TileOperands<Stored, T> operands(multiplier, job);
  std::vector<const Stored*> patch_columns(kSides * block);
  std::vector<T*> sum_rows(kFilterBlocks * block + 1);
  for (size_t i = 0; i < patch_columns.size(); ++i) patch_columns[i] = operands.PatchColumn(i);
  for (size_t i = 0; i < sum_rows.size(); ++i) sum_rows[i] = sums + i * stride;
  std::fill_n(sums, sum_rows.size() * stride, T{0});

  ForEachTile<TileOperands<Stored, T>::kNodes>(
      job.window, begin, end, live, [&](const Tile& tile, const Tile& next) {
        operands.Load(tile);
        Upcoming upcoming;
        for (const Node* node : next) {
          upcoming.Add(job.nodes, node->row);
          operands.grad_rows().Announce(node->row, upcoming);
        }
        const RightSide<Stored> grads = multiplier.gemm.Plain(operands.grads());
        const int64_t depth = multiplier.Depth(tile.count);
        multiplier.gemm.run({patch_columns.data(), operands.patch_stride(), grads,
                             &sum_rows[FirstBlock(tile.kind) * block],
                             BlockCount(tile.kind) * block, depth, units, true, &upcoming});
        if (job.bias_grad.rows > 0)
          AddRows(multiplier, operands.grads(), depth, units, sum_rows.back());
      });
}

template <class Stored, class T>
void FiltersGrad(const Multiplier<Stored, T>& multiplier, const ConvolveBackToFilters& job) {
  const Machine<T>& machine = multiplier.machine;
  const int64_t block = multiplier.Depth(job.nodes.columns), units = job.upstream.grad.columns;
  const int64_t stride = RoundUp(units, multiplier.gemm.panel_columns),
                rows = kFilterBlocks * block + 1;
  // A share costs a whole stack of memory, so it should fill a few tiles.
  const int shares =
      std::clamp<int64_t>(job.forest.computed() / (4 * kTileGroups), 1,
                          ConvolutionWorkers(multiplier, job.forest, job.filters_grad));
  const LiveRows live(machine.runtime, job.forest, job.upstream.grad);
  const std::vector<const Node*> cuts = ShareOut(job.forest, job.window, live, units, shares);
  const Buffer<T> sums(machine.runtime, shares * rows, stride);
  const auto sum_row = [&](int share, int which, int64_t feature) {
    return &sums[(share * rows + which * block + feature) * stride];
  };
  machine.runtime.ParallelFor(shares, shares, [&](int64_t share, int) {
    SumShare(multiplier, job, live, cuts[share], cuts[share + 1], sum_row(share, 0, 0), stride);
  });

  // Adds up the shares, and unfolds the only child's block into the three sides.
  const Weights<T> folded = OnlyChildWeights<T>(job.window);
  const T fold_weights[kSides] = {folded.left, folded.right, folded.top};
  machine.runtime.ParallelRanges(
      job.filters_grad.rows, shares * units, [&](int64_t row, int64_t end) {
        const Rows<T> output(machine, job.filters_grad, 1);
        for (; row < end; ++row) {
          const int64_t feature = row / kSides;
          const Side side = static_cast<Side>(row % kSides);
          for (int share = 0; share < shares; ++share) {
            const Term<T, 1> terms[] = {
                {sum_row(share, BlockOf(side), feature), {1}},
                {sum_row(share, kOnlyChildBlock, feature), {fold_weights[side]}}};
            machine.loops.sum(terms, 2, units, output.Place(row), share > 0);
          }
          output.Commit(row);
        }
      });
  if (job.bias_grad.rows == 0) return;
  const Rows<T> bias_grad(machine, job.bias_grad, 1);
  for (int share = 0; share < shares; ++share) {
    const Term<T, 1> term{sum_row(share, kFilterBlocks, 0), {1}};
    machine.loops.sum(&term, 1, units, bias_grad.Place(0), share > 0);
  }
  bias_grad.Commit(0);
}

}  // namespace

void Execute(const Cpu& cpu, const ConvolveBackToFilters& job) {
  if (RunOnChildSums(cpu, job)) return;
  WithMultiplierFor(cpu, job.bias_grad.rows ? job.bias_grad : job.filters_grad,
                    std::min(job.nodes.columns, job.filters_grad.columns),
                    [&](const auto& multiplier) { FiltersGrad(multiplier, job); });
}

}  // namespace graft::cpu

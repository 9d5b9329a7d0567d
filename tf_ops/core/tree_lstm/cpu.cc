// A tile of nodes gets its features' part of the gates in one product, whatever their heights.
// Then, a height at a time, a second product adds the children's part, and the cell is finished in
// cache.
#include "tf_ops/core/forest/cpu/padding.h"
#include "tf_ops/core/tree_lstm/cell.h"
#include "tf_ops/core/tree_lstm/schedule.h"

namespace graft::cpu {
namespace {

template <class T>
class Forward {
 public:
  Forward(const Machine<T>& machine, const Recur& job)
      : cell_(machine, job.of),
        job_(job),
        units_(cell_.units),
        gates_width_(kMaxGates * units_),
        for_grad_(job.state.rows > 0),
        kernel_(cell_.MakePanels(cell_.features, job.of.kernel.columns)),
        recurrent_(cell_.MakePanels(job.of.recurrent.rows, cell_.summed_gates * units_)),
        forget_(cell_.MakePanels(job.of.ordered ? 0 : units_, units_)),
        bias_(RoundUp(job.of.kernel.columns, machine.gemm.panel_columns)),
        passing_state_(machine.runtime, for_grad_ ? 0 : PassingBlocks(job.of.forest), units_),
        states_(for_grad_ ? States<T>{job.of.forest, static_cast<T*>(job.state.data), units_,
                                      kStateBlocks}
                          : States<T>{job.of.forest, passing_state_.data(), units_, kInputGate,
                                      !job.of.forest.shares()}) {
    if (job.of.bias.rows > 0) cell_.LoadGates(job.of.bias, 0, bias_.data());
    cell_.ForEachWeightRow(job.of.kernel, [&](int64_t row, const T* gates) {
      kernel_.SetRow(row, gates, job.of.kernel.columns);
    });
    cell_.ForEachWeightRow(job.of.recurrent, [&](int64_t row, const T* gates) {
      recurrent_.SetRow(row, gates, cell_.summed_gates * units_);
      if (!job.of.ordered) forget_.SetRow(row, gates + kGateF * units_, units_);
    });
  }

  void Run() const {
    Runtime& runtime = cell_.machine.runtime;
    const Schedule schedule(runtime, job_.of.forest, cell_.NodeCycles());
    for (const Schedule::Stage& stage : schedule.stages()) {
      stage.chunks.size() == 1 && stage.workers > 1 ? ShareChunk(stage.chunks[0], stage.workers)
                                                    : DealChunks(stage);
    }
    for (const Matrix& output : {job_.hidden, job_.cells, job_.state}) {
      if (output.rows > 0) ZeroPadding(runtime, job_.of.forest, output);
    }
  }

 private:
  struct Worker {
    Rows<T> nodes;
    Families<T> families;
    Buffer<T> gates, hidden_sums, kept;
  };

  static int64_t PassingBlocks(const Forest& forest) {
    return forest.computed() * kInputGate + forest.size() - forest.computed();
  }

  Worker MakeWorker() const {
    Runtime& runtime = cell_.machine.runtime;
    return {{cell_.machine, job_.of.nodes, kTileNodes},
            {cell_, states_},
            {runtime, kTileNodes, gates_width_},
            {runtime, kTileNodes, cell_.sides * units_},
            {runtime, units_}};
  }

  void DealChunks(const Schedule::Stage& stage) const {
    cell_.machine.ParallelWith(
        stage.chunks.size(), stage.workers, [&] { return MakeWorker(); },
        [&](const Worker& own, int64_t index) {
          const Visits chunk = stage.chunks[index];
          for (int64_t tile = 0; tile * kTileNodes < chunk.count; ++tile) {
            Project(own, chunk.Part(tile, kTileNodes), chunk.Part(tile + 1, kTileNodes),
                    own.gates.data());
            Advance(own, chunk.Part(tile, kTileNodes), own.gates.data());
          }
        });
  }

  // For a path, whose nodes must follow one another: while one thread advances through a span of
  // it, the others project the next.
  void ShareChunk(const Visits& chunk, int workers) const {
    constexpr int kSpanTiles = 8, kSpanNodes = kSpanTiles * kTileNodes;
    const Buffer<T> gates(cell_.machine.runtime, 2 * kSpanNodes, gates_width_);
    const auto gates_of = [&](int64_t span, int64_t tile) {
      return &gates[((span & 1) * kSpanNodes + tile * kTileNodes) * gates_width_];
    };
    for (int64_t span = -1; span * kSpanNodes < chunk.count; ++span) {
      const Visits current = chunk.Part(span, kSpanNodes), next = chunk.Part(span + 1, kSpanNodes);
      cell_.machine.ParallelWith(
          1 + CeilDiv(next.count, kTileNodes), workers, [&] { return MakeWorker(); },
          [&](const Worker& own, int64_t task) {
            if (task == 0) return Advance(own, current, gates_of(span, 0));
            Project(own, next.Part(task - 1, kTileNodes), {}, gates_of(span + 1, task - 1));
          });
    }
  }

  // gates = x @ kernel + bias
  void Project(const Worker& own, const Visits& tile, const Visits& next, T* gates) const {
    const T* features[kTileNodes];
    T* targets[kTileNodes];
    int leaves = 0;
    for (int i = 0; i < tile.count; ++i) {
      features[i] = own.nodes.Read(tile[i].row, i);
      targets[i] = gates + i * gates_width_;
      leaves += tile[i].children == 0;
      if (job_.of.ordered) std::fill_n(targets[i] + kGateSlope * units_, units_, T{0});
    }
    Upcoming upcoming;
    for (const Visit& visit : next) upcoming.Add(job_.of.nodes, visit.node->row);
    const auto multiply = [&](int64_t first, int64_t count) {
      if (count == 0) return;
      cell_.machine.gemm.run({features + first, 1, kernel_.From(0, 0), targets + first, count,
                              cell_.features, cell_.OwnColumns(tile[first]), false, &upcoming,
                              Epilogue<T>{bias_.data()}});
    };
    multiply(0, leaves);
    multiply(leaves, tile.count - leaves);
  }

  void Advance(const Worker& own, Visits visits, T* gates) const {
    while (visits.count > 0) {
      const Visits level = visits.TakeLowest(kTileNodes);
      if (level[0].children > 0) AddChildren(own, level, gates);
      for (int i = 0; i < level.count; ++i, gates += gates_width_) Finish(own, level[i], gates);
      if (!job_.of.ordered) PrepareForgetting(level);
      for (const Visit& visit : level) {
        if (visit.node->up == 0) std::fill_n(states_.Forgotten(*visit.node), units_, T{0});
      }
    }
  }

  // gates += sums of the children's h @ recurrent
  void AddChildren(const Worker& own, const Visits& level, T* gates) const {
    const int64_t depth = job_.of.recurrent.rows;
    const T* sums[kTileNodes];
    T* targets[kTileNodes];
    for (int i = 0; i < level.count; ++i) {
      own.families.SumHidden(level[i], &own.hidden_sums[i * depth]);
      sums[i] = &own.hidden_sums[i * depth];
      targets[i] = gates + i * gates_width_;
    }
    cell_.machine.gemm.run({sums, 1, recurrent_.From(0, 0), targets, level.count, depth,
                            cell_.summed_gates * units_, true});
  }

  void Finish(const Worker& own, const Node& node, const T* gates) const {
    if (node.children > 0) {
      own.families.Sum(node, 1, own.kept.data(), [&](const Family<T>& family) {
        cell_.loops.forget(family, gates, own.kept.data());
      });
    }
    T* const state = states_[node];
    const T* const kept = node.children > 0 ? own.kept.data() : cell_.zeros.data();
    cell_.loops.finish(gates, kept, units_, for_grad_, state);
    const auto give = [&](StateBlock block, const Matrix& output) {
      if (output.rows == 0) return;
      cell_.machine.loops.store(state + block * units_, units_, output.dtype, output.at(node.row));
    };
    give(kHidden, job_.hidden);
    give(kCell, job_.cells);
  }

  // Leaves h @ R_f for each node's parent. Here it is a full product even if the parent is alone.
  void PrepareForgetting(const Visits& level) const {
    const T* hidden[kTileNodes];
    T* targets[kTileNodes];
    int count = 0;
    for (const Visit& visit : level) {
      hidden[count] = states_[*visit.node] + kHidden * units_;
      targets[count] = states_[*visit.node] + kForgotten * units_;
      count += IsChild(job_.of.forest, *visit.node);
    }
    cell_.machine.gemm.run({hidden, 1, forget_.From(0, 0), targets, count, units_, units_, false});
    for (const Visit& visit : level) {
      job_.of.forest.ForEachRepeat(*visit.node, [&](const Node& repeat) {
        std::copy_n(states_.Forgotten(*visit.node), units_, states_.Forgotten(repeat));
      });
    }
  }

  const Cell<T> cell_;
  const Recur& job_;
  const int64_t units_, gates_width_;
  const bool for_grad_;
  const Panels<T> kernel_, recurrent_, forget_;
  std::vector<T> bias_;
  const Buffer<T> passing_state_;  // What parents need of their children, if no state is kept.
  const States<T> states_;
};

}  // namespace

void Execute(const Cpu& cpu, const Recur& job) {
  WithMachineFor(cpu, job.hidden, [&](auto machine) { Forward(machine, job).Run(); });
}

}  // namespace graft::cpu

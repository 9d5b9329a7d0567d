#include "tf_ops/core/base/runtime.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "tf_ops/core/base/integers.h"

namespace graft {
namespace {

constexpr double kCyclesWorthAThread = 100'000;
constexpr int kRangesPerWorker = 8;
constexpr auto kSpinTime = std::chrono::microseconds(300);

// Returns false if that takes longer than kSpinTime.
template <class Condition>
bool SpinUntil(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (!condition()) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

// The caller waits for tasks, never for helpers, so a busy pool cannot stall or deadlock it.
// A helper that arrives late finds no task, and touches nothing but this shared object.
class Job {
 public:
  Job(int64_t tasks, int workers, const Runtime::Task& task)
      : tasks_(tasks), workers_(workers), task_(task), unfinished_(tasks) {
    std::fegetenv(&float_mode_);
  }

  // Threads differ in whether they flush denormals; who takes a task must not show in its result.
  void Help() {
    const int worker = ++helpers_;
    if (worker >= workers_) return;
    std::fenv_t own_mode;
    std::fegetenv(&own_mode);
    std::fesetenv(&float_mode_);
    Work(worker);
    std::fesetenv(&own_mode);
  }

  void Work(int worker) {
    for (int64_t index; (index = next_.fetch_add(1)) < tasks_;) {
      try {
        task_(index, worker);
      } catch (...) {
        const std::lock_guard lock(mutex_);
        if (!error_ || index < failed_task_) {
          error_ = std::current_exception();
          failed_task_ = index;
        }
      }
      if (unfinished_.fetch_sub(1) == 1) {
        const std::lock_guard lock(mutex_);
        finished_.notify_one();
      }
    }
  }

  void Finish() {
    // The last tasks usually end sooner than a sleeping thread could be woken.
    SpinUntil([&] { return unfinished_ == 0; });
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [&] { return unfinished_ == 0; });
    if (error_) std::rethrow_exception(std::move(error_));
  }

 private:
  const int64_t tasks_;
  const int workers_;
  const Runtime::Task& task_;
  std::fenv_t float_mode_;
  std::atomic<int64_t> next_{0}, unfinished_;
  std::atomic<int> helpers_{0};
  std::mutex mutex_;
  std::condition_variable finished_;
  std::exception_ptr error_;
  int64_t failed_task_ = 0;
};

}  // namespace

// An op runs several short jobs in a row, and waking a thread can take longer than one of them.
// So a helper waits a little for the op's next job before it goes back to its pool.
class Runtime::Crew {
 public:
  // A null job sends the helpers home.
  void Post(std::shared_ptr<Job> job) {
    const std::lock_guard lock(mutex_);
    job_ = std::move(job);
    ++posted_;
  }

  // Counts one more helper as being on its way, if there are fewer than `wanted`.
  bool Enlist(int wanted) { return members_ < wanted && ++members_; }

  void Serve() {
    for (int64_t seen = 0; AwaitPost(seen);) {
      std::unique_lock lock(mutex_);
      const std::shared_ptr<Job> job = job_;
      seen = posted_;
      lock.unlock();
      if (!job) break;
      job->Help();
    }
    --members_;
  }

 private:
  bool AwaitPost(int64_t seen) const {
    return SpinUntil([&] { return posted_ != seen; });
  }

  std::mutex mutex_;
  std::shared_ptr<Job> job_;
  std::atomic<int64_t> posted_{0};
  std::atomic<int> members_{0};
};

void Runtime::DismissHelpers() {
  if (crew_) crew_->Post(nullptr);
}

int Runtime::Workers(double cycles) const {
  return static_cast<int>(std::clamp<double>(cycles / kCyclesWorthAThread, 1, threads()));
}

void Runtime::ParallelFor(int64_t tasks, int workers, const Task& task) {
  if (workers <= 1 || tasks <= 1) {
    for (int64_t index = 0; index < tasks; ++index) task(index, 0);
    return;
  }
  const auto job = std::make_shared<Job>(tasks, workers, task);
  if (!crew_) crew_ = std::make_shared<Crew>();
  crew_->Post(job);
  try {
    while (crew_->Enlist(std::min<int64_t>(workers, tasks) - 1)) {
      Schedule([crew = crew_] { crew->Serve(); });
    }
  } catch (const std::bad_alloc&) {
    // Helpers may have started, so the job must run to its end, with fewer of them.
  }
  job->Work(0);
  job->Finish();
}

void Runtime::ParallelRanges(int64_t count, double cycles_each, const Range& range) {
  if (count == 0) return;
  const int workers = Workers(count * cycles_each);
  const int64_t length = workers == 1 ? count : CeilDiv(count, workers * kRangesPerWorker);
  ParallelFor(CeilDiv(count, length), workers, [&](int64_t task, int) {
    range(task * length, std::min(count, (task + 1) * length));
  });
}

void* AdviseHugePages(void* memory, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  // A smaller block may not hold one whole huge page.
  if (!memory || bytes < (4 << 20)) return memory;
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t skipped = -reinterpret_cast<uintptr_t>(memory) % page;
  madvise(static_cast<char*>(memory) + skipped, (bytes - skipped) / page * page, MADV_HUGEPAGE);
#endif
  return memory;
}

}  // namespace graft

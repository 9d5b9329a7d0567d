// Threads and memory, borrowed from whoever hosts the core: TensorFlow, XLA or a test.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "tf_ops/core/base/error.h"

namespace graft {

class Allocator {
 public:
  static constexpr size_t kAlignment = 64;

  virtual ~Allocator() = default;
  virtual void* Allocate(size_t bytes) = 0;  // Null on failure.
  virtual void Free(void* memory) = 0;
};

// An uninitialised array of rows * columns elements.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  Buffer(Allocator& allocator, int64_t rows, int64_t columns = 1) {
    if (rows == 0 || columns == 0) return;
    int64_t bytes;
    if (!__builtin_mul_overflow(rows, columns, &size_) &&
        !__builtin_mul_overflow(size_, static_cast<int64_t>(sizeof(T)), &bytes)) {
      data_ = {static_cast<T*>(allocator.Allocate(bytes)), Release{&allocator}};
    }
    if (!data_) {
      throw OutOfMemory(Concat("Cannot allocate ", rows, " x ", columns, " x ", sizeof(T),
                               " bytes of working memory"));
    }
  }

  T* data() const { return data_.get(); }
  int64_t size() const { return size_; }
  T& operator[](int64_t i) const { return data_.get()[i]; }

 private:
  struct Release {
    Allocator* allocator;
    void operator()(T* data) const { allocator->Free(data); }
  };

  std::unique_ptr<T, Release> data_;
  int64_t size_ = 0;
};

class Runtime : public Allocator {
 public:
  using Task = std::function<void(int64_t task, int worker)>;
  using Range = std::function<void(int64_t begin, int64_t end)>;

  ~Runtime() override { DismissHelpers(); }

  virtual int threads() const = 0;

  // How many threads are worth waking for a job that would take one of them about `cycles`.
  int Workers(double cycles) const;

  // Runs tasks 0..tasks-1 on up to `workers` threads, the caller among them; each takes the next
  // task when it is free. If tasks throw, the first of them decides the error.
  void ParallelFor(int64_t tasks, int workers, const Task& task);

  // Cuts 0..count-1 into ranges, for a job whose result does not depend on the cuts.
  void ParallelRanges(int64_t count, double cycles_each, const Range& range);

 protected:
  virtual void Schedule(std::function<void()> job) = 0;

 private:
  class Crew;

  void DismissHelpers();

  std::shared_ptr<Crew> crew_;  // From the first job that has helpers.
};

// Asks for huge pages under a large fresh buffer, whose page faults can cost more than its op.
// Returns `memory`, which may be null.
void* AdviseHugePages(void* memory, size_t bytes);

}  // namespace graft

#include "tests/native/emulated/device.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include "tf_ops/core/base/float16.h"

namespace emulated {
namespace {

constexpr size_t kCapacity = size_t{8} << 30, kGap = 256;

// Addresses are handed out in order, and only used again when the device is empty and idle.
struct Device {
  char* const memory = static_cast<char*>(
      mmap(nullptr, kCapacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  size_t used = 0;
  std::map<void*, size_t> sizes;
  std::vector<std::function<void()>> queue;
} device;

struct Pinned {
  std::mutex mutex;
  std::set<const void*> blocks;
};
// Never destroyed, since TensorFlow's threads may free a block while the process ends.
Pinned& pinned = *new Pinned;

const bool kPlansOnly = std::getenv("PLAN_ONLY"), kTensorFloat32 = std::getenv("TF32");

// TensorFloat-32 keeps 10 of the 23 bits of a mantissa.
double Rounded(float value) {
  if (!kTensorFloat32 || value != value) return value;
  uint32_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  bits = (bits + 0x1000) & ~0x1fffu;
  std::memcpy(&value, &bits, sizeof bits);
  return value;
}

// For plain loops that would take most of a check's time under the sanitizers.
#define UNCHECKED [[gnu::no_sanitize("address", "thread", "undefined"), gnu::optimize("O3")]]

// NaN in each type of float, but not the NaN that a guard writes.
UNCHECKED void FillWithNan(char* memory, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i) memory[i] = i % 2 ? '\x7f' : '\xff';
}

UNCHECKED void MultiplyColumn(int64_t m, int64_t k, const double* matrix, const double* column,
                              double* __restrict sums) {
  for (int64_t i = 0; i < m; ++i) sums[i] = 0;
  for (int64_t p = 0; p < k; ++p) {
    for (int64_t i = 0; i < m; ++i) sums[i] += matrix[i + p * m] * column[p];
  }
}

double Element(const Operand& matrix, int64_t index) {
  const auto as = [&](auto type) { return static_cast<const decltype(type)*>(matrix.data)[index]; };
  if (matrix.dtype == graft::DType::kFloat16) return float(as(graft::Float16{}));
  if (matrix.dtype == graft::DType::kBfloat16) return float(as(graft::Bfloat16{}));
  return matrix.dtype == graft::DType::kFloat32 ? Rounded(as(float{})) : as(double{});
}

double Element(const Operand& matrix, int64_t member, int64_t row, int64_t column) {
  if (matrix.transposed) std::swap(row, column);
  return Element(matrix, member * matrix.stride + row + column * matrix.leading);
}

void Expect(bool condition, const char* message) {
  if (!condition) throw std::logic_error(message);
}

void RunQueue() {
  mprotect(device.memory, device.used, PROT_READ | PROT_WRITE);
  for (const auto& work : std::exchange(device.queue, {})) work();
  mprotect(device.memory, device.used, PROT_NONE);
  if (device.sizes.empty()) device.used = 0;
}

}  // namespace

Counts counts;

void* Stream() { return &device; }

void Enqueue(void* stream, std::function<void()> work) {
  Expect(stream == Stream(), "Work was queued on another stream");
  device.queue.push_back(std::move(work));
}

void Launch(void* stream, std::function<void()> work) {
  ++counts.launches;
  if (!kPlansOnly) Enqueue(stream, std::move(work));
}

void Synchronize(void* stream) {
  Expect(stream == Stream(), "The host waits for another stream");
  ++counts.waits;
  RunQueue();
}

void OnRealThreads(const std::function<void(unsigned thread)>& work) {
  std::vector<std::thread> others;
  for (unsigned thread = 1; thread < kRealThreads; ++thread) others.emplace_back(work, thread);
  work(0);
  for (std::thread& other : others) other.join();
}

void* Allocate(size_t bytes, size_t alignment) {
  // With nothing allocated, all that can be queued is the end of an earlier call.
  if (device.sizes.empty()) RunQueue();
  const size_t start = device.used, offset = kGap + alignment;
  if (bytes > kCapacity || start + offset + bytes + 2 * kGap > kCapacity) return nullptr;
  const size_t span = ((offset + bytes) / kGap + 2) * kGap;
  char* const memory = device.memory + start + offset;
  device.used += span;
  device.sizes[memory] = bytes;
  Enqueue(Stream(), [=] {
    ASAN_POISON_MEMORY_REGION(memory - offset, span);
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    if (!kPlansOnly) FillWithNan(memory, bytes);
  });
  return memory;
}

void Free(void* memory) {
  const size_t bytes = device.sizes.at(memory);
  device.sizes.erase(memory);
  Enqueue(Stream(), [=] { ASAN_POISON_MEMORY_REGION(memory, bytes); });
}

bool IsOnDevice(const void* memory) {
  return memory >= device.memory && memory < device.memory + kCapacity;
}

void* AllocatePinned(size_t bytes) {
  void* const memory = std::aligned_alloc(64, (bytes + 63) / 64 * 64);
  const std::lock_guard lock(pinned.mutex);
  pinned.blocks.insert(memory);
  return memory;
}

void FreePinned(void* memory) {
  const std::lock_guard lock(pinned.mutex);
  pinned.blocks.erase(memory);
  std::free(memory);
}

bool IsPinned(const void* memory) {
  const std::lock_guard lock(pinned.mutex);
  return pinned.blocks.count(memory);
}

void Gemm(void* stream, int m, int n, int k, int batch, double alpha, Operand a, Operand b,
          double beta, Operand c) {
  using graft::DType;
  Expect(std::min({m, n, k, batch}) > 0 && a.leading >= (a.transposed ? k : m) &&
             b.leading >= (b.transposed ? n : k) && c.leading >= m,
         "BLAS would refuse these sizes");
  Expect(a.dtype == b.dtype && c.dtype == (a.dtype == DType::kFloat64 ? a.dtype : DType::kFloat32),
         "BLAS would refuse these types");
  Expect(IsOnDevice(a.data) && IsOnDevice(b.data) && IsOnDevice(c.data),
         "BLAS was given the host's memory");
  counts.multiplications += int64_t{m} * n * k * batch;
  Launch(stream, [=] {
    std::vector<double> left(int64_t{m} * k), right(k), sums(m);
    for (int64_t member = 0; member < batch; ++member) {
      for (int64_t p = 0; p < k; ++p) {
        for (int64_t i = 0; i < m; ++i) left[i + p * m] = Element(a, member, i, p);
      }
      for (int64_t j = 0; j < n; ++j) {
        for (int64_t p = 0; p < k; ++p) right[p] = Element(b, member, p, j);
        MultiplyColumn(m, k, left.data(), right.data(), sums.data());
        const auto store = [&](auto* matrices) {
          auto* const column = matrices + member * c.stride + j * c.leading;
          for (int i = 0; i < m; ++i) column[i] = alpha * sums[i] + (beta ? beta * column[i] : 0);
        };
        void* const target = const_cast<void*>(c.data);
        c.dtype == DType::kFloat64 ? store(static_cast<double*>(target))
                                   : store(static_cast<float*>(target));
      }
    }
  });
}

}  // namespace emulated

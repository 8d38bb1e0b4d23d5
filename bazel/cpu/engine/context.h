// What the engine asks of its caller: threads and memory. The engine knows nothing of TensorFlow.
#pragma once
#include <stddef.h>
#include <stdint.h>

namespace opkiln::cpu {

// A borrowed callable that takes a task's number and that of the thread which runs it.
class Task {
 public:
  template <class F>
  Task(const F& f)
      : object_(&f), call_([](const void* f, size_t task, int thread) { (*static_cast<const F*>(f))(task, thread); }) {}
  void operator()(size_t task, int thread) const { call_(object_, task, thread); }

 private:
  const void* object_;
  void (*call_)(const void*, size_t, int);
};

class Context {
 public:
  // 64-byte aligned, or null.
  virtual void* Allocate(size_t bytes) = 0;
  virtual void Free(void* memory) = 0;

  // How many threads pay for so many multiplications, or as much other work.
  int ThreadsFor(double work) const {
    return work < kWorkPerThread * 2 ? 1 : work < kWorkPerThread * threads_ ? work / kWorkPerThread : threads_;
  }

  // Runs every task, on threads numbered below `threads`.
  void Run(size_t tasks, int threads, Task task) {
    if (threads > 1 && tasks > 1) return Spread(tasks, threads, task);
    for (size_t i = 0; i < tasks; ++i) task(i, 0);
  }

 protected:
  explicit Context(int threads) : threads_(threads) {}
  ~Context() = default;

 private:
  static constexpr double kWorkPerThread = 6e5;
  virtual void Spread(size_t tasks, int threads, Task task) = 0;
  const int threads_;
};

// Reading and writing an element takes about as long as so many multiplications of a matrix product.
constexpr double kWorkPerElement = 16;

constexpr size_t DivideUp(size_t a, size_t b) { return (a + b - 1) / b; }
constexpr size_t RoundUp(size_t a, size_t b) { return DivideUp(a, b) * b; }
constexpr size_t Least(size_t a, size_t b) { return a < b ? a : b; }
constexpr size_t Most(size_t a, size_t b) { return a > b ? a : b; }

// The size of the fewest equal parts of `total` that are at most `limit` each.
constexpr size_t EvenPart(size_t total, size_t limit) { return DivideUp(total, DivideUp(total, Most(limit, 1))); }

// Memory for the length of one op, with a part for each thread.
template <class T>
class Scratch {
 public:
  // The count is a double so that a product of sizes cannot wrap round.
  Scratch(Context& context, double count, int parts = 1) : context_(context) {
    if ((count * sizeof(T) + 64) * parts >= static_cast<double>(PTRDIFF_MAX)) return;
    part_ = RoundUp(static_cast<size_t>(count) * sizeof(T), 64);
    data_ = part_ * parts <= kSmall ? small_ : static_cast<char*>(context.Allocate(part_ * parts));
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() {
    if (data_ && data_ != small_) context_.Free(data_);
  }
  explicit operator bool() const { return data_; }
  T* part(int thread = 0) const { return reinterpret_cast<T*>(data_ + part_ * thread); }

 private:
  Context& context_;
  size_t part_ = 0;
  char* data_ = nullptr;
  // AddressSanitizer would not see an overrun within this.
  static constexpr size_t kSmall = __has_feature(address_sanitizer) ? 0 : 256;
  alignas(64) char small_[Most(kSmall, 1)];
};

}  // namespace opkiln::cpu

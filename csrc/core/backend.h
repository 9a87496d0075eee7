// The seam between the ops, which know PyTorch, and the kernels, which do not.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "core/binning.h"
#include "core/calls.h"
#include "core/keys.h"
#include "core/loops.h"
#include "core/plans.h"

namespace torch_tileops {

// The families of strategies. A call that has none of a family ignores a request for it.
enum class Strategy : std::uint8_t {
  kTable,      // Reduce in fast memory first.
  kGlobal,     // Go straight to main memory, with no table and no sort.
  kGrouped,    // Sort the entries by bin.
  kPartition,  // Sort a scatter's entries by bucket, then reduce each bucket in tables.
  kVector,     // Add four floats with one atomic.
  kOwner,      // Each block picks its own bins' entries out of the whole index.
  kInteger,    // Sum floats in integer cells.
  kWindows,    // Gather one window of bins at a time.
  kSlabs,      // Reduce messages one slab of columns at a time.
};

// In the same order.
inline constexpr std::string_view kStrategyNames[] = {
    "table", "global", "grouped", "partition", "vector", "owner", "integer", "windows", "slabs"};

// What PyTorch lends a back end for the length of one call.
class Context {
 public:
  virtual ~Context() = default;

  // Uninitialised memory on the call's device, which outlives the work queued on `stream()`.
  template <class T>
  T* allocate(int64_t count) {
    return static_cast<T*>(allocate_elements(count, sizeof(T)));
  }

  Numbers allocate_numbers(int64_t count, int64_t highest) {
    if (Numbers::need_64_bits(highest)) return {allocate<int64_t>(count), true};
    return {allocate<std::int32_t>(count), false};
  }

  // Frees what was allocated later than `memory`, for the work that is queued from now on.
  virtual void release_after(const void* memory) = 0;

  virtual int threads() const = 0;
  // Runs work(0) to work(workers - 1) on the thread pool.
  virtual void parallel(int workers, const std::function<void(int)>& work) = 0;

  virtual int device() const = 0;
  virtual void* stream() const = 0;
  virtual bool is_capturing() const = 0;
  // Where the call's deferred errors go.
  virtual int mailbox() const = 0;

  // What a test or a benchmark wants a back end to use wherever it can.
  virtual std::optional<Strategy> forced_strategy() const = 0;

 private:
  virtual void* allocate_elements(int64_t count, std::size_t width) = 0;
};

// The bad indices that devices met after their calls had returned. A device has numbered mailboxes,
// and each keeps the first error that is sent to it until that is collected.
class DeferredErrors {
 public:
  static constexpr int kMailboxes = 1024;

  virtual ~DeferredErrors() = default;

  virtual std::vector<int> devices_in_use() = 0;
  // Does not wait.
  virtual std::optional<BadIndex> peek(int device, int mailbox) = 0;

  // These need their device to be the current one. Collecting waits for `stream` alone.
  virtual std::optional<BadIndex> collect(int device, int mailbox, void* stream) = 0;
  virtual void wait_for_stream(void* stream) = 0;
  virtual void wait_for_all_streams() = 0;
  virtual bool is_capturing(void* stream) = 0;
};

struct Outcome {
  const char* strategy = "";
  // What a back end found during the call. One that defers its errors leaves them false.
  bool met_bad_index = false;
  bool met_damaged_plan = false;
  bool wrote_weight_gradient = false;  // A back end may leave that to dots().
};

class Backend {
 public:
  virtual ~Backend() = default;

  // Entries with a bad index are always left out.
  virtual Outcome scatter(Scatter call, Context& context) = 0;
  virtual Outcome gather(const Gather& call, Context& context) = 0;
  // Looks for a bad index in a layout that has only walk axes. Returns the first, or defers it.
  virtual std::optional<BadIndex> check(const Layout& layout, Context& context) = 0;
  virtual void normalize(const Normalize& call, Context& context) = 0;
  virtual void dots(const Dots& call, Context& context) = 0;

  // Fills in `groups` for a layout that by_rows() has made.
  virtual Outcome group(const Layout& rows, const Groups& groups, bool report_bad_index,
                        Context& context) = 0;
  // These return what is wrong with the plan or the offsets, or defer it.
  virtual std::optional<BadIndex> check_plan(const PlanCheck& call, Context& context) = 0;
  virtual std::optional<BadIndex> expand(const OffsetExpansion& call, Context& context) = 0;

  // Returns what is wrong with the edges, or defers it.
  virtual std::optional<BadIndex> bin_values(const Binning& call, Context& context) = 0;
  // The range that a histogram takes for the values in the layout's one part.
  virtual void find_range(const Layout& layout, double* range, Context& context) = 0;
  virtual void factorize(const Factorize& call, Context& context) = 0;

  // Fills in `kept_before`.
  virtual void count_edges(const EdgeCopy& call, Context& context) = 0;
  virtual void copy_edges(const EdgeCopy& call, Context& context) = 0;

  virtual Outcome atomic(const Atomic& call, Context& context) = 0;
  virtual Outcome tile_atomic(const TileAtomic& call, Context& context) = 0;
  virtual Outcome tile_gather(const TileGather& call, Context& context) = 0;

  // Null if calls are done by the time they return.
  virtual DeferredErrors* deferred_errors() { return nullptr; }
  // Throws, naming the cause, if the machine has no device for this back end.
  virtual void require_device() {}
};

Backend& cpu_backend();
Backend& gpu_backend();

struct Kernels {
  Backend* cpu;
  Backend* gpu = nullptr;
  bool is_for_amd = false;
};

// All that a binding sees of the kernels' library.
[[gnu::visibility("default")]] Kernels kernels();

}  // namespace torch_tileops

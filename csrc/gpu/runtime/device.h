// What is kept per GPU: its limits, its mailboxes for errors, and the counters of kernels with
// phases.
#pragma once

#include "core/backend.h"
#include "gpu/runtime/limits.h"

namespace torch_tileops::gpu {

// Lives in mapped host memory, so that the host can look without waiting.
struct ErrorRecord {
  BadIndex bad_index;
  uint32_t is_ready;
};

// Threads compete for `claim`, in device memory, so that only one crosses the bus to `record`.
// Both keep their address for good, as captured graphs hold on to them.
struct ErrorSink {
  uint32_t* claim = nullptr;
  ErrorRecord* record = nullptr;
};

// The counters of phases.cuh. They are zero between kernels, and padded to separate cache lines.
struct Tickets {
  int drawn, gap[31];
  int done, end[31];
};

struct Device {
  static constexpr int kStreamsWithTickets = 256;

  DeviceLimits limits;
  uint32_t* claims;
  ErrorRecord* records;
  Tickets* tickets;

  DeviceLimits limits_in(void* stream) const;
  // A stream's kernels never overlap, so they share one set of counters, which none has to clear.
  // Null if all sets are taken.
  Tickets* tickets_of(void* stream) const;
  ErrorSink sink(int mailbox) const { return {claims + mailbox, records + mailbox}; }

  // Sets up the current device on first use, which may happen under graph capture.
  static const Device& get(int index);
};

DeferredErrors& device_errors();

}  // namespace torch_tileops::gpu

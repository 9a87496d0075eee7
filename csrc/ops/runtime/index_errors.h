// How a bad index reaches the user: at once, or from a GPU later.
#pragma once

#include <c10/core/Device.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "ops/runtime/backends.h"

namespace torch_tileops::ops {

enum class Origin : std::uint8_t { kThisCall, kEarlierCall };

std::string message_for(const BadIndex& bad_index, Origin origin);

// Throws an IndexError if there is a bad index.
void raise_if(const std::optional<BadIndex>& bad_index, Origin origin);

// A device whose errors arrive after their calls have returned.
struct DeferringDevice {
  DeferredErrors& errors;
  c10::Device device;

  int index() const { return std::max<int>(device.index(), 0); }
  void wait_for_own_stream() const;
  void wait_for_all_streams() const;
  // Raises the mailbox's error, if one has arrived, unless this thread captures a graph.
  void raise_from(int mailbox, Origin origin = Origin::kEarlierCall) const;
  // The same for this thread's mailbox, and for those of no thread.
  void raise_arrived() const;
};

std::vector<DeferringDevice> devices_in_use();

// For a blocking read by the host. It looks at all devices, since data moves between them.
void raise_arrived(DeviceKind kind);

// Whether a call may raise an earlier call's error: not in a backward pass, nor within an op.
bool may_raise_earlier_errors();

// Waits for `device`, or for each GPU in use, and raises an uncollected error.
void synchronize(std::optional<c10::Device> device);

// Call after a back end's first use: exit handlers run in reverse, so this one then precedes the
// shutdown of the GPU runtime.
void fail_at_exit_if_uncollected();

// While one lives, calls on this thread are steps of a larger op or of its forward-mode derivative.
// They must not raise the error that its first step deferred.
class WithinOp {
 public:
  WithinOp();
  ~WithinOp();
  WithinOp(const WithinOp&) = delete;
  WithinOp& operator=(const WithinOp&) = delete;
};

}  // namespace torch_tileops::ops

// A process that ends with an uncollected error says so, and fails.
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <future>
#include <iostream>
#include <thread>

#include "ops/runtime/index_errors.h"
#include "ops/runtime/mailboxes.h"

namespace torch_tileops::ops {
namespace {

// Our last kernels may still be queued, but so may someone's kernel that never ends.
constexpr std::chrono::seconds kLongestWait(5);

pid_t checked_process = 0;

std::string uncollected_errors() {
  std::string lines;
  for (const DeferringDevice& device : devices_in_use()) {
    for (int mailbox = 0; mailbox < mailboxes_in_use(); ++mailbox) {
      if (const auto bad_index = device.errors.peek(device.index(), mailbox)) {
        lines += c10::str("torch_tileops: uncollected IndexError on GPU ", device.index(), ": ",
                          message_for(*bad_index, Origin::kEarlierCall), '\n');
      }
    }
  }
  return lines;
}

// On a thread that may be left behind, since a wait for a GPU cannot be given a time limit.
std::future<void> wait_for_devices() {
  std::packaged_task<void()> wait([] {
    for (const DeferringDevice& device : devices_in_use()) device.wait_for_all_streams();
  });
  std::future<void> done = wait.get_future();
  std::thread(std::move(wait)).detach();
  return done;
}

void check_at_exit(int status, void* /*argument*/) {
  if (getpid() != checked_process) return;  // A forked child cannot reach its parent's GPUs.
  if (uncollected_errors().empty()) wait_for_devices().wait_for(kLongestWait);
  const std::string errors = uncollected_errors();
  std::cerr << errors;
  // Within an exit handler, glibc goes on with the other handlers, and ends with the new status.
  if (!errors.empty() && status == EXIT_SUCCESS) std::exit(EXIT_FAILURE);
}

}  // namespace

void fail_at_exit_if_uncollected() {
  [[maybe_unused]] static const int registered = [] {
    checked_process = getpid();
    return on_exit(check_at_exit, nullptr);
  }();
}

}  // namespace torch_tileops::ops

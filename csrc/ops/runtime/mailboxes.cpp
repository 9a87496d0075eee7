#include "ops/runtime/mailboxes.h"

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "core/backend.h"
#include "ops/pytorch/internals.h"

namespace torch_tileops::ops {
namespace {

class PostOffice {
 public:
  static PostOffice& get() {
    static auto* office = new PostOffice;  // still needed while the process exits
    return *office;
  }

  int in_use() const { return in_use_; }
  bool is_unowned(int mailbox) const { return owners_[mailbox] == kNobody; }

  int mailbox_of(uint64_t thread) const {
    for (int mailbox = 0; mailbox < in_use_; ++mailbox) {
      if (owners_[mailbox] == thread) return mailbox;
    }
    return kSharedMailbox;
  }

  int hand_to(uint64_t thread) {
    const std::lock_guard lock(mutex_);
    const bool is_full = in_use_ == DeferredErrors::kMailboxes;
    if (is_full && returned_.empty()) return kSharedMailbox;
    const bool reuses = is_full || returned_.size() > kLeftToRest;
    const int mailbox = reuses ? returned_.front() : in_use_++;
    if (reuses) returned_.pop_front();
    owners_[mailbox] = thread;
    return mailbox;
  }

  void take_back(int mailbox) {
    if (mailbox == kSharedMailbox) return;
    const std::lock_guard lock(mutex_);
    owners_[mailbox] = kNobody;
    returned_.push_back(mailbox);
    was_returned_.notify_all();
  }

  void let_owner_end(int mailbox) {
    constexpr std::chrono::milliseconds kLongestEnding(100);
    if (was_awaited_[mailbox].exchange(true)) return;
    std::unique_lock lock(mutex_);
    was_returned_.wait_for(lock, kLongestEnding, [&] { return is_unowned(mailbox); });
  }

  void reopen(int mailbox) { was_awaited_[mailbox] = false; }

 private:
  static constexpr uint64_t kNobody = 0;  // PyTorch numbers threads from 1.
  // A thread's kernels may outlive it, so the latest mailboxes to come back stay unowned.
  static constexpr std::size_t kLeftToRest = 64;

  std::mutex mutex_;
  std::array<std::atomic<uint64_t>, DeferredErrors::kMailboxes> owners_ = {};
  std::array<std::atomic<bool>, DeferredErrors::kMailboxes> was_awaited_ = {};
  std::condition_variable was_returned_;
  std::atomic<int> in_use_ = kSharedMailbox + 1;
  std::deque<int> returned_;
};

struct ThreadMailbox {
  int number = PostOffice::get().hand_to(internals::this_thread());

  ~ThreadMailbox() { PostOffice::get().take_back(number); }
};

}  // namespace

int own_mailbox() {
  // Autograd's threads never end, and run no code that would collect an error of their own.
  if (const auto thread = internals::forward_thread()) return PostOffice::get().mailbox_of(*thread);
  thread_local const ThreadMailbox mailbox;
  return mailbox.number;
}

int mailboxes_in_use() { return PostOffice::get().in_use(); }

bool is_unowned(int mailbox) { return PostOffice::get().is_unowned(mailbox); }

void let_owner_end(int mailbox) { PostOffice::get().let_owner_end(mailbox); }

void reopen(int mailbox) { PostOffice::get().reopen(mailbox); }

}  // namespace torch_tileops::ops

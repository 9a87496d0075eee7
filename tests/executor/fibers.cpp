#include "fibers.h"

#include <algorithm>
#include <boost/context/detail/fcontext.hpp>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/common_interface_defs.h>
#define TELL_SANITIZER(event, ...) __sanitizer_##event##_switch_fiber(__VA_ARGS__)
#else
#define TELL_SANITIZER(...)
#endif

namespace executor {

Machine machine;
Position position;

namespace {

// The bare context switch: Boost's fiber class tells AddressSanitizer about its stacks only on top
// of ucontext, which is 60 times slower.
using boost::context::detail::fcontext_t;
using boost::context::detail::jump_fcontext;
using boost::context::detail::transfer_t;

constexpr unsigned kMaxThreads = 1024;
constexpr std::size_t kStackBytes = 96 * 1024 + 256;  // odd, so that the stacks share no cache set

enum class State : std::uint8_t { kReady, kInWave, kAtBarrier, kDone };

struct Fiber {
  std::unique_ptr<char[]> stack{new char[kStackBytes]};
  fcontext_t context = nullptr;
  State state = State::kDone;
  std::uint32_t word = 0;
};

struct Scheduler {
  std::vector<Fiber> fibers{kMaxThreads};
  fcontext_t context = nullptr;
  const void* stack = nullptr;
  std::size_t stack_bytes = 0;
  const std::function<void()>* kernel = nullptr;
  Exchange meeting = {};
  const char* first_breach = nullptr;
} scheduler;

void wait(State state) {
  scheduler.fibers[position.thread.x].state = state;
  [[maybe_unused]] void* saved = nullptr;
  TELL_SANITIZER(start, &saved, scheduler.stack, scheduler.stack_bytes);
  scheduler.context = jump_fcontext(scheduler.context, nullptr).fctx;
  TELL_SANITIZER(finish, saved, &scheduler.stack, &scheduler.stack_bytes);
}

// A fiber never ends: it serves the same thread number in one block after another.
void serve(transfer_t from) {
  TELL_SANITIZER(finish, nullptr, &scheduler.stack, &scheduler.stack_bytes);
  scheduler.context = from.fctx;
  while (true) {
    (*scheduler.kernel)();
    wait(State::kDone);
  }
}

void resume(unsigned thread) {
  Fiber& fiber = scheduler.fibers[thread];
  if (fiber.context == nullptr) {
    fiber.context =
        boost::context::detail::make_fcontext(fiber.stack.get() + kStackBytes, kStackBytes, serve);
  }
  position.thread = {thread, 0, 0};
  [[maybe_unused]] void* saved = nullptr;
  TELL_SANITIZER(start, &saved, fiber.stack.get(), kStackBytes);
  fiber.context = jump_fcontext(fiber.context, nullptr).fctx;
  TELL_SANITIZER(finish, saved, nullptr, nullptr);
}

// Runs a wave as far as it can go alone, which is as far ahead of the others as a GPU could let it.
void run_wave(unsigned first, unsigned lanes) {
  do {
    for (unsigned lane = 0; lane < lanes; ++lane) {
      if (scheduler.fibers[first + lane].state == State::kReady) resume(first + lane);
    }
    scheduler.meeting.active = 0;
    for (unsigned lane = 0; lane < lanes; ++lane) {
      Fiber& fiber = scheduler.fibers[first + lane];
      if (fiber.state != State::kInWave) continue;
      scheduler.meeting.active |= std::uint64_t{1} << lane;
      scheduler.meeting.words[lane] = fiber.word;
      fiber.state = State::kReady;
    }
  } while (scheduler.meeting.active != 0);
}

// Every other block runs its waves backwards, so that a missing barrier shows in either direction.
void run_block(unsigned threads, bool backwards) {
  const auto wave_size = static_cast<unsigned>(machine.wave_size);
  const unsigned waves = (threads + wave_size - 1) / wave_size;
  const auto begin = scheduler.fibers.begin();
  const auto end = begin + threads;
  const auto is_at_barrier = [](const Fiber& fiber) { return fiber.state == State::kAtBarrier; };
  std::for_each(begin, end, [](Fiber& fiber) { fiber.state = State::kReady; });
  while (true) {
    for (unsigned turn = 0; turn < waves; ++turn) {
      const unsigned first = (backwards ? waves - 1 - turn : turn) * wave_size;
      run_wave(first, std::min(wave_size, threads - first));
    }
    if (std::none_of(begin, end, is_at_barrier)) return;
    require(std::all_of(begin, end, is_at_barrier), "only part of a block reached a barrier");
    std::for_each(begin, end, [&](Fiber& fiber) {
      if (is_at_barrier(fiber)) fiber.state = State::kReady;
    });
  }
}

}  // namespace

void run_grid(unsigned blocks, unsigned threads, int shared_bytes,
              const std::function<void()>& kernel) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (blocks == 0 || threads == 0 || threads > kMaxThreads || shared_bytes > machine.shared_bytes) {
    throw std::runtime_error("executor: the launch is beyond the machine's limits");
  }
  scheduler.kernel = &kernel;
  for (unsigned block = 0; block < blocks; ++block) {
    // Exactly as much as was asked for, and full of rubbish, as on a GPU.
    std::vector<unsigned char> shared_memory(shared_bytes, 0xa5);
    position = {{},          {block, 0, 0}, {threads, 1, 1}, {blocks, 1, 1}, shared_memory.data(),
                shared_bytes};
    run_block(threads, block % 2 == 1);
  }
  if (const char* breach = std::exchange(scheduler.first_breach, nullptr)) {
    throw std::runtime_error(std::string("executor: ") + breach);
  }
}

void require(bool rule, const char* breach) {
  if (!rule && scheduler.first_breach == nullptr) scheduler.first_breach = breach;
}

void sync_block() { wait(State::kAtBarrier); }

const Exchange& exchange(std::uint32_t word) {
  scheduler.fibers[position.thread.x].word = word;
  wait(State::kInWave);
  return scheduler.meeting;
}

const Exchange& exchange_in_whole_wave(std::uint32_t word) {
  const Exchange& wave = exchange(word);
  require(__builtin_popcountll(wave.active) == machine.wave_size,
          "only part of a wave reached a shuffle or ballot");
  return wave;
}

}  // namespace executor

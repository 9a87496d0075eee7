#include "cpu/atomics/turn.h"

#include <pthread.h>

namespace torch_tileops::cpu {
namespace {

std::shared_mutex& turns() {
  static std::shared_mutex* mutex = [] {
    // A forked child lacks the threads that held the parent's.
    pthread_atfork(nullptr, nullptr, [] { mutex = new std::shared_mutex; });
    return new std::shared_mutex;
  }();
  return *mutex;
}

}  // namespace

Turn::Turn(bool wants_to_be_alone) {
  if (wants_to_be_alone) alone_ = {turns(), std::try_to_lock};
  if (!is_alone()) among_others_ = std::shared_lock(turns());
}

}  // namespace torch_tileops::cpu

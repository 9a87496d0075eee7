// Runs a GPU kernel on the CPU: one block at a time, one fiber per thread.
//
// It shows logic: wave width, barriers, bounds. It cannot show memory ordering, contention or what
// a GPU's compiler makes of the code.
#pragma once

#include <cstdint>
#include <functional>

namespace executor {

struct Machine {
  int processors;
  int wave_size;
  int shared_bytes;
  // An H100's.
  int cache_bytes = 50 << 20, memory_kilohertz = 2'619'000, memory_bits = 5120;
};

struct Dim3 {
  unsigned x, y, z;
};

// Of the fiber that is running.
struct Position {
  Dim3 thread, block, threads, blocks;
  unsigned char* shared_memory;
  int shared_bytes;
};

// What the lanes of a wave brought to a meeting.
struct Exchange {
  std::uint64_t active;
  std::uint32_t words[64];
};

extern Machine machine;
extern Position position;

// Throws if the launch exceeds the machine's limits, or if a kernel broke a rule.
void run_grid(unsigned blocks, unsigned threads, int shared_bytes,
              const std::function<void()>& kernel);

void require(bool rule, const char* breach);
void sync_block();
// Meets the lanes of this wave that also come here before they end or reach a barrier.
const Exchange& exchange(std::uint32_t word);
const Exchange& exchange_in_whole_wave(std::uint32_t word);

}  // namespace executor

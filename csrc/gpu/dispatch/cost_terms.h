// The numbers of the cost model. `python -m benchmarks.fit` rewrites them, from times that were
// measured on the named benchmarks and on the sweep's mix of shapes and skews.
#pragma once

namespace torch_tileops::gpu {

struct CostTerms {
  // Nanoseconds, whatever the GPU's size.
  double kernel_start = 1030;
  double counting_start = 8610;
  double table_start = 4230;  // of one block
  double table_entry = 163;   // of one thread, like the next six
  double packed_entry = 50.5;
  double wide_entry = 56.1;       // more, for cells of 64 bits
  double exchanged_entry = 34.6;  // more, if cells are shared and have no atomic
  double annexed_entry = 91.9;    // more, if bins may be crowded
  double colliding_entry = 21.2;  // more, if floats have fewer slots than a wave has lanes
  double table_cell = 364;
  double integer_start = 4020;  // of one block
  double integer_entry = 238;   // of one thread, like the next three
  double packed_integer = 137;
  double integer_features = 500;
  double integer_cell = 295;
  double sums_start = 4570;
  double chunks_start = 5020;
  double chunk_start = 16000;
  double phases_start = 6140;
  double crowded_start = 1180;  // more, if a block's batch must meet in few cells
  double vector_start = 6450;
  double queued_step = 1.35;  // in a bin of average load, if nothing is combined
  double partition_start = 36200;
  double sort_start = 6780;
  double sort_pass_start = 1380;
  double grouped_start = 4490;
  double ladder_level = 7850;
  double owner_start = 5220;

  // Nanoseconds on one processor.
  double finished_cell = 0.982;
  double counted_entry = 0.436;
  double global_entry = 0.593;   // at least
  double combined_entry = 1.16;  // likewise
  double partition_entry = 1.39;
  double unpacked_entry = 2.6;
  double integer_partition_entry = 1.4;
  double rounded_limb = 0.278;
  double sorted_entry = 1.01;   // in each pass
  double grouped_entry = 0.11;  // of one thread's columns
  double group_thread = 1.94;
  double owner_thread = 0.986;
  double scanned_step = 0.228;
  double owned_entry = 2.21;
  double owned_load = 0.0862;
  double owned_cell = 0.254;
  double crowded_load = 0.0104;  // for the chance that one block has most entries

  // Bytes that could be streamed in the same time.
  double plain_byte = 0.536;
  double shortest_read = 16.7;
  double atomic_row = 40.3;  // at least
  double atomic_byte = 2.31;
  double missed_sector = 24.6;  // at least
  double missed_row = 24;
  double missed_byte = 3.19;
  double scattered_row = 9.07;
  double missed_scattered_row = 16.9;
  double owned_row = 22.6;  // at least

  // Factors. A trip is that of a float sum's atomic.
  double integer_trips = 0.665;
  double extreme_trips = 0.814;
  double limb_trips = 1.3;
  double vector_trips = 0.928;
  double crowded_trips = 1.02;   // more, of those, into few bins
  double vector_bytes = 0.968;   // on the size of its rows
  double grouped_bytes = 1.56;   // on the time to stream rows out of turn
  double unhidden_share = 0.49;  // of the shorter of a table's instructions and its reading
  double reread_share = 0.117;   // of its reading, for each further window
  double cached_ends = 0.593;    // of clearing and finishing, if the cells stay in the L2 cache
};

inline constexpr CostTerms kFittedTerms;

}  // namespace torch_tileops::gpu

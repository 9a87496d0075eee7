// The numbers of the cost model. `python -m benchmarks.fit` rewrites them, from times that were
// measured on the named benchmarks and on the sweep's mix of shapes and skews.
#pragma once

namespace torch_tileops::gpu {

struct CostTerms {
  // Nanoseconds, whatever the GPU's size.
  double kernel_start = 1090;
  double counting_start = 8450;
  double table_start = 4240;  // of one block
  double table_entry = 237;   // of one thread, like the next three
  double packed_entry = 158;
  double colliding_entry = 77.2;  // more, if floats have fewer slots than a wave has lanes
  double table_cell = 442;
  double integer_start = 5000;  // of one block
  double integer_entry = 280;   // of one thread, like the next three
  double packed_integer = 230;
  double integer_features = 500;
  double integer_cell = 900;
  double sums_start = 4000;
  double chunk_start = 15000;
  double phases_start = 6100;
  double crowded_start = 1380;  // more, if a block's batch must meet in few cells
  double vector_start = 7390;
  double queued_step = 1.29;  // in a bin of average load, if nothing is combined
  double partition_start = 37600;
  double sort_start = 7990;
  double sort_pass_start = 1310;
  double grouped_start = 4990;
  double ladder_level = 7820;
  double owner_start = 5150;

  // Nanoseconds on one processor.
  double finished_cell = 1.47;
  double counted_entry = 0.783;
  double global_entry = 0.62;    // at least
  double combined_entry = 1.14;  // likewise
  double partition_entry = 1.31;
  double unpacked_entry = 2.6;
  double integer_partition_entry = 1.0;
  double rounded_limb = 0.4;
  double sorted_entry = 0.997;    // in each pass
  double grouped_entry = 0.0978;  // of one thread's columns
  double group_thread = 1.98;
  double owner_thread = 0.977;
  double scanned_step = 0.233;
  double owned_entry = 2.34;
  double owned_load = 0.0913;
  double owned_cell = 0.278;
  double crowded_load = 0.0103;  // for the chance that one block has most entries

  // Bytes that could be streamed in the same time.
  double plain_byte = 0.577;
  double shortest_read = 12.7;
  double atomic_row = 36.9;  // at least
  double atomic_byte = 2.34;
  double missed_sector = 24.6;  // at least
  double missed_row = 24;
  double missed_byte = 2.59;
  double scattered_row = 10.9;
  double missed_scattered_row = 16.5;
  double owned_row = 22.6;  // at least

  // Factors. A trip is that of a float sum's atomic.
  double integer_trips = 0.737;
  double extreme_trips = 0.836;
  double limb_trips = 1.3;
  double vector_trips = 0.904;
  double crowded_trips = 0.806;  // more, of those, into few bins
  double vector_bytes = 0.984;   // on the size of its rows
  double grouped_bytes = 1.57;   // on the time to stream rows out of turn
  double cached_ends = 0.653;    // of clearing and finishing, if the cells stay in the L2 cache
};

inline constexpr CostTerms kFittedTerms;

}  // namespace torch_tileops::gpu

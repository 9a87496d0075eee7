// The weights and gates of a few messages, for a pack of their columns.
#pragma once

#include "gpu/primitives/packs.cuh"

namespace torch_tileops::gpu {

template <class Value, int kPack, int kCount>
using Packs = Tile<Tile<Value, kPack>, kCount>;

// The pack at each offset_of(i), or 1 if there is no weight.
template <class Value, int kPack, int kCount, class OffsetOf>
TILEOPS_DEVICE Packs<Value, kPack, kCount> load_weights(const Buffer& weight, OffsetOf offset_of) {
  using Result = Packs<Value, kPack, kCount>;
  if (weight.data == nullptr) return Result::full(Tile<Value, kPack>::full(1));
  const auto load_as = [&](auto type) {
    using Stored = Aligned<decltype(type), kPack>;
    return Result::generate([&](int i) {
      const Stored pack =
          *reinterpret_cast<const Stored*>(weight.as<const decltype(type)>() + offset_of(i));
      return tileops::map([](auto each) { return convert<Value>(each); }, pack.tile);
    });
  };
  if constexpr (kPack == 1) {
    return with_float_type(weight.type, load_as);
  } else {
    return with_float32_or_narrower(weight.type, load_as);
  }
}

// One side of a gate, which is of the type that the call computes with.
template <class Value, int kPack>
TILEOPS_DEVICE Tile<Value, kPack> load_gate(const Buffer& side, int64_t offset) {
  return reinterpret_cast<const Aligned<Value, kPack>*>(side.as<const Value>() + offset)->tile;
}

template <class Value, int kPack>
TILEOPS_DEVICE Value sum_of(const Tile<Value, kPack>& pack) {
  Value sum = pack[0];
  TILEOPS_UNROLL
  for (int i = 1; i < kPack; ++i) sum += pack[i];
  return sum;
}

// Lane n gets the team's sum of values[n % kCount]. Each round leaves a lane half as many values.
template <class Value, int kCount>
TILEOPS_DEVICE Value sum_each_in_team(const Tile<Value, kCount>& values, int team,
                                      int distance = 1) {
  using namespace tileops;
  if constexpr (kCount == 1) {
    return wave_reduce(
        values[0], [](Value a, Value b) { return a + b; }, team, distance);
  } else {
    // By masks, since a compiler turns a choice between elements into an index, in local memory.
    using Bits = BitsOf<Value>;
    const Bits is_odd = (lane_id() & distance) != 0 ? ~Bits{0} : 0;
    const auto halved = Tile<Value, kCount / 2>::generate([&](int i) {
      const auto even = bit_cast<Bits>(values[2 * i]), odd = bit_cast<Bits>(values[2 * i + 1]);
      const Bits swap = (even ^ odd) & is_odd;
      return bit_cast<Value>(even ^ swap) +
             wave_shuffle(bit_cast<Value>(odd ^ swap), lane_id() ^ distance);
    });
    return sum_each_in_team(halved, team, 2 * distance);
  }
}

template <class Value>
TILEOPS_DEVICE void store_float(const Buffer& buffer, int64_t offset, Value value) {
  with_float_type(buffer.type, [&](auto type) {
    buffer.as<decltype(type)>()[offset] = convert<decltype(type)>(value);
  });
}

}  // namespace torch_tileops::gpu

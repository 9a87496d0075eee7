// The weights and gates of a few messages, for a pack of their columns.
#pragma once

#include "gpu/primitives/packs.cuh"

namespace torch_tileops::gpu {

template <class Value, int kPack, int kCount>
using Packs = Tile<Tile<Value, kPack>, kCount>;

// Those at each offset_of(i), or 1 if there is no weight. Unless it `is_per_column`, a pack
// shares one.
template <class Value, int kPack, int kCount, class OffsetOf>
TILEOPS_DEVICE Packs<Value, kPack, kCount> load_weights(const Buffer& weight, bool is_per_column,
                                                        OffsetOf offset_of) {
  using Result = Packs<Value, kPack, kCount>;
  if (weight.data == nullptr) return Result::full(Tile<Value, kPack>::full(1));
  if (kPack > 1 && is_per_column) {
    const auto address = [&](int i) {
      return weight.as<const char>() + offset_of(i) * width_of(weight.type);
    };
    return load_packs<Value, kPack>(weight.type, address, Mask<kCount>::full(true));
  }
  const auto shared = with_float_type(weight.type, [&](auto type) {
    return Tile<Value, kCount>::generate(
        [&](int i) { return convert<Value>(weight.as<const decltype(type)>()[offset_of(i)]); });
  });
  return tileops::map([](Value each) { return Tile<Value, kPack>::full(each); }, shared);
}

// One side of a gate, which is of the type that the call computes with.
template <class Value, int kPack>
TILEOPS_DEVICE Tile<Value, kPack> load_gate(const Buffer& side, int64_t offset) {
  return reinterpret_cast<const Aligned<Value, kPack>*>(side.as<const Value>() + offset)->tile;
}

template <class Value, int kPack>
TILEOPS_DEVICE Mask<kPack> admitted(const Gate& gate, const Tile<Value, kPack>& at_values,
                                    const Tile<Value, kPack>& at_target,
                                    const Tile<Value, kPack>& factors) {
  return tileops::map([&](Value x, Value y, Value w) { return gate.attains(x, y, w); }, at_values,
                      at_target, factors);
}

// Unlike a factor of 0, a mask also stops infinities and NaNs.
template <class Value, int kPack>
TILEOPS_DEVICE Tile<Value, kPack> masked(const Mask<kPack>& mask, const Tile<Value, kPack>& pack) {
  return tileops::map([](bool is_kept, Value value) { return is_kept ? value : 0; }, mask, pack);
}

template <class Value, int kPack>
TILEOPS_DEVICE Value sum_of(const Tile<Value, kPack>& pack) {
  Value sum = pack[0];
  TILEOPS_UNROLL
  for (int i = 1; i < kPack; ++i) sum += pack[i];
  return sum;
}

template <class Value>
TILEOPS_DEVICE Value sum_in_team(Value value, int team) {
  return tileops::wave_reduce(
      value, [](Value a, Value b) { return a + b; }, team);
}

template <class Value>
TILEOPS_DEVICE void store_float(const Buffer& buffer, int64_t offset, Value value) {
  with_float_type(buffer.type, [&](auto type) {
    buffer.as<decltype(type)>()[offset] = convert<decltype(type)>(value);
  });
}

}  // namespace torch_tileops::gpu

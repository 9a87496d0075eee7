// The arguments that ops are declared with. Each is a struct with one member, named as in the
// schema, and means the same in every op that has it.
#pragma once

#include <string_view>

#include "ops/checks/index.h"
#include "ops/declarations/schema_types.h"

// What an argument or a result is to its call. Python's checks, and its rules for vmap and DTensor,
// go by these words.
namespace torch_tileops::ops::role {

inline constexpr const char* kOption = "option";  // Its type says all.
inline constexpr const char* kDtype = "dtype";
inline constexpr const char* kSize = "size";

inline constexpr const char* kIndex = "index";
inline constexpr const char* kIsTuple = "is_tuple";
inline constexpr const char* kPlan = "plan";
inline constexpr const char* kDimSize = "dim_size";
inline constexpr const char* kEntries = "entries";      // A value per entry.
inline constexpr const char* kBins = "bins";            // A value per bin.
inline constexpr const char* kPositions = "positions";  // Per bin, the position of an entry.
inline constexpr const char* kIntegers = "integers";    // Of an op that takes no values.
inline constexpr const char* kData = "data";            // It is put into bins, or describes them.

inline constexpr const char* kSources = "sources";  // What `src_index` picks from.
inline constexpr const char* kWeights = "weights";  // A value per edge.
inline constexpr const char* kGate = "gate";        // [sources, bins] and, optionally, weights.

inline constexpr const char* kCoordinates = "coordinates";  // An index with a part for every axis.
inline constexpr const char* kPerCoordinate = "per_coordinate";  // Broadcasts to the coordinates.
inline constexpr const char* kMask = "mask";                     // The same, as bool.
inline constexpr const char* kTiles = "tiles";                   // A tile per coordinate.
inline constexpr const char* kPerAxis = "per_axis";              // An int for every axis.

}  // namespace torch_tileops::ops::role

namespace torch_tileops::ops::arg {

// What every argument tells about itself. load() and store() move its value out of a Call and in.
#define TILEOPS_DESCRIBE(Type, name, argument_role, has_default) \
  using Passed = Type::Passed;                                   \
  static constexpr std::string_view kType = Type::kSpelling;     \
  static constexpr const char* kName = #name;                    \
  static constexpr const char* kRole = role::argument_role;      \
  static constexpr bool kHasDefault = (has_default) || kType.ends_with('?')

// A last parameter is the default. That of an optional type is None.
#define TILEOPS_ARGUMENT(Struct, Type, name, role, ...)                                 \
  struct Struct {                                                                       \
    TILEOPS_DESCRIBE(Type, name, role, sizeof(#__VA_ARGS__) > 1);                       \
    Type::Held name{__VA_ARGS__};                                                       \
    static const Type::Held& held(const Struct& call) { return call.name; }             \
    static decltype(auto) load(const Struct& call) { return Type::pass(call.name); }    \
    static void store(auto& call, const auto& value) { call.name = Type::hold(value); } \
  }

// An index is one IndexRef in a Call, but up to three arguments in a schema: its parts, `is_tuple`
// and its plan. Without `is_tuple`, any number of parts but one is a tuple.
#define TILEOPS_INDEX(Struct, name, role, is_always_tuple)                    \
  struct Struct {                                                             \
    TILEOPS_DESCRIBE(schema::ReadTensors, name, role, false);                 \
    IndexRef name;                                                            \
    static const IndexRef& held(const Struct& call) { return call.name; }     \
    static Passed load(const Struct& call) { return call.name.parts; }        \
    static void store(auto& call, Passed parts) {                             \
      call.name = {parts, (is_always_tuple) || parts.size() != 1, {}, #name}; \
    }                                                                         \
  }

#define TILEOPS_OF_INDEX(Struct, Type, name, role, member)                           \
  struct Struct {                                                                    \
    TILEOPS_DESCRIBE(Type, name, role, true);                                        \
    static Type::Held held(const auto& call) { return call.member; }                 \
    static Passed load(const auto& call) { return Type::pass(call.member); }         \
    static void store(auto& call, Passed value) { call.member = Type::hold(value); } \
  }

// The same argument, with no default.
template <class Argument>
struct Required : Argument {
  static constexpr bool kHasDefault = false;
};

TILEOPS_INDEX(Index, index, kIndex, false);
TILEOPS_OF_INDEX(IsTuple, schema::Bool, is_tuple, kIsTuple, index.is_tuple);
TILEOPS_OF_INDEX(Plan, schema::OptionalTensors, plan, kPlan, index.plan);
TILEOPS_ARGUMENT(Src, schema::ReadTensor, src, kEntries);
TILEOPS_ARGUMENT(Input, schema::ReadTensor, input, kBins);
TILEOPS_ARGUMENT(WrittenInput, schema::WrittenTensor, input, kBins);
TILEOPS_ARGUMENT(Arg, schema::ReadTensor, arg, kPositions);
TILEOPS_ARGUMENT(Dim, schema::Int, dim, kOption);
TILEOPS_ARGUMENT(DimSize, schema::Sizes, dim_size, kDimSize);
TILEOPS_ARGUMENT(Reduce, schema::Word<torch_tileops::Reduce>, reduce, kOption,
                 torch_tileops::Reduce::kSum);
TILEOPS_ARGUMENT(IncludeSelf, schema::Bool, include_self, kOption, true);
TILEOPS_ARGUMENT(FillValue, schema::OptionalNumber, fill_value, kOption);
TILEOPS_ARGUMENT(GatherFill, schema::Number, fill_value, kOption, 0);
TILEOPS_ARGUMENT(Dtype, schema::OptionalDtype, dtype, kDtype);
TILEOPS_ARGUMENT(Correction, schema::Real, correction, kOption, 1);
TILEOPS_ARGUMENT(OutOfRange, schema::Word<ops::OutOfRange>, out_of_range, kOption,
                 ops::OutOfRange::kRaise);
TILEOPS_ARGUMENT(Deterministic, schema::OptionalBool, deterministic, kOption);
TILEOPS_ARGUMENT(Exact, schema::Bool, exact, kOption, false);

inline constexpr OutOfRange kSkip = {ops::OutOfRange::kSkip};

// Messages. For a gate and its options, see core/messages.h.
TILEOPS_INDEX(SrcIndex, src_index, kIndex, false);
TILEOPS_OF_INDEX(SrcPlan, schema::OptionalTensors, src_plan, kPlan, src_index.plan);
TILEOPS_ARGUMENT(Sources, schema::ReadTensor, src, kSources);
TILEOPS_ARGUMENT(Target, schema::ReadTensor, target, kBins);
TILEOPS_ARGUMENT(Weight, schema::OptionalTensor, weight, kWeights);
TILEOPS_ARGUMENT(WeightRank, schema::Int, weight_rank, kOption);
TILEOPS_ARGUMENT(ResultType, schema::Dtype, dtype, kDtype);
TILEOPS_ARGUMENT(Gate, schema::OptionalTensors, gate, kGate);
TILEOPS_ARGUMENT(IsTransposed, schema::Bool, is_transposed, kOption, false);
TILEOPS_ARGUMENT(Rectifies, schema::Bool, rectifies, kOption, false);
TILEOPS_ARGUMENT(UnitAxes, schema::Int, unit_axes, kOption, 0);
TILEOPS_ARGUMENT(SkipsByDefault, schema::Word<ops::OutOfRange>, out_of_range, kOption,
                 ops::OutOfRange::kSkip);
TILEOPS_ARGUMENT(AnyIndex, schema::OptionalTensor, index, kIntegers);

// The two ends of gather_dot.
TILEOPS_ARGUMENT(A, schema::ReadTensor, a, kSources);
TILEOPS_ARGUMENT(B, schema::ReadTensor, b, kSources);
TILEOPS_INDEX(AIndex, a_index, kIndex, false);
TILEOPS_INDEX(BIndex, b_index, kIndex, false);
TILEOPS_OF_INDEX(APlan, schema::OptionalTensors, a_plan, kPlan, a_index.plan);
TILEOPS_OF_INDEX(BPlan, schema::OptionalTensors, b_plan, kPlan, b_index.plan);

// From data to bins. A histogram's values, edges and bins have an item per axis. The edges of
// equal bins are [[low, high]].
TILEOPS_ARGUMENT(Values, schema::ReadTensors, values, kData);
TILEOPS_ARGUMENT(PlainValues, schema::ReadTensor, values, kData);
TILEOPS_ARGUMENT(Edges, schema::ReadTensors, edges, kData);
TILEOPS_ARGUMENT(BinCounts, schema::Sizes, bins, kOption);
TILEOPS_ARGUMENT(Keys, schema::ReadTensor, keys, kData);
TILEOPS_ARGUMENT(Size, schema::Size, size, kOption);

// Plans, and other ops on one plain index.
TILEOPS_ARGUMENT(PlainIndex, schema::ReadTensor, index, kIntegers);
TILEOPS_ARGUMENT(Order, schema::ReadTensor, order, kIntegers);
TILEOPS_ARGUMENT(Offsets, schema::ReadTensor, offsets, kIntegers);
TILEOPS_ARGUMENT(Bins, schema::Size, dim_size, kOption);
TILEOPS_ARGUMENT(PlainBins, schema::Int, dim_size, kOption);
TILEOPS_ARGUMENT(Length, schema::Size, length, kOption);

// Self-loops.
TILEOPS_ARGUMENT(NewLoops, schema::Int, new_loops, kOption);
TILEOPS_ARGUMENT(DropsOld, schema::Bool, drops_old, kOption);

// Atomics.
TILEOPS_INDEX(Coordinates, index, kCoordinates, true);
TILEOPS_INDEX(TileIndex, tile_index, kCoordinates, true);
TILEOPS_ARGUMENT(WrittenTarget, schema::WrittenTensor, target, kBins);
TILEOPS_ARGUMENT(Source, schema::ReadTensor, source, kBins);
TILEOPS_ARGUMENT(Value, schema::ReadTensor, value, kPerCoordinate);
TILEOPS_ARGUMENT(Expected, schema::ReadTensor, expected, kPerCoordinate);
TILEOPS_ARGUMENT(Desired, schema::ReadTensor, desired, kPerCoordinate);
TILEOPS_ARGUMENT(Mask, schema::OptionalTensor, mask, kMask);
TILEOPS_ARGUMENT(Tiles, schema::ReadTensor, tiles, kTiles);
TILEOPS_ARGUMENT(TileShape, schema::Sizes, tile_shape, kPerAxis);
TILEOPS_ARGUMENT(Step, schema::OptionalSizes, step, kPerAxis);
TILEOPS_ARGUMENT(Ordering, schema::Word<MemoryOrder>, memory_order, kOption, MemoryOrder::kRelaxed);
TILEOPS_ARGUMENT(Scope, schema::Word<MemoryScope>, memory_scope, kOption, MemoryScope::kDevice);

// Ops that take no tensor.
TILEOPS_ARGUMENT(Number, schema::Number, value, kOption);
TILEOPS_ARGUMENT(Name, schema::Text, name, kOption);
TILEOPS_ARGUMENT(Device, schema::Device, device, kOption);
TILEOPS_ARGUMENT(AnyDevice, schema::OptionalDevice, device, kOption);

#undef TILEOPS_ARGUMENT
#undef TILEOPS_DESCRIBE
#undef TILEOPS_INDEX
#undef TILEOPS_OF_INDEX

}  // namespace torch_tileops::ops::arg

// Every op, declared once. From a declaration follow its schema, its C++ and Python argument
// checks, and its rules for vmap, DTensor, autocast and batched gradients. Its kernel and its
// derivative are in the folder of its family.
//
// The schemas are a public interface, which exported programs hold: an argument may be added at the
// end, with a default. None returns an alias, which torch.compile would get wrong. Names that begin
// with an underscore are not public.
#pragma once

#include <tuple>

#include "core/update.h"
#include "ops/declarations/op.h"

namespace torch_tileops::ops {

using TwoTensors = std::tuple<Tensor, Tensor>;
using ThreeTensors = std::tuple<Tensor, Tensor, Tensor>;

// scatter/

using ScatterCall =
    Call<Tensor, arg::Src, arg::Index, arg::Dim, arg::DimSize, arg::Reduce, arg::IsTuple,
         arg::FillValue, arg::Dtype, arg::OutOfRange, arg::Deterministic, arg::Plan, arg::Exact>;
inline const Op<ScatterCall> kScatter("scatter", {family::kBins, Types::kValues, {{role::kBins}}});

template <class Result, class Input>
using ReduceIntoCall =
    Call<Result, Input, arg::Dim, arg::Index, arg::Src, arg::Required<arg::Reduce>, arg::IsTuple,
         arg::IncludeSelf, arg::OutOfRange, arg::Deterministic, arg::Plan, arg::Exact>;
using ScatterReduceCall = ReduceIntoCall<Tensor, arg::Input>;
using ScatterReduceInPlaceCall = ReduceIntoCall<void, arg::WrittenInput>;
inline const Op<ScatterReduceCall> kScatterReduce(
    "scatter_reduce", {family::kBins, Types::kValues, {{role::kBins}}, Autocast::kWidest});
inline const Op<ScatterReduceInPlaceCall> kScatterReduceInPlace("scatter_reduce_",
                                                                {.family = family::kBins,
                                                                 .types = Types::kValues,
                                                                 .out_of_place = "scatter_reduce"});

// A 0-d `src`, as one value per entry.
using ForEntriesCall =
    Call<Tensor, arg::Input, arg::Dim, arg::Index, arg::Src, arg::IsTuple, arg::Plan, arg::Exact>;
inline const Op<ForEntriesCall> kForEntries("_for_entries",
                                            {.returns = {{role::kEntries}}, .is_composite = true});

using BincountCall = Call<Tensor, arg::Index, arg::DimSize, arg::OutOfRange>;
inline const Op<BincountCall> kBincount("bincount", {family::kBins, Types::kAny, {{role::kBins}}});

using CountPlanCall = Call<Tensor, arg::Index, arg::DimSize, arg::OutOfRange, arg::Plan>;
inline const Op<CountPlanCall> kCountPlan("_count_plan",
                                          {.returns = {{role::kBins}}, .is_composite = true});

using InferDimSizeCall = Call<SymInt, arg::PlainIndex>;
inline const Op<InferDimSizeCall> kInferDimSize("infer_dim_size",
                                                {.returns = {{role::kSize}}, .is_composite = true});

using SizeForCall = Call<Tensor, arg::PlainIndex>;
inline const Op<SizeForCall> kSizeFor("_size_for",
                                      {family::kNone, Types::kIndex, {{role::kIntegers}}});

// Python takes longer to pass lists and defaults than a small call takes to run, so the commonest
// calls have short schemas too.
using PlainScatterCall =
    Call<Tensor, arg::Src, arg::PlainIndex, arg::Dim, arg::PlainBins, arg::Required<arg::Reduce>>;
inline const Op<PlainScatterCall> kPlainScatter("_plain_scatter",
                                                {.returns = {{role::kBins}}, .is_composite = true});

using PlainInPlaceCall =
    Call<void, arg::WrittenInput, arg::Dim, arg::PlainIndex, arg::Src, arg::Required<arg::Reduce>>;
inline const Op<PlainInPlaceCall> kPlainInPlace("_plain_scatter_reduce_", {.is_composite = true});

// gather/

using GatherCall = Call<Tensor, arg::Input, arg::Dim, arg::Index, arg::IsTuple, arg::GatherFill,
                        arg::OutOfRange, arg::Deterministic, arg::Plan, arg::Exact>;
inline const Op<GatherCall> kGather("gather", {family::kBins, Types::kMovable, {{role::kEntries}}});

using PlainGatherCall = Call<Tensor, arg::Input, arg::Dim, arg::PlainIndex>;
inline const Op<PlainGatherCall> kPlainGather("_plain_gather", {.returns = {{role::kEntries}},
                                                                .is_composite = true});

// messages/

using MessagesCall =
    Call<Tensor, arg::Sources, arg::Index, arg::SrcIndex, arg::Required<arg::Weight>, arg::Dim,
         arg::DimSize, arg::Reduce, arg::FillValue, arg::Dtype, arg::OutOfRange, arg::Deterministic,
         arg::Plan, arg::SrcPlan, arg::Gate, arg::IsTransposed, arg::Exact, arg::Rectifies>;
inline const Op<MessagesCall> kScatterMessages("scatter_messages", {family::kMessages,
                                                                    Types::kValues,
                                                                    {{role::kBins}}});

template <class Result, class Input>
using MessagesIntoCall =
    Call<Result, Input, arg::Sources, arg::Index, arg::SrcIndex, arg::Required<arg::Weight>,
         arg::Dim, arg::Required<arg::Reduce>, arg::IncludeSelf, arg::OutOfRange,
         arg::Deterministic, arg::Plan, arg::SrcPlan, arg::Exact>;
using ReduceMessagesCall = MessagesIntoCall<Tensor, arg::Input>;
using ReduceMessagesInPlaceCall = MessagesIntoCall<void, arg::WrittenInput>;
inline const Op<ReduceMessagesCall> kReduceMessages("scatter_reduce_messages", {family::kMessages,
                                                                                Types::kValues,
                                                                                {{role::kBins}},
                                                                                Autocast::kWidest});
inline const Op<ReduceMessagesInPlaceCall> kReduceMessagesInPlace(
    "scatter_reduce_messages_", {.family = family::kMessages,
                                 .types = Types::kValues,
                                 .out_of_place = "scatter_reduce_messages"});

using DotsCall = Call<Tensor, arg::Sources, arg::Target, arg::Index, arg::SrcIndex, arg::Dim,
                      arg::WeightRank, arg::ResultType, arg::Gate, arg::IsTransposed, arg::UnitAxes,
                      arg::SkipsByDefault, arg::Plan, arg::SrcPlan, arg::Rectifies>;
inline const Op<DotsCall> kMessageDots("_message_dots",
                                       {family::kMessages, Types::kFloats, {{role::kWeights}}});

// A sum of messages and their dot products with `target`, in one pass.
using MessageGradientsCall = Call<TwoTensors, arg::Sources, arg::Target, arg::Index, arg::SrcIndex,
                                  arg::Required<arg::Weight>, arg::Dim, arg::Plan, arg::SrcPlan,
                                  arg::Gate, arg::IsTransposed, arg::Rectifies>;
inline const Op<MessageGradientsCall> kMessageGradients(
    "_message_gradients", {family::kNone, Types::kFloats, {{role::kBins}, {role::kWeights}}});

using GatherDotCall = Call<Tensor, arg::A, arg::AIndex, arg::B, arg::BIndex, arg::OutOfRange,
                           arg::Deterministic, arg::APlan, arg::BPlan>;
inline const Op<GatherDotCall> kGatherDot("gather_dot", {.types = Types::kFloats,
                                                         .returns = {{role::kWeights}},
                                                         .is_composite = true});

using OwnSlicesCall = Call<Tensor, arg::Sources, arg::Required<arg::AnyIndex>, arg::Dim>;
inline const Op<OwnSlicesCall> kOwnSlices("_own_slices",
                                          {.returns = {{role::kIntegers}}, .is_composite = true});

// statistics/

template <class Result, class... Options>
using StatisticCall =
    Call<Result, arg::Src, arg::Index, arg::Dim, arg::DimSize, arg::IsTuple, Options..., arg::Plan>;

using ExtremeCall = StatisticCall<TwoTensors, arg::FillValue, arg::OutOfRange>;
inline const Traits kExtreme = {
    family::kBins, Types::kValues, {{role::kBins, "values"}, {role::kPositions, "arg"}}};
inline const Op<ExtremeCall> kScatterMax("scatter_max", kExtreme);
inline const Op<ExtremeCall> kScatterMin("scatter_min", kExtreme);

using WinnersCall = Call<Tensor, arg::Input, arg::Arg, arg::Dim, arg::Index,
                         arg::Required<arg::IsTuple>, arg::Required<arg::Plan>>;
inline const Op<WinnersCall> kGatherWinners("_gather_winners",
                                            {family::kBins, Types::kFloats, {{role::kEntries}}});

using SoftmaxCall = StatisticCall<Tensor, arg::OutOfRange, arg::Deterministic>;
inline Traits like_softmax(const char* result) {
  return {family::kBins, Types::kFloats, {{result}}, Autocast::kFloat32OnGpu};
}
inline const Op<SoftmaxCall> kScatterSoftmax("scatter_softmax", like_softmax(role::kEntries));
inline const Op<SoftmaxCall> kScatterLogSoftmax("scatter_log_softmax",
                                                like_softmax(role::kEntries));
inline const Op<SoftmaxCall> kScatterLogSumExp("scatter_logsumexp", like_softmax(role::kBins));

using VarianceCall = StatisticCall<Tensor, arg::Correction, arg::OutOfRange, arg::Deterministic>;
inline const Traits kVariance = {.family = family::kBins,
                                 .types = Types::kFloats,
                                 .returns = {{role::kBins}},
                                 .is_composite = true};
inline const Op<VarianceCall> kScatterVar("scatter_var", kVariance);
inline const Op<VarianceCall> kScatterStd("scatter_std", kVariance);

// binning/

using HistogramCall = Call<Tensor, arg::Values, arg::Edges, arg::BinCounts, arg::Weight,
                           arg::Deterministic, arg::Exact>;
inline const Op<HistogramCall> kHistogram("histogram",
                                          {family::kBinning, Types::kAny, {{role::kBins}}});

using BinsOfCall = Call<Tensor, arg::Values, arg::Edges, arg::BinCounts>;
inline const Op<BinsOfCall> kBinsOf("_bins_of",
                                    {family::kBinning, Types::kAny, {{role::kIntegers}}});

using FiniteRangeCall = Call<Tensor, arg::PlainValues>;
inline const Op<FiniteRangeCall> kFiniteRange("_finite_range",
                                              {family::kBinning, Types::kAny, {{role::kData}}});

using FactorizeCall = Call<ThreeTensors, arg::Keys, arg::Size>;
inline const std::vector<Returned> kFactorized = {
    {role::kIntegers, "index"}, {role::kData, "unique"}, {role::kIntegers, "count"}};
inline const Op<FactorizeCall> kFactorize("factorize",
                                          {family::kBinning, Types::kAny, kFactorized});

using FactorizeAllCall = Call<ThreeTensors, arg::Keys>;
inline const Op<FactorizeAllCall> kFactorizeAll("_factorize_all",
                                                {.returns = kFactorized, .is_composite = true});

// plans/

using PlanCall = Call<TwoTensors, arg::PlainIndex, arg::Bins, arg::OutOfRange>;
inline const Op<PlanCall> kPlan("plan",
                                {family::kPlans,
                                 Types::kIndex,
                                 {{role::kIntegers, "order"}, {role::kIntegers, "offsets"}}});

using FromOffsetsCall = Call<ThreeTensors, arg::Offsets, arg::Length>;
inline const Op<FromOffsetsCall> kPlanFromOffsets("plan_from_offsets",
                                                  {family::kPlans, Types::kIndex,
                                                   std::vector<Returned>(3, {role::kIntegers})});

// For a tuple, or an index that is not 1-D. Its plan is [order, offsets, bins], and `bins` is an
// empty tensor of shape [0, *dim_size].
using ShapedPlanCall = Call<ThreeTensors, arg::Index, arg::DimSize, arg::IsTuple, arg::OutOfRange>;
inline const Op<ShapedPlanCall> kShapedPlan("shaped_plan", {family::kPlans,
                                                            Types::kAny,
                                                            {{role::kIntegers, "order"},
                                                             {role::kIntegers, "offsets"},
                                                             {role::kIntegers, "bins"}}});

using CheckShapedPlanCall = Call<void, arg::Index, arg::IsTuple, arg::Plan>;
inline const Op<CheckShapedPlanCall> kCheckShapedPlan("_check_shaped_plan", {family::kPlans});

using CheckPlanCall = Call<void, arg::PlainIndex, arg::Order, arg::Offsets>;
inline const Op<CheckPlanCall> kCheckPlan("_check_plan", {family::kPlans, Types::kIndex});

// loops/

using EditLoopsCall = Call<Tensor, arg::PlainIndex, arg::NewLoops, arg::DropsOld>;
inline const Op<EditLoopsCall> kEditLoops("_edit_loops",
                                          {family::kNone, Types::kIndex, {{role::kIntegers}}});

// atomics/

template <class... Operands>
using ElementsCall = Call<Tensor, arg::WrittenTarget, arg::Coordinates, Operands..., arg::Mask,
                          arg::Ordering, arg::Scope, arg::Deterministic>;
using AtomicCall = ElementsCall<arg::Value>;
using CasCall = ElementsCall<arg::Expected, arg::Desired>;
using TileAtomicCall = Call<void, arg::WrittenTarget, arg::TileIndex, arg::Tiles, arg::Step,
                            arg::Mask, arg::Deterministic>;

inline const Traits kOnNumbers = {
    family::kAtomics, Types::kIntegersAndFloats, {{role::kPerCoordinate}}};
inline const Traits kOnBits = {family::kAtomics, Types::kIntegers, {{role::kPerCoordinate}}};
inline const Traits kOnTilesOfNumbers = {family::kAtomics, Types::kIntegersAndFloats};
inline const Traits kOnTilesOfBits = {family::kAtomics, Types::kIntegers};

template <class Call>
struct UpdateOp : Op<Call> {
  UpdateOp(const char* name, Update update, const Traits& traits)
      : Op<Call>(name, traits), update(update) {}

  Update update;
};

inline const UpdateOp<AtomicCall> kAtomicOps[] = {
    {"atomic_add", Update::kAdd, kOnNumbers},  {"atomic_min", Update::kMin, kOnNumbers},
    {"atomic_max", Update::kMax, kOnNumbers},  {"atomic_and", Update::kAnd, kOnBits},
    {"atomic_or", Update::kOr, kOnBits},       {"atomic_xor", Update::kXor, kOnBits},
    {"atomic_xchg", Update::kXchg, kOnNumbers}};
inline const UpdateOp<TileAtomicCall> kTileAtomicOps[] = {
    {"tile_atomic_add", Update::kAdd, kOnTilesOfNumbers},
    {"tile_atomic_min", Update::kMin, kOnTilesOfNumbers},
    {"tile_atomic_max", Update::kMax, kOnTilesOfNumbers},
    {"tile_atomic_and", Update::kAnd, kOnTilesOfBits},
    {"tile_atomic_or", Update::kOr, kOnTilesOfBits},
    {"tile_atomic_xor", Update::kXor, kOnTilesOfBits}};
inline const Op<CasCall> kAtomicCas("atomic_cas", kOnNumbers);

using GatherTilesCall = Call<Tensor, arg::Source, arg::TileIndex, arg::TileShape, arg::Step,
                             arg::GatherFill, arg::Deterministic>;
inline const Op<GatherTilesCall> kGatherTiles("gather_tiles", {family::kAtomics,
                                                               Types::kMovable,
                                                               {{role::kTiles}}});

using ConstantCall = Call<Tensor, arg::Number, arg::ResultType, arg::Device, arg::Name>;
inline const Op<ConstantCall> kConstant("_constant", {.returns = {{role::kPerCoordinate}}});

// synchronize/

using SynchronizeCall = Call<void, arg::AnyDevice>;
inline const Op<SynchronizeCall> kSynchronize("synchronize", {.waits = true});

}  // namespace torch_tileops::ops

#include "ops/overrides/gains.h"

#include <algorithm>
#include <limits>
#include <span>

namespace torch_tileops::ops::overrides {
namespace {

using enum Stock;

// What sets a stock kernel's speed apart from that of the same op on other calls.
enum Kind : std::uint8_t {
  kFloatSum = 1,
  kHalfSum = 2,
  kOrderedSum = 4,  // in deterministic mode on a GPU, where it sorts
  kMean = 8,
  kExtreme = 16,
  kProduct = 32,
  kSum = kFloatSum | kHalfSum,
  kAny = 63,
};

struct Span {
  double least = 0, most = std::numeric_limits<double>::infinity();
  bool holds(double value) const { return least <= value && value <= most; }
};

// A region in which we were faster. The load is the number of entries per bin.
struct Rule {
  Stock stock;
  int kinds;
  Span elements, width, load;
};

// The least that were measured.
constexpr int64_t kLeastElements = 8192;
constexpr double kLeastLoad = 1.0 / 16;

constexpr Rule kGpuRules[] = {
    {kScatter, kOrderedSum, {}, {}, {kLeastLoad}},
    {kScatter, kFloatSum, {0x1p16}, {}, {1024}},
    {kScatter, kFloatSum, {0x1p22}, {}, {128}},
    {kScatter, kHalfSum, {0x1p16}, {}, {32}},
    {kScatter, kHalfSum, {0x1p22}, {8}, {4}},
    {kScatter, kMean, {0, 0x1p19}, {}, {kLeastLoad}},
    {kScatter, kMean, {}, {128}, {kLeastLoad}},
    {kScatter, kMean, {0x1p24}, {2}, {2}},
    {kScatter, kMean, {}, {}, {512}},
    {kScatter, kExtreme, {0x1p21}, {}, {4}},
    {kScatter, kProduct, {0x1p22}, {16}, {2}},
    {kScatter, kProduct, {0x1p15}, {}, {128}},
    {kIndexAdd, kOrderedSum, {}, {}, {1}},
    {kIndexAdd, kSum, {0x1p22}, {2}, {2}},
    {kIndexAdd, kSum, {0x1p25}, {}, {4}},
    {kIndexAdd, kSum | kProduct, {0x1p17}, {}, {1024}},
    {kIndexAdd, kHalfSum, {0x1p21}, {}, {2}},
    {kIndexAdd, kMean, {}, {}, {0.25}},
    {kIndexAdd, kExtreme, {0x1p18}, {}, {4}},
    {kIndexAdd, kProduct, {0x1p20}, {2}, {1}},
    {kIndexPut, kAny, {}, {}, {2}},
    {kIndexPut, kAny, {0, 0x1p20}, {}, {kLeastLoad}},
    {kGather, kAny, {0x1p24}, {2}, {0.25}},
    {kIndexSelect, kAny, {0x1p19}, {}, {0.25}},
    {kIndex, kAny, {0x1p24}, {8, 256}, {0.25}},
    {kEmbeddingBackward, kAny, {0x1p15}, {}, {0.125}},
    {kEmbeddingBackward, kAny, {}, {}, {4}},
    {kBagBackward, kAny, {}, {}, {kLeastLoad}},
    {kSegments, kAny, {0x1p16}, {8}, {1024}},
    {kSegments, kAny, {0x1p16}, {1, 1}, {kLeastLoad, 8}},
    {kBincount, kAny, {0x1p19}, {}, {4}},
    {kHistc, kAny, {0x1p23}, {}, {}},
};

constexpr Rule kCpuRules[] = {
    {kScatter, kSum, {}, {2}, {0.25}},
    {kScatter, kSum, {0x1p14}, {16}, {kLeastLoad}},
    {kScatter, kExtreme, {}, {2}, {1}},
    {kScatter, kMean, {0x1p17}, {}, {1024}},
    {kIndexAdd, kSum, {0x1p20}, {}, {2}},
    {kIndexAdd, kSum, {0x1p14}, {2}, {2}},
    {kIndexAdd, kFloatSum, {0x1p14}, {4}, {kLeastLoad}},
    {kIndexAdd, kMean, {}, {}, {1}},
    {kIndexAdd, kExtreme, {}, {}, {32}},
    {kIndexAdd, kExtreme, {0x1p16}, {2}, {8}},
    {kIndexAdd, kProduct, {0x1p22}, {}, {8}},
    {kIndexPut, kAny, {0x1p14}, {}, {2}},
    {kIndexPut, kAny, {0x1p14}, {2}, {0.125}},
    {kGather, kAny, {0x1p16}, {2}, {2}},
    {kIndex, kAny, {0x1p14}, {}, {}},
    {kEmbeddingBackward, kAny, {0x1p14}, {}, {0.125}},
    {kBagBackward, kAny, {0x1p17}, {}, {kLeastLoad}},
    {kSegments, kAny, {}, {32}, {kLeastLoad}},
    {kBincount, kAny, {0x1p17}, {}, {4}},
    {kHistc, kAny, {0x1p15}, {}, {}},
};

Kind kind_of(const StockCall& call, Reduce reduce) {
  if (reduce == Reduce::kMean) return kMean;
  if (reduce == Reduce::kProd) return kProduct;
  if (reduce != Reduce::kSum) return kExtreme;
  if (call.must_be_deterministic_on_gpu()) return kOrderedSum;
  return at::isReducedFloatingType(call.tensor(0).scalar_type()) ? kHalfSum : kFloatSum;
}

}  // namespace

bool gains(const StockCall& call, const Work& work) {
  if (call.needs_no_gain) return true;
  if (work.elements < kLeastElements) return false;
  const Kind kind = kind_of(call, work.reduce);
  const auto elements = static_cast<double>(work.elements);
  const double load = elements / static_cast<double>(std::max<int64_t>(work.cells, 1));
  using Rules = std::span<const Rule>;
  return std::ranges::any_of(call.is_on_gpu() ? Rules(kGpuRules) : Rules(kCpuRules),
                             [&](const Rule& rule) {
                               return rule.stock == work.stock && (rule.kinds & kind) != 0 &&
                                      rule.elements.holds(elements) && rule.load.holds(load) &&
                                      rule.width.holds(static_cast<double>(work.width));
                             });
}

}  // namespace torch_tileops::ops::overrides

// The ops for LibTorch programs, with autograd. Each means what the Python function of its name
// does, and throws c10::TypeError, c10::ValueError or c10::IndexError where that raises.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace torch_tileops {

struct Plan {
  at::Tensor index, order, offsets;

  int64_t dim_size() const { return offsets.numel() - 1; }
};

// A tensor, a tuple in braces, or a plan.
struct Index {
  std::vector<at::Tensor> parts;
  std::vector<at::Tensor> plan;
  bool is_tuple = false;

  Index(at::Tensor index) : parts{std::move(index)} {}
  Index(std::vector<at::Tensor> tuple) : parts(std::move(tuple)), is_tuple(true) {}
  Index(std::initializer_list<at::Tensor> tuple) : parts(tuple), is_tuple(true) {}
  Index(const Plan& plan) : parts{plan.index}, plan{plan.order, plan.offsets} {}
};

// One size, one per part of a tuple in braces, or std::nullopt for the largest index plus one.
using DimSize = at::OptionalIntArrayRef;

struct ReduceOptions;

struct IndexOptions {
  std::string out_of_range = "raise";
  std::optional<bool> deterministic = {};
  bool exact = false;

  operator ReduceOptions() const;
};

struct ScatterOptions {
  std::optional<at::Scalar> fill_value = {};
  std::optional<at::ScalarType> dtype = {};
  std::optional<Index> src_index = {};
  std::optional<at::Tensor> weight = {};
  std::string out_of_range = "raise";
  std::optional<bool> deterministic = {};
  bool exact = false;
};

struct ReduceOptions {
  std::string out_of_range = "raise";
  std::optional<bool> deterministic = {};
  std::optional<Index> src_index = {};
  std::optional<at::Tensor> weight = {};
  bool exact = false;
};

inline IndexOptions::operator ReduceOptions() const {
  return {out_of_range, deterministic, {}, {}, exact};
}

// Equal `bins` over a `range`, by default that of the finite values; or all `edges`; or `bins` and
// their range as `edges`, in the shape [[low, high]].
struct HistogramAxis {
  at::Tensor values;
  int64_t bins = 0;
  std::optional<std::pair<double, double>> range = {};
  at::Tensor edges = {};
};

struct HistogramOptions {
  std::optional<at::Tensor> weight = {};
  std::optional<bool> deterministic = {};
  bool exact = false;
};

struct Factorized {
  at::Tensor index, unique, count;
};

struct AtomicOptions {
  std::optional<at::Tensor> mask = {};
  std::string memory_order = "relaxed";
  std::string memory_scope = "device";
  std::optional<bool> deterministic = {};
};

struct TileOptions {
  std::optional<std::vector<int64_t>> step = {};
  std::optional<at::Tensor> mask = {};
  std::optional<bool> deterministic = {};
};

#pragma GCC visibility push(default)

at::Tensor scatter(const at::Tensor& src, const Index& index, int64_t dim = 0,
                   DimSize dim_size = {}, std::string_view reduce = "sum",
                   const ScatterOptions& options = {});
at::Tensor scatter_reduce(const at::Tensor& input, int64_t dim, const Index& index,
                          const at::Tensor& src, std::string_view reduce, bool include_self = true,
                          const ReduceOptions& options = {});
at::Tensor& scatter_reduce_(at::Tensor& input, int64_t dim, const Index& index,
                            const at::Tensor& src, std::string_view reduce,
                            bool include_self = true, const ReduceOptions& options = {});
at::Tensor gather(const at::Tensor& input, int64_t dim, const Index& index,
                  const at::Scalar& fill_value = 0, const IndexOptions& options = {});
at::Tensor gather_dot(const at::Tensor& a, const std::optional<Index>& a_index, const at::Tensor& b,
                      const std::optional<Index>& b_index, const IndexOptions& options = {});
at::Tensor bincount(const Index& index, DimSize dim_size = {}, const IndexOptions& options = {});

at::Tensor histogram(at::ArrayRef<HistogramAxis> axes, const HistogramOptions& options = {});
Factorized factorize(const at::Tensor& keys, std::optional<int64_t> size = {});

Plan plan(const at::Tensor& index, std::optional<int64_t> dim_size,
          const IndexOptions& options = {});
Plan plan_from_offsets(const at::Tensor& offsets, int64_t length);
// A copy of an index of any form, with its plan.
Index planned(const Index& index, DimSize dim_size, const IndexOptions& options = {});

void synchronize(std::optional<at::Device> device = {});

using ValuesAndArg = std::tuple<at::Tensor, at::Tensor>;

ValuesAndArg scatter_max(const at::Tensor& src, const Index& index, int64_t dim = 0,
                         DimSize dim_size = {}, const std::optional<at::Scalar>& fill_value = {},
                         const IndexOptions& options = {});
ValuesAndArg scatter_min(const at::Tensor& src, const Index& index, int64_t dim = 0,
                         DimSize dim_size = {}, const std::optional<at::Scalar>& fill_value = {},
                         const IndexOptions& options = {});
at::Tensor scatter_softmax(const at::Tensor& src, const Index& index, int64_t dim = 0,
                           DimSize dim_size = {}, const IndexOptions& options = {});
at::Tensor scatter_log_softmax(const at::Tensor& src, const Index& index, int64_t dim = 0,
                               DimSize dim_size = {}, const IndexOptions& options = {});
at::Tensor scatter_logsumexp(const at::Tensor& src, const Index& index, int64_t dim = 0,
                             DimSize dim_size = {}, const IndexOptions& options = {});
at::Tensor scatter_var(const at::Tensor& src, const Index& index, int64_t dim = 0,
                       DimSize dim_size = {}, double correction = 1,
                       const IndexOptions& options = {});
at::Tensor scatter_std(const at::Tensor& src, const Index& index, int64_t dim = 0,
                       DimSize dim_size = {}, double correction = 1,
                       const IndexOptions& options = {});

// A family of atomics that differ only in their name.
class AtomicOp {
 public:
  constexpr explicit AtomicOp(const char* name) : name_(name) {}
  at::Tensor operator()(at::Tensor target, at::TensorList index, const at::Tensor& value,
                        const AtomicOptions& options = {}) const;

 private:
  const char* name_;
};

class TileAtomicOp {
 public:
  constexpr explicit TileAtomicOp(const char* name) : name_(name) {}
  void operator()(at::Tensor target, at::TensorList tile_index, const at::Tensor& tiles,
                  const TileOptions& options = {}) const;

 private:
  const char* name_;
};

at::Tensor atomic_cas(at::Tensor target, at::TensorList index, const at::Tensor& expected,
                      const at::Tensor& desired, const AtomicOptions& options = {});
at::Tensor gather_tiles(const at::Tensor& source, at::TensorList tile_index,
                        at::IntArrayRef tile_shape, at::OptionalIntArrayRef step = {},
                        const at::Scalar& fill_value = 0, std::optional<bool> deterministic = {});

#pragma GCC visibility pop

inline constexpr AtomicOp atomic_add("atomic_add"), atomic_min("atomic_min"),
    atomic_max("atomic_max"), atomic_and("atomic_and"), atomic_or("atomic_or"),
    atomic_xor("atomic_xor"), atomic_xchg("atomic_xchg");
inline constexpr TileAtomicOp tile_atomic_add("tile_atomic_add"),
    tile_atomic_min("tile_atomic_min"), tile_atomic_max("tile_atomic_max"),
    tile_atomic_and("tile_atomic_and"), tile_atomic_or("tile_atomic_or"),
    tile_atomic_xor("tile_atomic_xor");

}  // namespace torch_tileops

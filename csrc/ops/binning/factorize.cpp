// factorize: a number for each distinct key.
#include <ATen/ops/empty.h>

#include <atomic>
#include <random>

#include "ops/declarations/public_calls.h"
#include "ops/runtime/context.h"
#include "ops/runtime/describe.h"

namespace torch_tileops::ops {
namespace {

// Not from PyTorch's generator, whose sequence a program may rely on.
uint64_t new_seed() {
  static std::atomic<uint64_t> latest = uint64_t{std::random_device()()} << 32;
  return Factorize::mixed(++latest);
}

ThreeTensors factorize(DeviceKind kind, const FactorizeCall& call) {
  const Tensor& keys = call.keys;
  TORCH_CHECK_TYPE(at::isIntegralType(keys.scalar_type(), /*includeBool=*/false),
                   "keys must be integers, but is ", name_of(keys.scalar_type()));
  TORCH_CHECK_VALUE(keys.dim() == 1 || keys.dim() == 2,
                    "keys must have shape [N] or [N, K], but has shape ", keys.sym_sizes());
  const SymInt length = keys.sym_size(0), columns = keys.dim() == 2 ? keys.sym_size(1) : 1;
  TORCH_CHECK_VALUE(expect(columns.sym_le(kMaxKeyColumns)), "keys must have at most ",
                    kMaxKeyColumns, " columns, but has ", columns);
  TORCH_CHECK_VALUE(expect(call.size.sym_ge(0)), "size must be 0 or more, but is ", call.size);
  Tensor index = at::empty_symint({length}, keys.options().dtype(type_for_positions(length)));
  Tensor unique = at::empty_symint(splice(keys.sym_sizes(), 0, 1, call.size), keys.options());
  Tensor count = at::empty({}, keys.options().dtype(at::kLong));
  if (kind == DeviceKind::kMeta) return {index, unique, count};

  CallContext context(kind, keys.device());
  if (length == 0) return {index, unique.zero_(), count.zero_()};
  context.backend().factorize(
      {keys.const_data_ptr(), static_cast<int>(keys.element_size()),
       static_cast<int>(columns.expect_int()), keys.size(0), keys.stride(0), keys.stride(-1),
       new_seed(), numbers_of(index), unique.mutable_data_ptr(), unique.size(0),
       count.mutable_data_ptr<int64_t>()},
      context);
  return {index, unique, count};
}

// With room for every key, and then without the rows that none took.
ThreeTensors factorize_all(const FactorizeAllCall& call) {
  const SymInt most = call.keys.dim() > 0 ? call.keys.sym_size(0) : 0;
  const auto [index, unique, count] = kFactorize(arg::Keys{call.keys}, arg::Size{most});
  TORCH_CHECK_VALUE(!count.is_meta() || count.key_set().has(c10::DispatchKey::Python),
                    "size must be given for keys on the meta device, which have no values");
  const SymInt rows = kInferDimSize(arg::PlainIndex{count.sub(1)});
  expect(rows.sym_le(most));
  return {index, unique.narrow_symint(0, 0, rows).clone(), count};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torch_tileops, m) {
  kFactorize.add_kernel(m, factorize);
  kFactorizeAll.add_shortcut(m, factorize_all, /*reads_sizes=*/true);
}

}  // namespace torch_tileops::ops

namespace torch_tileops {

Factorized factorize(const at::Tensor& keys, std::optional<int64_t> size) {
  using namespace ops;
  auto [index, unique, count] =
      size ? kFactorize(arg::Keys{keys}, arg::Size{*size}) : kFactorizeAll(arg::Keys{keys});
  return {std::move(index), std::move(unique), std::move(count)};
}

}  // namespace torch_tileops

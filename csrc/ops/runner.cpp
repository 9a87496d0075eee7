#include "ops/runner.h"

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <c10/util/safe_numerics.h>

#include <cstdlib>
#include <cstring>

#include "core/reducers.h"
#include "ops/arguments.h"
#include "ops/describe.h"
#include "ops/index_errors.h"

namespace torch_tileops::ops {
namespace {

thread_local const char* latest_strategy = "";

bool wants_synchronous_errors() {
  const char* setting = std::getenv("TORCH_TILEOPS_SYNC");
  return setting != nullptr && *setting != '\0' && std::string_view(setting) != "0";
}

template <class T>
Bits128 bits_of(T value) {
  Bits128 bits = {};
  std::memcpy(&bits, &value, sizeof(value));
  return bits;
}

// check_fill_value has made sure that it fits.
Bits128 bits_of(const at::Scalar& value, at::ScalarType type) {
  const c10::complex<double> number = value.toComplexDouble();
  if (type == at::kComplexDouble) return bits_of(number);
  if (type == at::kComplexFloat) return bits_of(c10::complex<float>(number));
  const DType element = kernel_type(type);
  Bits128 bits = {};
  const Buffer buffer = {&bits, element};
  if (value.isIntegral(/*includeBool=*/true) && !is_float(element)) {
    buffer.store(0, value.toLong());
  } else {
    buffer.store(0, number.real());
  }
  return bits;
}

}  // namespace

Runner::Runner(Place place, const Shapes& shapes, TensorList index, bool raises)
    : backend_(backend_for(place)),
      shapes_(shapes),
      index_(index),
      device_(index[0].device()),
      must_check_(raises) {
  if (device_.is_cpu() && place == Place::kGpu) {
    backend_.require_device();
    C10_THROW_ERROR(ValueError, "a GPU kernel needs its tensors on a GPU, but they are on the CPU");
  }
  if (!device_.is_cpu()) {
    guard_.reset_device(device_);
    stream_ = c10::impl::VirtualGuardImpl(device_.type()).getStream(device_).native_handle();
  }
  DeferredErrors* errors = backend_.deferred_errors();
  if (errors == nullptr) return;
  raise_pending(*errors, *this);
  if (raises && wants_synchronous_errors() && !errors->is_capturing(stream_)) {
    raise_if(errors->collect(device()), Origin::kEarlierCall);
    check_index();
    raise_if(errors->collect(device()), Origin::kThisCall);
  }
}

void Runner::check_before_writing() {
  if (backend_.deferred_errors() == nullptr) check_index();
}

void Runner::scatter(const Tensor& values, const Tensor& target, Reduce reduce, Initial initial) {
  Scatter call;
  if (values.defined()) call.values = buffer_of(values);
  call.target = {target.mutable_data_ptr(), kernel_type(target.scalar_type())};
  call.reduce = reduce == Reduce::kSum && target.scalar_type() == at::kBool ? Reduce::kMax : reduce;
  call.initial = initial;
  call.report_bad_index = must_check_;

  const bool has_work = target.numel() > 0 && std::ranges::count(shapes_.entries, 0) == 0;
  if (!has_work) {
    if (initial == Initial::kNothing) target.fill_(reduce == Reduce::kProd ? 1 : 0);
    return check_index();
  }
  Tensor counts;
  if (needs_counts(call.reduce, initial, call.values.type)) {
    counts = count_entries();
    call.counts = counts.const_data_ptr<int64_t>();
    call.count_stride = counts.stride(shapes_.dim + std::ssize(index_) - 1);
  }
  const auto if_defined = [](const Tensor& tensor) { return tensor.defined() ? &tensor : nullptr; };
  call.layout = describe(shapes_, index_,
                         {if_defined(values), &target, if_defined(counts), target.is_complex()});
  conclude(backend_.scatter(call, *this));
}

void Runner::gather(const Tensor& values, const Tensor& target, const at::Scalar& fill_value) {
  Gather call;
  call.values = values.mutable_data_ptr();
  call.target = target.const_data_ptr();
  call.width = static_cast<int>(values.element_size());
  call.fill = bits_of(fill_value, values.scalar_type());
  call.report_bad_index = must_check_;
  if (values.numel() == 0) return check_index();
  call.layout = describe(shapes_, index_, {&values, &target});
  conclude(backend_.gather(call, *this));
}

const char* Runner::last_strategy() { return latest_strategy; }

Tensor Runner::count_entries() {
  const Shapes shapes = without_constant_axes(shapes_, index_);
  Tensor counts = at::empty_symint(shapes.binned(), index_[0].options().dtype(at::kLong));
  Scatter call;
  call.target = buffer_of(counts);
  call.layout = describe(shapes, index_, {nullptr, &counts});
  backend_.scatter(call, *this);
  workspace_.clear();
  return counts;
}

void Runner::check_index() {
  if (!std::exchange(must_check_, false)) return;
  const Layout layout = describe_index(shapes_, index_);
  if (layout.length() == 0) return;
  raise_if(backend_.check(layout, *this), Origin::kThisCall);
  if (backend_.deferred_errors() != nullptr) report_uncollected_at_exit();
}

void Runner::conclude(const Outcome& outcome) {
  latest_strategy = outcome.strategy;
  // The kernel only knows that there was one; a second look finds the first.
  if (outcome.met_bad_index) check_index();
  if (backend_.deferred_errors() != nullptr) report_uncollected_at_exit();
}

int Runner::threads() const { return at::in_parallel_region() ? 1 : at::get_num_threads(); }

void Runner::parallel(int workers, const std::function<void(int)>& work) {
  at::parallel_for(0, workers, 1, [&](int64_t begin, int64_t end) {
    for (int64_t worker = begin; worker < end; ++worker) work(static_cast<int>(worker));
  });
}

int Runner::device() const { return std::max<int>(device_.index(), 0); }

// The caching allocator reuses memory only in stream order, so it may go back as the call returns.
void* Runner::allocate_elements(int64_t count, std::size_t width) {
  uint64_t bytes = 0;
  TORCH_CHECK_VALUE(!c10::mul_overflows(static_cast<uint64_t>(count), uint64_t{width}, &bytes),
                    "dim_size needs a workspace of more than 2^64 bytes");
  return workspace_.emplace_back(c10::GetAllocator(device_.type())->allocate(bytes)).get();
}

}  // namespace torch_tileops::ops

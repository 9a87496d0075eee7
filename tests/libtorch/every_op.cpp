// Calls each function of the public header once.
#include <ATen/TensorOperators.h>
#include <ATen/core/Formatting.h>
#include <ATen/ops/tensor.h>
#include <torch_tileops/ops.h>

#include <cmath>
#include <iostream>

namespace tt = torch_tileops;

namespace {

void expect(const char* what, const at::Tensor& found, std::initializer_list<double> expected) {
  const at::Tensor flat = found.detach().flatten().to(at::kCPU, at::kDouble);
  TORCH_CHECK(flat.numel() == std::ssize(expected) && flat.allclose(at::tensor(expected), 0, 1e-5),
              what, " gave ", flat);
}

template <class Error, class Call>
void expect_error(const char* what, Call call) {
  try {
    call();
    tt::synchronize();
  } catch (const Error&) {
    return;
  }
  TORCH_CHECK(false, what, " did not throw");
}

void check_scatters(const at::Tensor& x, const at::Tensor& index) {
  const tt::Plan plan = tt::plan(index, std::nullopt);
  expect("scatter", tt::scatter(x, index), {2, 0, 5});
  expect("a fill", tt::scatter(x, plan, 0, {}, "mean", {.fill_value = -1}), {2, -1, 2.5});
  const at::Tensor cancelling = at::tensor({1e30F, 1.0F, -1e30F}).to(x.device());
  expect("exact", tt::scatter(cancelling, index * 0, 0, 1, "sum", {.exact = true}), {1});
  expect("a weight", tt::scatter(x, index, 0, 3, "sum", {.weight = x}), {4, 0, 17});
  expect("src_index", tt::scatter(x, plan, 0, 3, "amax", {.src_index = index}), {1, 0, 4});
  expect("scatter_reduce", tt::scatter_reduce(x, 0, index, x, "prod", false), {2, 2, 4});
  at::Tensor copy = x.clone();
  expect("scatter_reduce_", tt::scatter_reduce_(copy, 0, index, x, "sub"), {-1, 2, -1});
  expect("gather", tt::gather(x.slice(0, 0, 2), 0, index, 9, {.out_of_range = "skip"}), {9, 1, 9});
  expect("a tuple", tt::bincount({index, index.eq(2).to(at::kByte)}, {{3, 2}}), {1, 0, 0, 0, 0, 2});
  expect("offsets", tt::bincount(tt::plan_from_offsets(plan.offsets.slice(0, 1), 3)), {0, 2});
  expect_error<c10::IndexError>("a bad index", [&] { tt::bincount(index, 2); });
  expect_error<c10::ValueError>(
      "a short src", [&] { tt::scatter(x.slice(0, 1), index, 0, 3, "sum", {.weight = x}); });
}

void check_messages_and_bins(const at::Tensor& x, const at::Tensor& index) {
  const at::Tensor rows = x.unsqueeze(1);
  expect("gather_dot", tt::gather_dot(rows, index, rows, std::nullopt), {4, 2, 16});
  expect("a 0-d src", tt::scatter_reduce(x, 0, index, x[1], "sum"), {3, 2, 8});
  expect("a 0-d weight", tt::scatter_reduce(x, 0, index, x, "sub", true, {.weight = x[1]}),
         {-3, 2, -6});
  const tt::IndexOptions skip = {.out_of_range = "skip"};
  expect("IndexOptions", tt::scatter_reduce(x, 0, index + 1, x, "sum", true, skip), {1, 4, 4});
  expect("planned", tt::scatter(x, tt::planned({index, index}, {{3, 3}})).diagonal(), {2, 0, 5});
  expect("histogram", tt::histogram({{x, 2}}), {2, 1});
  expect("two axes", tt::histogram({{x, 1, {{0, 3}}}, {.values = x, .edges = x}}, {.weight = x}),
         {1, 2});
  expect("factorize", tt::factorize(index).unique, {2, 0});
}

void check_statistics(const at::Tensor& x, const at::Tensor& index) {
  const double total = std::log(std::exp(1) + std::exp(4));
  expect("scatter_max", std::get<1>(tt::scatter_max(x, index)), {1, -1, 2});
  expect("scatter_min", std::get<0>(tt::scatter_min(x, index, 0, 3, 7)), {2, 7, 1});
  expect("softmax", tt::scatter_softmax(x, index).log(), {1 - total, 0, 4 - total});
  expect("log_softmax", tt::scatter_log_softmax(x, index), {1 - total, 0, 4 - total});
  expect("logsumexp", tt::scatter_logsumexp(x, index).clamp_min(0), {2, 0, total});
  expect("scatter_var", tt::scatter_var(x, index), {0, 0, 4.5});
  expect("scatter_std", tt::scatter_std(x, index, 0, 3, 0), {0, 0, 1.5});
}

void check_atomics(const at::Tensor& x, const at::Tensor& index) {
  const at::Tensor ints = x.to(at::kInt), target = ints.clone();
  expect("atomic_add", tt::atomic_add(target, index, ints, {.deterministic = true}), {4, 1, 5});
  expect("atomic_cas", tt::atomic_cas(target, index[1], ints[0] + 2, ints[1]), {3});
  tt::tile_atomic_xor(target, index[1], ints.slice(0, 0, 2), {.step = {{1}}});
  expect("gather_tiles", tt::gather_tiles(target, index[1], {4}, {}, -1), {3, 0, 9, -1});
}

}  // namespace

int main(int /*count*/, char** arguments) try {
  const at::Device device(arguments[1]);
  const at::Tensor x = at::tensor({1.0F, 2.0F, 4.0F}).to(device);
  const at::Tensor index = at::tensor({2, 0, 2}).to(device, at::kChar);
  check_scatters(x, index);
  check_messages_and_bins(x, index);
  check_statistics(x, index);
  check_atomics(x, index);

  tt::scatter(x.requires_grad_(), index, 0, 3, "prod").sum().backward();
  expect("a gradient", x.grad(), {4, 1, 1});
  std::cout << "ok\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

// The operator schemas. They are a public interface: arguments may be added, with defaults.
//
// `index` is a list, so that one schema serves every form: a plain index is a list of one, and a
// tuple sets `is_tuple`. A plan is its index, and [order, offsets] in `plan`. No schema returns an
// alias, which torch.compile would get wrong. Names that begin with an underscore are not public.
//
// AOTInductor passes None for an empty list, so a list that may be empty is optional. For why a
// dtype is an `int`, see type_code.h.
#include <torch/library.h>

#include "ops/atomics/checks.h"
#include "ops/runtime/context.h"
#include "ops/declarations/fallbacks.h"

namespace torch_tileops::ops {
namespace {

template <class... Pieces>
void define(torch::Library& m, const Pieces&... pieces) {
  const std::string schema = c10::str(pieces...);
  m.def(schema.c_str(), {at::Tag::pt2_compliant_tag});
  add_fallbacks(m, torch::schema(schema.c_str()));
}

constexpr const char* kOptions =
    R"(str out_of_range="raise", bool? deterministic=None, Tensor[]? plan=None)";

void define_scatter_and_gather(torch::Library& m) {
  define(m, R"(scatter(Tensor src, Tensor[] index, int dim, SymInt[] dim_size, str reduce="sum", )",
         "bool is_tuple=False, Scalar? fill_value=None, int? dtype=None, ", kOptions,
         ") -> Tensor");
  define(m,
         "_plain_scatter(Tensor src, Tensor index, int dim, int dim_size, str reduce) -> Tensor");
  const char* into =
      "int dim, Tensor[] index, Tensor src, str reduce, bool is_tuple=False, bool "
      "include_self=True, ";
  define(m, "scatter_reduce(Tensor input, ", into, kOptions, ") -> Tensor");
  define(m, "scatter_reduce_(Tensor(a!) input, ", into, kOptions, ") -> ()");
  define(m,
         "gather(Tensor input, int dim, Tensor[] index, bool is_tuple=False, Scalar fill_value=0, ",
         kOptions, ") -> Tensor");
  define(m, "_plain_gather(Tensor input, int dim, Tensor index) -> Tensor");
  define(m, R"(bincount(Tensor[] index, SymInt[] dim_size, str out_of_range="raise") -> Tensor)");
  define(m, "infer_dim_size(Tensor index) -> SymInt");
  define(m, "_size_for(Tensor index) -> Tensor");
  m.def("synchronize(Device? device=None) -> ()",
        {at::Tag::pt2_compliant_tag, at::Tag::cudagraph_unsafe});

  // A gate serves the derivatives of "amax" and "amin"; see core/messages.h.
  const char* gate = "Tensor[]? gate=None, bool is_transposed=False) -> Tensor";
  define(m, "scatter_messages(Tensor src, Tensor[] index, Tensor[] src_index, Tensor? weight, ",
         R"(int dim, SymInt[] dim_size, str reduce="sum", Scalar? fill_value=None, )",
         "int? dtype=None, ", kOptions, ", Tensor[]? src_plan=None, ", gate);
  define(m,
         "_message_dots(Tensor src, Tensor target, Tensor[] index, Tensor[] src_index, int dim, ",
         "int weight_rank, int dtype, ", gate);
}

void define_plans(torch::Library& m) {
  define(m, R"(plan(Tensor index, SymInt dim_size, str out_of_range="raise") )",
         "-> (Tensor order, Tensor offsets)");
  define(m, "plan_from_offsets(Tensor offsets, SymInt length) -> (Tensor, Tensor, Tensor)");
  define(m, "_check_plan(Tensor index, Tensor order, Tensor offsets) -> ()");
}

void define_statistics(torch::Library& m) {
  const char* binned =
      "(Tensor src, Tensor[] index, int dim, SymInt[] dim_size, bool is_tuple=False, ";
  for (const char* name : {"scatter_max", "scatter_min"}) {
    define(m, name, binned,
           R"(Scalar? fill_value=None, str out_of_range="raise", Tensor[]? plan=None) )",
           "-> (Tensor values, Tensor arg)");
  }
  define(m, "_gather_winners(Tensor input, Tensor arg, int dim, Tensor[] index, bool is_tuple, ",
         "Tensor[]? plan) -> Tensor");
  for (const char* name : {"scatter_softmax", "scatter_log_softmax", "scatter_logsumexp"}) {
    define(m, name, binned, kOptions, ") -> Tensor");
  }
  for (const char* name : {"scatter_var", "scatter_std"}) {
    define(m, name, binned, "float correction=1., ", kOptions, ") -> Tensor");
  }
}

void define_atomics(torch::Library& m) {
  for (const UpdateInfo& update : kUpdates) {
    const bool swaps = &update == &info_of(Update::kCas);
    define(m, update.op, "(Tensor(a!) target, Tensor[] index, ",
           swaps ? "Tensor expected, Tensor desired, " : "Tensor value, ",
           R"(Tensor? mask=None, str memory_order="relaxed", str memory_scope="device", )",
           "bool? deterministic=None) -> Tensor");
    if (update.tile_op == nullptr) continue;
    define(m, update.tile_op, "(Tensor(a!) target, Tensor[] tile_index, Tensor tiles, ",
           "SymInt[]? step=None, Tensor? mask=None, bool? deterministic=None) -> ()");
  }
  define(m, "gather_tiles(Tensor source, Tensor[] tile_index, SymInt[] tile_shape, ",
         "SymInt[]? step=None, Scalar fill_value=0, bool? deterministic=None) -> Tensor");
  define(m, "_constant(Scalar value, int dtype, Device device, str name) -> Tensor");
}

}  // namespace

TORCH_LIBRARY(torch_tileops, m) {
  m.set_python_module("torch_tileops._fake");
  define_scatter_and_gather(m);
  define_plans(m);
  define_statistics(m);
  define_atomics(m);
  m.def("_last_strategy() -> str", last_strategy);
  m.def("_force_strategy(str? name) -> ()", force_strategy);
}

}  // namespace torch_tileops::ops

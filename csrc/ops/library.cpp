// The operator schemas. They are a public interface: arguments may be added, with defaults.
//
// `index` is a list, so that one schema serves every form: a plain index is a list of one, and a
// tuple sets `is_tuple`. No schema returns an alias, which torch.compile would get wrong.
#include <torch/library.h>

TORCH_LIBRARY(torch_tileops, m) {
  m.set_python_module("torch_tileops._fake");
  const std::vector<at::Tag> tags = {at::Tag::pt2_compliant_tag};
  m.def(
      "scatter(Tensor src, Tensor[] index, int dim, SymInt[] dim_size, str reduce=\"sum\", "
      "bool is_tuple=False, Scalar? fill_value=None, ScalarType? dtype=None, "
      "str out_of_range=\"raise\") -> Tensor",
      tags);
  m.def(
      "scatter_reduce(Tensor input, int dim, Tensor[] index, Tensor src, str reduce, "
      "bool is_tuple=False, bool include_self=True, str out_of_range=\"raise\") -> Tensor",
      tags);
  m.def(
      "scatter_reduce_(Tensor(a!) input, int dim, Tensor[] index, Tensor src, str reduce, "
      "bool is_tuple=False, bool include_self=True, str out_of_range=\"raise\") -> ()",
      tags);
  m.def(
      "gather(Tensor input, int dim, Tensor[] index, bool is_tuple=False, Scalar fill_value=0, "
      "str out_of_range=\"raise\") -> Tensor",
      tags);
  m.def("bincount(Tensor[] index, SymInt[] dim_size, str out_of_range=\"raise\") -> Tensor", tags);
  m.def("infer_dim_size(Tensor index) -> SymInt", tags);
  m.def("synchronize(Device? device=None) -> ()", tags);
  m.def("_last_strategy() -> str");
}

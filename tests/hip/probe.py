"""Loads a library without the package, sends each op to its GPU kernel, and prints the outcome."""

import copy
import json
import sys

import torch

torch.ops.load_library(sys.argv[1])
values, index = torch.ones(2), torch.tensor([0, 1])
# What any op is given for an argument of this name and type.
ARGUMENTS = {
    "Tensor": dict.fromkeys(["src", "input", "source"], values)
    | dict.fromkeys(["index", "offsets", "value", "expected", "desired", "keys"], index)
    | {"target": index.clone(), "tiles": index[:, None]},
    "List[Tensor]": dict.fromkeys(["index", "src_index", "tile_index"], (index,))
    | {"values": (values,), "edges": (torch.arange(3),)},
    "Optional[Tensor]": {"weight": values},
    "int": {"dim": 0, "dim_size": 2, "length": 2, "size": 2},
    "List[int]": {"dim_size": [2], "tile_shape": [1], "bins": [2]},
    "str": {"reduce": "sum"},
    "Optional[Device]": {"device": torch.device("cuda:0")},
}
has_kernel = torch._C._dispatch_has_computed_kernel_for_dispatch_key


def probe(name, key):
    op = getattr(torch.ops.torch_tileops, name).default
    keys = torch._C.DispatchKeySet(torch._C._dispatch_key_parse(key))
    needed = [a for a in op._schema.arguments if not a.has_default_value() or a.name == "device"]
    arguments, error = [copy.deepcopy(ARGUMENTS[str(a.type)][a.name]) for a in needed], ""
    try:
        op.redispatch(keys, *arguments)
    except (RuntimeError, ValueError) as caught:
        error = str(caught)
    return {"has_kernel": has_kernel(op.name(), key), "error": error}


def needs_a_kernel(name):
    """Unlike an op that is made of others."""
    is_composite = torch._C._dispatch_has_kernel_for_dispatch_key(
        f"torch_tileops::{name}", "CompositeImplicitAutograd"
    )
    return not is_composite and not name.startswith("_")


ours = (name.partition("torch_tileops::")[2] for name in torch._C._dispatch_get_all_op_names())
public = [*filter(needs_a_kernel, filter(None, ours)), "_size_for"]
print(json.dumps({name: {key: probe(name, key) for key in ("CUDA", "HIP")} for name in public}))

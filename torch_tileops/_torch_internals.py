"""Everything that the package uses of PyTorch beyond its public interface.

A new release may change any of it. Parts of PyTorch that take seconds to import are imported by
the function that needs them.
"""

import copy
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, TypeVar

import torch
import torch.compiler.config
from torch import Tensor
from torch._dispatch.python import enable_python_dispatcher as enable_python_dispatcher
from torch._prims_common import make_contiguous_strides_for as make_contiguous_strides_for
from torch._subclasses.fake_tensor import FakeTensor as FakeTensor
from torch._subclasses.fake_tensor import unset_fake_temporarily as unset_fake_temporarily

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Operators and tensors

UNSAFE_VIEW = torch.ops.aten._unsafe_view
UNSAFE_INDEX_PUT = torch.ops.aten._unsafe_index_put
MASKED_INDEX_PUT = torch.ops.aten._unsafe_masked_index_put_accumulate
ASSERT_METADATA = torch.ops.aten._assert_tensor_metadata


def defaults_of(op: Any) -> dict[str, Any]:
    """Every argument of an operator, in order. One that has no default gets None."""
    return {argument.name: argument.default_value for argument in op._schema.arguments}


def without_python_wrapper(op: Any) -> Callable[..., Tensor]:
    """The operator's C++ entry, which saves a Python call but which Dynamo cannot trace."""
    entry: Callable[..., Tensor] = op._op
    return entry


def version_of(tensor: Tensor) -> int:
    """A counter of the writes in place that autograd has seen."""
    return 0 if tensor.is_inference() else tensor._version


def base_of(tensor: Tensor) -> Tensor | None:
    """The tensor of which this is a view."""
    return tensor._base


def has_hooks(module: torch.nn.Module) -> bool:
    """Whether a call of it runs a hook, of its own or one for all modules."""
    kinds = "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"
    common = torch.nn.modules.module
    return any(getattr(module, kind) or getattr(common, f"_global{kind}") for kind in kinds)


# Autograd


def running_node() -> Any:
    """The node of the backward pass that is running. Under compiled autograd it is None."""
    return torch._C._current_autograd_node()


def latest_node_number() -> int:
    """That of the node which this thread has made last."""
    return int(torch._C._autograd._get_sequence_nr()) - 1


def number_of_node(node: Any) -> int:
    return int(node._sequence_nr())


def gradient_type(node: Any, number: int) -> torch.dtype:
    """The type to which autograd casts that incoming gradient of `node`."""
    dtype: torch.dtype = node._input_metadata[number].dtype
    return dtype


# Dynamo and Inductor

BACKEND_REGISTRY = "torch._dynamo.backends.registry"
CPP_WRAPPER = "torch._inductor.codegen.cpp_wrapper_cpu"
INDUCTOR_ENTRY = "torch._inductor.compile_fx"
# Inductor's options for passes before and after its own on the joint graph.
FIRST_JOINT_PASS, LAST_JOINT_PASS = "joint_custom_pre_pass", "joint_custom_post_pass"


def add_to_cache_key(tag: str) -> None:
    config: Any = torch.compiler.config
    config.cache_key_tag += tag
    # Newer releases keep that assignment to this thread. The others read the defaults.
    setting = config._config["cache_key_tag"]
    setting.default += tag
    if isinstance(setting.env_value_default, str):
        setting.env_value_default += tag


def inductor_options(mode: str | None = None) -> dict[str, Any]:
    """What `mode` changes, and the joint passes that are set."""
    from torch._inductor import config, list_mode_options

    passes = {name: getattr(config, name) for name in (FIRST_JOINT_PASS, LAST_JOINT_PASS)}
    return passes | (list_mode_options(mode) if mode else {})


def compile_with_inductor(module: Any, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    from torch._inductor.compile_fx import compile_fx

    return compile_fx(module, inputs, config_patches=options)


def change_inductor_options(
    change: Callable[[dict[str, Any]], dict[str, Any]],
) -> Callable[[], None]:
    """For every plain `torch.compile`, until the function that this returns is called."""
    wrapper: Any = torch._TorchCompileInductorWrapper
    compile_graph = wrapper.__call__

    def compile_changed(self: Any, *args: Any, **kwargs: Any) -> Any:
        changed = copy.copy(self)
        changed.config = change(self.config)
        return compile_graph(changed, *args, **kwargs)

    def switch_to(call: Callable[..., Any]) -> None:
        wrapper.__call__ = call
        if "torch._dynamo" in sys.modules:  # No guard tells its graphs apart.
            torch._dynamo.reset_code_caches()

    switch_to(compile_changed)
    return lambda: switch_to(compile_graph)


def never_compiled(function: _Function) -> _Function:
    """As `torch.compiler.disable`, without the seconds that importing Dynamo takes."""
    frames: Any = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function


def run_when_traced(function: _Function) -> _Function:
    """Dynamo calls it once, with constant arguments, and keeps the result. As `never_compiled`."""
    vars(function)["_dynamo_marked_constant"] = True
    return never_compiled(function)


def calling_frames(is_traced: bool) -> Iterator[Any]:
    """From the innermost on, Python's or those that Dynamo traces. Each has code and globals."""
    frame: Any = sys._getframe(1)
    if is_traced:
        frame = torch._dynamo.symbolic_convert.InstructionTranslator.current_tx().output.current_tx
    while frame is not None:
        yield frame
        frame = frame.parent if is_traced else frame.f_back


def is_known(condition: bool) -> bool:
    """False if it depends on a size that a compiled program leaves open."""
    if not torch.compiler.is_compiling():
        return condition
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return statically_known_true(condition)


def reset_cuda_graphs() -> None:
    from torch._inductor.cudagraph_trees import reset_cudagraph_trees

    reset_cudagraph_trees()


def graph_pass_class() -> Any:
    """The base of passes that Inductor can cache, by their method `uuid`."""
    from torch._inductor.custom_graph_pass import CustomGraphPass

    return CustomGraphPass


def hash_of_files(paths: tuple[str, ...], extra: str) -> Any:
    from torch._inductor.custom_graph_pass import get_hash_for_files

    return get_hash_for_files(paths, extra)


def mutated_input(output_description: Any) -> Any:
    """For an output of a joint graph that is an input's new value, that input's description."""
    from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput

    is_mutation = isinstance(output_description, InputMutationAOTOutput)
    return output_description.mutated_input if is_mutation else None


# TorchScript


def script_as(function: Callable[..., Any], original: Callable[..., Any]) -> None:
    """TorchScript then compiles `original` wherever it meets `function`."""
    vars(function).update(__prepare_scriptable__=lambda: original, _scripted_as=original)
    _redirect_overloads()


@functools.cache
def _redirect_overloads() -> None:
    """Their look-up ignores `__prepare_scriptable__`, and gives them to the first that asks."""
    script: Any = torch.jit._script
    find = script._get_overloads
    script._get_overloads = lambda function: find(getattr(function, "_scripted_as", function))


# AOTInductor, which has no hooks for these two.


def check_aot_calls(cpp_wrapper: ModuleType, is_wanted: Callable[[Any], bool]) -> None:
    """Makes a package stop when a call of a wanted op fails. PyTorch 2.11 ignores the status."""
    wrapper = cpp_wrapper.CppWrapperCpu  # The GPU's wrapper derives from it.
    generate = wrapper.generate_fallback_kernel_with_runtime_lookup_aot

    @functools.wraps(generate)
    def generate_checked(self: Any, op: Any, *args: Any, **kwargs: Any) -> None:
        generate(self, op, *args, **kwargs)
        line = self.lines[-1] if is_wanted(op) else None
        if isinstance(line, str) and line.startswith("aoti_torch_proxy_executor_call_function("):
            self.lines[-1] = f"AOTI_TORCH_ERROR_CODE_CHECK({line.removesuffix(';')});"

    wrapper.generate_fallback_kernel_with_runtime_lookup_aot = generate_checked


def before_aot_compile(inductor_entry: Any, prepare: Callable[[torch.nn.Module], None]) -> None:
    compile_aot = inductor_entry.compile_fx_aot

    @functools.wraps(compile_aot)
    def prepare_and_compile(model: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
        prepare(model)
        return compile_aot(model, *args, **kwargs)

    inductor_entry.compile_fx_aot = prepare_and_compile


# DTensor


def set_dtensor_handler(op: Any, handler: Any) -> None:
    """`handler(op, args, kwargs)` then runs in place of DTensor's own dispatch."""
    from torch.distributed.tensor import DTensor

    DTensor._op_dispatcher._custom_op_handlers[op] = handler


def local_tensor(dtensor: Any) -> Tensor:
    """Unlike `to_local`, it is no autograd function, so it works below autograd."""
    local: Tensor = dtensor._local_tensor
    return local


def redistribute_local(local: Tensor, like: Any, placements: tuple[Any, ...]) -> Tensor:
    """Moves `local` from the placements of the DTensor `like`. It too works below autograd."""
    from torch.distributed.tensor._dtensor_spec import DTensorSpec
    from torch.distributed.tensor._redistribute import redistribute_local_tensor

    wanted = DTensorSpec(like.device_mesh, placements, like._spec.tensor_meta)
    return redistribute_local_tensor(local, like._spec, wanted)


def all_reduce(local: Tensor, kind: str, mesh: Any, dimension: int) -> Tensor:
    """Out of place, which a compiler can trace."""
    from torch.distributed import _functional_collectives as collectives

    total = collectives.all_reduce(local, kind, (mesh, dimension))
    return total.wait() if isinstance(total, collectives.AsyncCollectiveTensor) else total

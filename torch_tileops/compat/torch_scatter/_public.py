"""What every public function does around its work. TorchScript could compile none of it."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

from torch.fx import Proxy

from ._errors import COUNTERPARTS

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def public(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Gives errors torch_scatter's types too, and makes the call one node under ``torch.fx``."""

    def call(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        try:
            return function(*args, **kwargs)
        except (IndexError, ValueError, TypeError) as error:
            # A proxy fails the check for a tensor. Looking only now costs good calls nothing.
            for argument in (*args, *kwargs.values()):
                if isinstance(argument, Proxy):
                    node = argument.tracer.create_proxy("call_function", call, args, kwargs)
                    return cast(_Result, node)
            if type(error) not in COUNTERPARTS:
                raise
            counterpart = COUNTERPARTS[type(error)](*error.args)
            raise counterpart.with_traceback(error.__traceback__) from None

    # torch.compile limits its compilations per code object, so each function needs its own.
    call.__code__ = call.__code__.replace(co_name=function.__name__)
    functools.update_wrapper(call, function)
    vars(call)["__prepare_scriptable__"] = lambda: function
    return call

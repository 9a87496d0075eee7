"""Compiling with every rewrite, and running a stock pattern."""

import functools

import torch
import torch._inductor.compile_fx

always = functools.partial(
    torch.compile, backend="tileops", fullgraph=True, options={"tileops.always": True}
)


def with_gradients(function, inputs):
    results = function(inputs)
    results = results if isinstance(results, list) else [results]
    loss = sum(r.sin().sum() for r in results if r.requires_grad)
    if not torch.is_tensor(loss):
        return results
    return [*results, *torch.autograd.grad(loss, inputs[:3], materialize_grads=True)]

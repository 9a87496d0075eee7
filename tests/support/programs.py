"""The samples of each family as one program, since compiling each alone would take minutes.

A program takes the operands `x`, `index` and `table`, and changes none of them.
"""

import pytest
import torch

from tests.support import samples


def program_of(name, family):
    def program(x, index, table):
        return samples.run(family, x, index, table)

    program.__name__ = name
    return program


reductions = program_of("reductions", samples.REDUCTIONS)
statistics = program_of("statistics", samples.STATISTICS)
messages = program_of("messages", samples.MESSAGES)
binning = program_of("binning", samples.BINNING)
exact = program_of("exact", samples.EXACT)
atomics = program_of("atomics", samples.ATOMICS)
inferred_sizes = program_of("inferred_sizes", samples.INFERRED_SIZES)

SIZED = [reductions, statistics, messages, binning, exact, atomics]
ALL = [*SIZED, inferred_sizes]


def over(programs):
    return pytest.mark.parametrize("program", programs, ids=lambda program: program.__name__)


def inputs(device, length=20, bins=6, dtype=torch.float32):
    options = {"dtype": dtype, "device": device, "requires_grad": True}
    x, table = (torch.randn(rows, 4, **options) for rows in (length, bins))
    return x, torch.randint(bins, (length,), dtype=torch.int8, device=device), table


def with_gradients(program, *inputs):
    """A program's results, and then the gradients of a loss on all of them."""
    results = program(*inputs)
    loss = sum(r.sin().sum() for r in results if r.is_floating_point())
    leaves = [i for i in inputs if torch.is_tensor(i) and i.requires_grad]
    return *results, *torch.autograd.grad(loss, leaves, materialize_grads=True)


def assert_same(found, expected):
    torch.testing.assert_close(tuple(found), tuple(expected), atol=1e-4, rtol=1e-4)


def flat_loss(program, index):
    def loss(x, table):
        return sum(r.sin().sum() for r in program(x, index, table) if r.is_floating_point())

    return loss

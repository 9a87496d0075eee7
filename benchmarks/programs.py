"""Times programs that know nothing of this package, without `enable()` and with it."""

import argparse
from collections.abc import Callable

import torch
from torch import Tensor, nn

from . import report
from .data import draw_index
from .measure import relative_error
from .options import add_machine_options, chosen_machine
from .timing import stock_and_enabled
from .workload import Call

Compile = Callable[[Call], Call]


def _step(forward: Call, *leaves: Tensor) -> Call:
    """The forward and backward pass of a loss with a fixed gradient."""
    gradient = torch.randn_like(forward())
    return lambda: torch.autograd.grad(forward(), leaves, gradient)


def force_field(share: float, device: torch.device, compile: Compile) -> Call:
    """A loss on forces needs a second derivative, which cannot be compiled."""
    atoms, width = int(16_384 * share), 128
    i = torch.arange(atoms, device=device).repeat_interleave(48)
    j = (i + 1 + torch.randint_like(i, atoms - 1)) % atoms
    positions = torch.rand(atoms, 3, device=device, requires_grad=True)
    features, centres = torch.randn(atoms, width, device=device), torch.rand(32, device=device)
    filters = nn.ModuleList(nn.Linear(32, width) for _ in range(3)).to(device)
    updates = nn.ModuleList(nn.Linear(width, width) for _ in range(3)).to(device)

    def step() -> tuple[Tensor, ...]:
        distances = (positions[i] - positions[j]).norm(dim=1, keepdim=True)
        basis, h = (-((distances - centres) ** 2)).exp(), features
        for filter, update in zip(filters, updates, strict=True):
            h = h + update(torch.zeros_like(h).index_add_(0, i, h[j] * filter(basis)) / 48).tanh()
        (forces,) = torch.autograd.grad(h.sum(), positions, create_graph=True)
        return torch.autograd.grad(forces.square().mean(), list(filters.parameters()))

    return step


def experts(share: float, device: torch.device, compile: Compile) -> Call:
    tokens, width = int(16_384 * share), 2048 if device.type != "cpu" else 256
    routes = draw_index("even", [8 * tokens], tokens, device)[:, None].expand(-1, width)
    options = {"device": device, "dtype": torch.bfloat16}
    x = torch.randn(tokens, width, **options).requires_grad_()  # type: ignore[call-overload]
    weights = (x.new_empty(32, width, width).normal_() / width**0.5).requires_grad_()

    def forward() -> Tensor:
        outputs = x.gather(0, routes).view(32, -1, width).bmm(weights).flatten(0, 1)
        return torch.zeros_like(x).scatter_add(0, routes, outputs)

    return _step(compile(forward), x, weights)


def hash_grid(share: float, device: torch.device, compile: Compile) -> Call:
    table = torch.randn(int(2**19 * share), 2, device=device, requires_grad=True)
    index = draw_index("graph", [int(2**23 * share)], len(table), device)
    return _step(compile(lambda: table[index]), table)


def embedding(share: float, device: torch.device, compile: Compile) -> Call:
    layer = nn.Embedding(int(128_256 * share), 2048, device=device)
    tokens = draw_index("zipf", [int(32_768 * share)], layer.num_embeddings, device)
    return _step(compile(lambda: layer(tokens)), layer.weight)


def superpixels(share: float, device: torch.device, compile: Compile) -> Call:
    pixels = int(512 * 16 * share) * 32
    x = torch.randn(8, 64, pixels, device=device, requires_grad=True)
    segments = draw_index("uniform", [8, 1, pixels // 32], 256, device).repeat_interleave(32, 2)

    def forward() -> Tensor:
        means = x.new_zeros(8, 64, 256)
        return means.scatter_reduce(2, segments.expand_as(x), x, "mean", include_self=False)

    return _step(compile(forward), x)


def confusion(share: float, device: torch.device, compile: Compile) -> Call:
    label = draw_index("zipf", [int(2**25 * share) // 64], 19, device).repeat_interleave(64)
    is_right = torch.rand(label.shape, device=device) < 0.9
    guess = label.where(is_right, torch.randint_like(label, 19))
    return compile(lambda: torch.bincount(label * 19 + guess, minlength=19 * 19))


PROGRAMS = {
    f.__name__: f for f in (force_field, experts, hash_grid, embedding, superpixels, confusion)
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.programs", description=__doc__)
    parser.add_argument("programs", nargs="*", default=list(PROGRAMS), help=", ".join(PROGRAMS))
    parser.add_argument("--compile", action="store_true", help="under plain torch.compile")
    parser.add_argument("--deterministic", action="store_true", help="in deterministic mode")
    add_machine_options(parser)
    arguments = parser.parse_args()
    device, share = chosen_machine(parser, arguments)
    torch.set_float32_matmul_precision("high")
    torch.use_deterministic_algorithms(arguments.deterministic)
    print(f"{report.describe_machine(device)}\n")
    print(
        "| program | stock, ms | enabled, ms | gain | difference |\n| --- | --- | --- | --- | --- |"
    )
    for name in arguments.programs:
        if name not in PROGRAMS:
            parser.error(f"there is no program '{name}'; choose among {', '.join(PROGRAMS)}")
        torch.manual_seed(0)
        step = PROGRAMS[name](share, device, torch.compile if arguments.compile else lambda f: f)
        results, (stock, ours) = stock_and_enabled(step, device)
        difference = relative_error(results[1], results[0])
        figures = f"{1e3 * stock:.3g} | {1e3 * ours:.3g} | {stock / ours:.2f} | {difference:.0e}"
        print(f"| {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()

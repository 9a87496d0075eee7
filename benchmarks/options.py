"""The options that the benchmark commands share."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import torch
from torch.cuda import green_contexts

PEERS = ["scatter", "index_add", "bincount", "inductor", "torch_scatter", "triton", "sort"]
PEERS += ["segment_reduce", "segment_csr", "sparse_csr", "index_select", "partitioned"]
PEERS += ["bulk_stand_in", "embedding_bag", "histc", "embedding", "indexing", "packed"]
PEERS += ["inductor_sort"]
SCATTER_STRATEGIES = ["table", "global", "grouped", "partition", "vector", "owner", "integer"]
STRATEGIES = [*SCATTER_STRATEGIES, "windows", "slabs"]


def add_case_options(parser: ArgumentParser) -> None:
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="default: all")
    parser.add_argument("--strategy", choices=STRATEGIES, help="force it on every call it fits")
    parser.add_argument("--graph", action="store_true", help="time every case in a CUDA graph")
    parser.add_argument("--out", type=Path, default=Path("results"), help="for JSON and the plot")


def add_machine_options(parser: ArgumentParser, has_sizes: bool = True) -> None:
    default_device = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "cuda"], default=default_device)
    if has_sizes:
        parser.add_argument("--share", type=float, help="scales the sizes; default 1, CPU 1/16")
    parser.set_defaults(share=None)
    parser.add_argument("--processors", type=int, help="run in a green context of this many SMs")


def chosen_machine(parser: ArgumentParser, arguments: Namespace) -> tuple[torch.device, float]:
    """The device, and the share of each case's full size."""
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda needs a GPU, but PyTorch sees none")
    device = torch.device(arguments.device)
    if arguments.processors:
        torch.empty(1, device=device)  # A green context needs the usual one.
        arguments.context = green_contexts.GreenContext.create(arguments.processors, 0)
        arguments.context.set_context()
        torch.cuda.set_stream(arguments.context.Stream())
    return device, arguments.share or (1 / 16 if device.type == "cpu" else 1)

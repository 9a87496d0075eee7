"""Times what PyTorch Geometric does around its layers, without `enable()` and with it."""

import argparse

import torch
from torch import Tensor
from torch_geometric import nn, utils
from torch_geometric.nn.conv import gcn_conv

from . import report
from .models import ARXIV, CORA, draw_graph
from .options import add_machine_options, chosen_machine
from .timing import stock_and_enabled
from .workload import Call

_POOLS = 128


def calls(x: Tensor, edges: Tensor) -> dict[str, Call]:
    nodes = len(x)
    batch = torch.arange(nodes, device=x.device) * _POOLS // nodes
    return {
        "gcn_norm": lambda: gcn_conv.gcn_norm(edges, None, nodes)[1],
        "remove_self_loops": lambda: utils.remove_self_loops(edges)[0],
        "add_self_loops": lambda: utils.add_self_loops(edges, num_nodes=nodes)[0],
        "degree": lambda: utils.degree(edges[1], nodes),
        "global_mean_pool": lambda: nn.global_mean_pool(x, batch, _POOLS),
    }


def compare(call: Call, device: torch.device) -> list[str]:
    results, (stock, ours) = stock_and_enabled(call, device)
    torch.testing.assert_close(results[1], results[0])
    return [f"{1e6 * ours:.0f}", f"{stock / ours:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.edges", description=__doc__)
    add_machine_options(parser)
    device, share = chosen_machine(parser, parser.parse_args())
    torch.manual_seed(0)
    large, small = calls(*draw_graph(ARXIV, share, device)), calls(*draw_graph(CORA, 1, device))
    rows = [[name, *compare(large[name], device), *compare(small[name], device)] for name in large]
    columns = ["function", "arxiv, µs", "speed-up", "cora, µs", "speed-up"]
    print(f"{report.describe_machine(device)}\n\n{report.markdown(columns, rows)}")


if __name__ == "__main__":
    main()

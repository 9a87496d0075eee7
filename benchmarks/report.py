"""Results as a Markdown table, JSON and a plot."""

import dataclasses
import json
import platform
import statistics
from pathlib import Path

import torch

from .measure import Result

_COLUMNS = ["case", "ms", "floor", "x floor", "fastest peer", "speed-up", "error", "MB"]


def _row(result: Result) -> list[str]:
    peer = result.fastest_peer
    return [
        result.name,
        f"{result.ms:.{3 if result.ms >= 0.1 else 4}f}",
        f"{result.floor_ms:.3f}",
        f"{result.ms / result.floor_ms:.2f}",
        f"{result.peer_ms[peer]:.4g} {peer}" if peer else "",
        f"{result.speed_up:.2f}" if peer else "",
        f"{result.error:.0e}" if result.error else "0",
        f"{result.workspace_mb:.1f}",
    ]


def markdown(columns: list[str], body: list[list[str]]) -> str:
    rows = [columns, ["---"] * len(columns), *body]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def describe_machine(device: torch.device) -> str:
    if device.type == "cpu":
        hardware = f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
    else:
        hardware = torch.cuda.get_device_name(device)
    return f"{hardware}, PyTorch {torch.__version__}"


def table(results: list[Result]) -> str:
    return markdown(_COLUMNS, list(map(_row, results)))


def summary(results: list[Result]) -> str:
    gap = statistics.geometric_mean(result.ms / result.floor_ms for result in results)
    text = f"Geometric mean: {gap:.2f} x floor"
    if gains := [result.speed_up for result in results if result.speed_up]:
        text += f", {statistics.geometric_mean(gains):.1f} x faster than the fastest peer"
    return f"{text}."


def write_json(path: Path, machine: str, results: list[Result]) -> None:
    cases = [dataclasses.asdict(result) for result in results]
    path.write_text(json.dumps({"machine": machine, "cases": cases}, indent=1) + "\n")


def write_plot(path: Path, machine: str, results: list[Result]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.4 + 0.32 * len(results)), layout="constrained")
    axes = figure.subplots()
    ours = [result.ms / result.floor_ms for result in results]
    peers = {
        row: min(r.peer_ms.values()) / r.floor_ms for row, r in enumerate(results) if r.peer_ms
    }
    for row, peer in peers.items():
        axes.plot([ours[row], peer], [row, row], color="lightgray", zorder=1)
    axes.scatter(ours, range(len(results)), label="torch_tileops")
    axes.scatter(list(peers.values()), list(peers), label="fastest peer", marker="s")
    axes.set_yticks(range(len(results)), [result.name for result in results])
    axes.axvline(1, color="black", linewidth=1, label="memory floor")
    axes.set(xscale="log", xlabel="time over the memory floor (lower is better)")
    axes.xaxis.set_major_formatter("{x:g} x")
    axes.set_title(machine, fontsize="medium")
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)

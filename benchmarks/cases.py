"""The named cases. Sizes are those for a GPU; the CPU runs a sixteenth of the entries.

In a name, `det` is `deterministic=True`, `hot` puts every entry in one bin, and `long` has an
int64 index. `arxiv` and `products` have as many nodes as the Open Graph Benchmark's graphs.
"""

from dataclasses import replace

import torch

from .atomics import Slots, Tiles
from .graphs import Graph
from .points import float_histogram, voxel_pool, z_buffer
from .scatters import Bins, Counts, N, TableUpdate, confusion, gbdt
from .steps import Bags, Experts, Messages, bev_pool
from .workload import Case

FEW_BINS = [
    Case("bins16", Bins(16, torch.int8)),
    Case("bins16_hot", Bins(16, torch.int8, "hot")),
    Case("bins16_bf16", Bins(16, torch.int8, dtype=torch.bfloat16)),
    Case("bins16_det", Bins(16, torch.int8, deterministic=True)),
    Case("bins100_mean", Bins(100, torch.int8, "zipf", "mean")),
    Case("bins100_max", Bins(100, torch.int8, reduce="amax")),
    Case("bins256", Bins(256, torch.uint8)),
    Case("bins4k_zipf", Bins(4096, torch.int16, "zipf")),
    Case("bins32k", Bins(32_000, torch.int16)),
    Case("count256", Counts(256, torch.uint8, 4 * N)),
    Case("confusion", confusion),
    Case("gbdt", gbdt),
]

# The same kind of work in other shapes, so that tuning does not fit the cases above alone.
VARIANTS = [
    Case("bins2_long", Bins(2, torch.int64)),
    Case("bins50_f16", Bins(50, torch.int8, dtype=torch.float16)),
    Case("bins200_f64", Bins(200, torch.uint8, dtype=torch.float64)),
    Case("bins256_zipf", Bins(256, torch.uint8, "zipf")),
    Case("bins1k_int", Bins(1000, torch.int32, dtype=torch.int32)),
    Case("bins1k_sorted", Bins(1000, torch.int16, is_sorted=True)),
    Case("bins10k_max", Bins(10_000, torch.int16, "zipf", "amax")),
    Case("bins32k_zipf", Bins(32_000, torch.int16, "zipf")),
    Case("bins32k_hot", Bins(32_000, torch.int16, "hot")),
    Case("bins32k_f64", Bins(32_000, torch.int16, dtype=torch.float64)),
    Case("count20k_zipf", Counts(20_000, torch.int16, 2 * N, "zipf")),
    Case("count100_long", Counts(100, torch.int64, N)),
    Case("rows3", Bins(64, torch.uint8, length=N // 4, width=3)),
    Case("rows16", Bins(1000, torch.int16, "zipf", length=N // 16, width=16)),
    Case("rows64", Bins(256, torch.uint8, length=N // 32, width=64)),
    Case("batched", Bins(50, torch.int8, length=N // 500, batch=500)),
    Case("million", Bins(100, torch.int8, length=2**20)),
    Case("million_20k", Bins(20_000, torch.int16, length=2**20)),
    Case("small", Bins(100, torch.int8, length=30_000)),
]

LENGTH_AND_BINS = ("length", "bins")
ARXIV = Bins(169_343, torch.int32, "graph", length=2_315_598, width=128, shrinks=LENGTH_AND_BINS)
ARXIV_GRAPH = Graph(ARXIV.length, ARXIV.bins, 128)

ROWS = [
    Case("bins1m", Bins(2**20, torch.int32)),
    Case("bins1m_zipf", Bins(2**20, torch.int32, "zipf")),
    Case("bins64m", Bins(2**26, torch.int32, shrinks=LENGTH_AND_BINS)),
    Case("arxiv", ARXIV),
    Case("arxiv_plan", replace(ARXIV, has_plan=True)),
    Case("arxiv_det", replace(ARXIV, deterministic=True)),
    Case("arxiv_bf16", replace(ARXIV, dtype=torch.bfloat16)),
    Case("arxiv_sorted", replace(ARXIV, is_sorted=True, has_plan=True)),
    Case("arxiv_max", replace(ARXIV, reduce="amax")),
    Case("arxiv_max_train", ARXIV_GRAPH.max_training),
    Case("products", replace(ARXIV, bins=2_449_029, length=2**24, width=100)),
    Case("kmeans", Bins(256, torch.uint8, length=2**22, width=64)),
    Case(
        "moe",
        Bins(
            16_384,
            torch.int16,
            "even",
            dtype=torch.bfloat16,
            length=2**17,
            width=4096,
            shrinks=LENGTH_AND_BINS,
        ),
    ),
    Case("embedding", Bins(50_257, torch.uint16, "zipf", length=2**18, width=1024)),
    Case("forces", replace(ARXIV, length=2**25, width=3)),
    Case("gather", ARXIV_GRAPH.gather),
    Case("propagate", ARXIV_GRAPH.propagate),
    Case("softmax", replace(ARXIV_GRAPH, width=8).softmax),
    Case(
        "pooling",
        Bins(128, torch.int8, "even", length=2304, width=128, is_sorted=True, shrinks=()),
    ),
]

ROW_VARIANTS = [
    Case("bins256_det", Bins(256, torch.uint8, deterministic=True)),
    Case("bins200k", Bins(200_000, torch.int32)),
    Case("bins1m_hot", Bins(2**20, torch.int32, "hot")),
    Case("bins1m_sorted", Bins(2**20, torch.int32, is_sorted=True)),
    Case("bins1m_max", Bins(2**20, torch.int64, "zipf", "amax")),
    Case("bins1m_f64", Bins(2**20, torch.int32, "zipf", dtype=torch.float64, length=N // 4)),
    Case("bins1m_short", Bins(2**20, torch.int32, length=2**21)),
    Case("arxiv_hot", replace(ARXIV, skew="hot")),
    Case("arxiv_mean", replace(ARXIV, reduce="mean")),
    Case("arxiv_odd", replace(ARXIV, width=75)),
    Case("arxiv_f64", replace(ARXIV, width=64, dtype=torch.float64)),
    Case("arxiv_int", replace(ARXIV, dtype=torch.int32)),
    Case("arxiv_small", replace(ARXIV, length=100_000, bins=10_000)),
    Case("graph16", replace(ARXIV, length=2**24, width=16)),
    Case("graph32", replace(ARXIV, length=2**23, width=32)),
    Case("points_zipf", replace(ARXIV, skew="zipf", length=2**24, width=4)),
    Case("arxiv_planning", ARXIV_GRAPH.planning),
    Case("planning32m", Graph(2**25, 2**21, 1).planning),
    Case("gather1", Graph(N, 1000, 1).gather),
    Case("gather16", Graph(2**24, 169_343, 16).gather),
]

_NAMED = {case.name: case.make for case in FEW_BINS + ROWS if isinstance(case.make, Bins)}
_SUMS = ["bins16", "bins256", "bins4k_zipf", "bins32k", "bins1m", "forces", "arxiv"]
_NORMAL = {name: replace(_NAMED[name], spread=0) for name in _SUMS}
_NORMAL["bins4k_spread"] = Bins(4096, torch.int16, spread=20)
LEVELS = [
    case
    for name, shape in _NORMAL.items()
    for case in (
        Case(f"{name}_normal", shape),
        Case(f"{name}_normal_det", replace(shape, deterministic=True)),
        Case(f"{name}_exact", replace(shape, exact=True)),
    )
]

MOLECULES = Bins(3300, torch.int32, "even", length=7000, width=300, shrinks=())
READOUT = Bins(128, torch.int16, "graph", length=3300, width=300, is_sorted=True, shrinks=())
SAMPLED = Bins(26_000, torch.int32, "graph", length=400_000, width=128, shrinks=LENGTH_AND_BINS)

_EVERYDAY = {
    "cora": replace(MOLECULES, bins=2708, skew="graph", length=13_264, width=16),
    "molecules": MOLECULES,
    "molecules_det": replace(MOLECULES, deterministic=True),
    "readout": READOUT,
    "readout_mean": replace(READOUT, reduce="mean"),
    "atom_forces": Bins(4000, torch.int32, length=200_000, width=3, shrinks=()),
    "sampled": replace(SAMPLED, is_sorted=True),
    "sampled_max": replace(SAMPLED, bins=10_000, reduce="amax", length=100_000, width=64),
    "degree": replace(ARXIV, length=2_000_000, width=None),
    "loss_per_sample": Bins(64, torch.int8, length=32_768, is_sorted=True, shrinks=()),
    "decode_combine": Bins(
        128, torch.int16, "even", dtype=torch.bfloat16, length=1024, width=4096, shrinks=()
    ),
    "pillars": replace(SAMPLED, bins=30_000, reduce="amax", length=300_000, width=64),
}
EVERYDAY = [Case(name, shape, is_brief=True) for name, shape in _EVERYDAY.items()]

_EVERYDAY_VARIANTS = {
    "sparse_mean": replace(
        SAMPLED, bins=621_555, skew="uniform", reduce="mean", length=3975, width=33
    ),
    "wide_zipf": replace(
        SAMPLED, bins=2101, skew="zipf", dtype=torch.bfloat16, length=1707, width=3000
    ),
    "sorted_pairs": Bins(
        1000, torch.int32, reduce="mean", length=40_000_000, width=2, is_sorted=True
    ),
}
EVERYDAY_VARIANTS = [Case(name, shape, is_brief=True) for name, shape in _EVERYDAY_VARIANTS.items()]

IN_PLACE = [
    Case("table_update", TableUpdate(2**23, 2**17, 128)),
    Case("table_update_det", TableUpdate(2**23, 2**17, 128, deterministic=True)),
]

EXPERTS = Experts(16_384, 4096, 8)
HEADS = Messages(ARXIV.bins, ARXIV.length, (4, 64), weighted_axes=1)

JOBS = [
    Case("moe_dispatch", EXPERTS.dispatch),
    Case("moe_combine", EXPERTS.combine),
    Case("bags", Bags(16_384, 20, 2**22, 128, "zipf", learns_weights=True)),
    *IN_PLACE,
    Case("max_messages", Messages(ARXIV.bins, ARXIV.length, (256,), reduce="amax")),
    Case("head_messages", HEADS),
    Case("filter_messages", Messages(16_384, 786_432, (128,), "uniform", weighted_axes=1)),
    Case("edge_scores", HEADS.scores),
    Case("bev_pool", bev_pool),
    Case("hash_grid", Bags(2**22, 8, 2**23, 2, "uniform", learns_weights=False)),
    Case("voxel_pool", voxel_pool),
    Case("float_histogram", float_histogram),
    Case("z_buffer", z_buffer),
]

ATOMICS = [
    Case("slots64", Slots(64, torch.int8, N // 2)),
    Case("slots64_det", Slots(64, torch.int8, N // 2, deterministic=True)),
    Case("slots1m", Slots(2**20, torch.int32, N // 4)),
    Case("tiles", Tiles(65_536, 64, 2048)),
]

ATOMIC_VARIANTS = [
    Case("slots64_hot", Slots(64, torch.int8, N // 2, "hot")),
    Case("slots64_f32", Slots(64, torch.int8, N // 2, dtype=torch.float32)),
    Case("slots4k", Slots(4096, torch.int16, N // 4)),
    Case("slots1k_det", Slots(1000, torch.int16, N // 4, "zipf", deterministic=True)),
    Case("slots1m_zipf", Slots(2**20, torch.int32, N // 4, "zipf")),
    Case("slots1m_det", Slots(2**20, torch.int32, N // 4, "zipf", deterministic=True)),
    Case("slots_small", Slots(8, torch.int8, 8192, deterministic=True)),
    Case("tiles_det", Tiles(65_536, 64, 2048, deterministic=True)),
    Case("tiles8", Tiles(2**21, 8, 1024)),
    Case("tiles_sparse", Tiles(8192, 32, 8192)),
]

GROUPS = {
    "few_bins": FEW_BINS,
    "variants": VARIANTS,
    "rows": ROWS,
    "row_variants": ROW_VARIANTS,
    "levels": LEVELS,
    "everyday": EVERYDAY,
    "everyday_variants": EVERYDAY_VARIANTS,
    "in_place": IN_PLACE,
    "jobs": JOBS,
    "atomics": ATOMICS,
    "atomic_variants": ATOMIC_VARIANTS,
}

"""Scripted, traced and ONNX graphs of torch_scatter's interface: stock ops, and free sizes."""

import io
import zipfile
from dataclasses import replace
from math import inf, nan

import pytest
import torch

from tests.compat.torch_scatter.cases import BINS, NAMES, Case, assert_agree, cases, ours, plain

pytestmark = [
    pytest.mark.backends("cpu", "cuda"),
    pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="needs TorchScript"),
    pytest.mark.filterwarnings("error::torch.jit.TracerWarning"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
]


def reloaded(graph):
    """Through an archive, which must name no operator but PyTorch's."""
    file = io.BytesIO()
    torch.jit.save(graph, file)
    with zipfile.ZipFile(file) as archive:
        code = b"".join(archive.read(name) for name in archive.namelist() if name.endswith(".py"))
    assert b"def forward" in code
    assert b"ops.torch_" not in code
    file.seek(0)
    return torch.jit.load(file)


class Call(torch.nn.Module):
    """A case as a function of tensors. `like` is `out`, or as long as `dim_size`, or unused."""

    def __init__(self, case):
        super().__init__()
        self.case = case

    def forward(self, src, index, like):
        options = dict(self.case.options)
        if "dim_size" in options:
            options["dim_size"] = like.size(0)
        if self.case.out is not None:
            options["out"] = like.clone()
        return getattr(ours, self.case.name)(src, index, **options)


def inputs_of(case):
    return case.src, case.index, case.src.new_zeros(BINS) if case.out is None else case.out


def smaller_inputs(case, size):
    """With `size` entries, each in a bin of its own."""
    src, index, like = inputs_of(case)
    axis = case.dim if index.dim() > 1 else 0
    steps = torch.arange(size + case.name.endswith("csr"), device=src.device)
    index = index.narrow(axis, 0, len(steps)).movedim(axis, -1) * 0 + steps
    like = like.narrow(0 if case.out is None else case.dim, 0, size)
    smaller = src.narrow(case.dim, 0, size), index.movedim(-1, axis), like
    return tuple(x.contiguous() for x in smaller)


def run_call(case, function):
    """As `case.run`, less `out`, which a `Call` keeps to itself."""
    like = inputs_of(case)[2]
    return replace(case, out=None, options={}).run(lambda src, index: function(src, index, like))


def expected_of(case):
    return {key: value for key, value in case.run(plain(case)).items() if key != "out"}


@pytest.fixture(autouse=True)
def _no_optimizer():
    """TorchScript would spend seconds on fusing graphs that run a few times."""
    with torch.jit.optimized_execution(False):
        yield


@pytest.mark.parametrize("name", NAMES)
def test_a_script_needs_only_pytorch(device, name):
    scripted = torch.jit.script(getattr(ours, name))
    reloaded(scripted)  # A saved function loses its defaults, so the cases run on the first.
    for case in list(cases(name, device))[::5]:
        narrow = replace(case, index=case.index.to(torch.int8))
        assert_agree(case, narrow.run(scripted), case.run(plain(case)))


@pytest.mark.parametrize("name", NAMES)
def test_a_trace_needs_only_pytorch_and_serves_other_sizes(device, name):
    for case in list(cases(name, device))[::11]:
        traced = torch.jit.trace(Call(case), smaller_inputs(case, 1), check_trace=False)
        assert_agree(case, run_call(case, reloaded(traced)), expected_of(case))


@pytest.mark.parametrize("how", ["script", "trace"])
@pytest.mark.parametrize(("rows", "edges"), [(10, 30), (3, 0)])
def test_a_layer_runs_on_other_graphs(device, how, rows, edges):
    def layer(x, e):
        return ours.scatter_add(x[e[0]], e[1], dim=0, dim_size=x.size(0))

    example = torch.ones(6, 2, device=device), torch.randint(6, (2, 8), device=device)
    recorded = reloaded(
        torch.jit.trace(layer, example) if how == "trace" else torch.jit.script(layer)
    )
    x, e = torch.randn(rows, 4, device=device), torch.randint(rows, (2, edges), device=device)
    torch.testing.assert_close(recorded(x, e), torch.zeros_like(x).index_add(0, e[1], x[e[0]]))


def test_a_trace_follows_a_size_that_is_computed_from_values(device):
    def pool(x, batch):
        return ours.scatter_add(x, batch, dim_size=batch.max() + 2)

    x, batch = torch.ones(3, device=device), torch.tensor([0, 2, 2], device=device)
    assert torch.jit.trace(pool, (x[:1], batch[:1]))(x, batch).tolist() == [1, 0, 2, 0]


@pytest.mark.parametrize("name", NAMES)
def test_a_script_takes_no_entries(device, name):
    src, index = torch.zeros(0, device=device), torch.zeros(0, dtype=torch.int64, device=device)
    function = getattr(ours, name)
    torch.testing.assert_close(torch.jit.script(function)(src, index), function(src, index))


@pytest.mark.parametrize(
    ("name", "src", "index"),
    [
        ("scatter_max", [5.0, 5, -inf, 1, nan, nan], [0, 0, 1, 3, 3, 3]),
        ("scatter_min", [5.0, 5, inf, 1, nan, nan], [0, 0, 1, 3, 3, 3]),
        ("scatter_mul", [0.0, 3, 5], [1, 1, 1]),
        ("scatter_softmax", [-inf, -inf, 1e30, 1e30, -inf], [0, 0, 2, 2, 2]),
        ("scatter_log_softmax", [-inf, -inf, 1e30, 1e30], [0, 0, 2, 2]),
        ("scatter_logsumexp", [-inf, -inf, 1e30, -inf], [0, 0, 2, 2]),
        ("scatter_std", [0.1, 0.1, 0.1, 7, 1e4, 1e4 + 1], [0, 0, 0, 1, 3, 3]),
        ("segment_mean_csr", [nan, 2, 4, nan], [1, 1, 3]),
        ("segment_max_csr", [nan, 2, 4, nan], [1, 1, 3]),
        ("segment_mean_csr", [9, -3, -4, 9], [1, 3]),
        ("gather_csr", [5.0, 6], [1, 2, 4]),
    ],
)
def test_a_script_treats_odd_values_as_eager_code_does(device, name, src, index):
    case = Case(name, torch.tensor(src, device=device), torch.tensor(index, device=device), 0, {})
    function = getattr(ours, name)
    assert_agree(case, case.run(torch.jit.script(function)), case.run(function), equal_nan=True)


@pytest.mark.parametrize(
    ("name", "src", "dtype", "expected"),
    [
        ("scatter_mean", [2**62, 2**62, 2**62 + 4], torch.int64, 2**62 + 1),
        ("scatter_mean", [100, 100, 101], torch.int8, 100),
        ("scatter_mean", [3] * 70_000, torch.float16, 3),
        ("scatter_std", [1e20, 2e20, 3e20], torch.float32, 1e20),
        ("scatter_std", [1e-25, 2e-25, 3e-25], torch.float32, 1e-25),
    ],
    ids=lambda value: "values" if isinstance(value, list) else str(value),
)
def test_a_script_keeps_the_range_of_its_type(device, name, src, dtype, expected):
    src = torch.tensor(src, dtype=dtype, device=device)
    found = torch.jit.script(getattr(ours, name))(src, torch.zeros_like(src, dtype=torch.int64))
    tolerance = 1e-6 if dtype.is_floating_point else 0
    torch.testing.assert_close(found, src.new_tensor([expected]), atol=0, rtol=tolerance)


@pytest.mark.backends("cpu")  # Stock ops abort on a GPU.
@pytest.mark.parametrize(
    ("name", "index", "error", "message"),
    [
        ("scatter_add", [0, -1, 1], RuntimeError, "index -1 is out of bounds"),
        ("gather_coo", [3], RuntimeError, "index 3 is out of bounds"),
        ("segment_csr", [0, 4], RuntimeError, "out of bounds"),
        ("segment_csr", [0, 2, 1], RuntimeError, "out of bounds"),
        ("scatter_add", [0.0, 1, 1], torch.jit.Error, "index must be of an integer type"),
    ],
)
def test_a_script_refuses_a_bad_index(device, name, index, error, message):
    with pytest.raises(error, match=message):
        torch.jit.script(getattr(ours, name))(torch.ones(3), torch.tensor(index))


def test_fx_records_a_call_as_one_node(device):
    def pool(x, index):
        return ours.scatter_max(x, index, dim_size=x.size(0))[0]

    traced = torch.fx.symbolic_trace(pool)
    assert ours.scatter_max in [node.target for node in traced.graph.nodes]
    x, index = torch.tensor([1.0, 3, 2], device=device), torch.tensor([1, 1, 0], device=device)
    assert traced(x, index).tolist() == [2, 3, 0]


class Calls(torch.nn.Module):
    """Several cases in one model, because each export takes long."""

    def __init__(self, chosen):
        super().__init__()
        self.calls = torch.nn.ModuleList(map(Call, chosen))

    def forward(self, *inputs):
        results = [call(*inputs[3 * n : 3 * n + 3]) for n, call in enumerate(self.calls)]
        return [x for result in results for x in (result if type(result) is tuple else [result])]


def check_onnx(chosen, dynamo, path):
    """Exports at a small size, and runs at the cases' own."""
    runtime = pytest.importorskip("onnxruntime")
    examples = tuple(x.clone() for case in chosen for x in smaller_inputs(case, 2))
    inputs = {f"x{n}": x for n, x in enumerate(x for case in chosen for x in inputs_of(case))}
    free = [
        [axis for axis in range(x.dim()) if x.size(axis) != example.size(axis)]
        for x, example in zip(inputs.values(), examples, strict=True)
    ]
    if dynamo:
        pytest.importorskip("onnxscript")
        shapes = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in free)
        options = {"dynamic_shapes": (shapes,), "optimize": False, "verbose": False}
    else:
        pytest.importorskip("onnx")
        named = zip(inputs, free, strict=True)
        options = {"dynamic_axes": {x: {n: f"{x}_{n}" for n in axes} for x, axes in named}}
    model = Calls(chosen).eval()
    torch.onnx.export(model, examples, path, input_names=list(inputs), dynamo=dynamo, **options)

    session = runtime.InferenceSession(path, providers=["CPUExecutionProvider"])
    found = session.run(None, {x.name: inputs[x.name].numpy() for x in session.get_inputs()})
    for case in chosen:
        expected = expected_of(case)
        expected = [expected["values"], *expected["arg"]]
        assert_agree(case, [torch.from_numpy(found.pop(0)) for _ in expected], expected)


@pytest.mark.backends("cpu")
def test_the_tracing_onnx_exporter(device, tmp_path):
    of_each = (list(cases(name, device, [torch.float32])) for name in NAMES)
    check_onnx([some[n % len(some)] for n, some in enumerate(of_each)], False, tmp_path / "m.onnx")


@pytest.mark.backends("cpu")
def test_the_default_onnx_exporter(device, tmp_path):
    places = {"scatter_add": 4, "scatter_mean": 3}  # with a given size, and an inferred one
    chosen = [list(cases(name, device, [torch.float32]))[n] for name, n in places.items()]
    check_onnx(chosen, True, tmp_path / "m.onnx")

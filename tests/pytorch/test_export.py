"""torch.export, and AOTInductor."""

import math

import pytest
import torch

import torch_tileops
from tests.support import programs
from tests.support.processes import run_python
from tests.support.programs import assert_same, with_gradients

pytestmark = pytest.mark.backends("cpu", "cuda")


class Model(torch.nn.Module):
    def __init__(self, *parts):
        super().__init__()
        self.parts = parts

    def forward(self, x, index, table):
        return tuple(result for part in self.parts for result in part(x, index, table))


def exported(device, *parts, **options):
    length, bins = torch.export.Dim.DYNAMIC, torch.export.Dim.DYNAMIC
    shapes = {0: length}, {0: length}, {0: bins}
    inputs = programs.inputs(device)
    return torch.export.export(Model(*parts), inputs, dynamic_shapes=shapes, **options)


def reloaded(program, folder):
    torch.export.save(program, folder / "program.pt2")
    return torch.export.load(folder / "program.pt2")


@pytest.mark.parametrize("strict", [False, True])
@programs.over(programs.ALL)
def test_a_saved_program_runs_and_trains_at_other_sizes(device, tmp_path, program, strict):
    module = reloaded(exported(device, program, strict=strict), tmp_path).module()
    inputs = programs.inputs(device, 33, 9)
    assert_same(with_gradients(module, *inputs), with_gradients(program, *inputs))


@programs.over(programs.ALL)
def test_a_functional_program_is_saved_too(device, tmp_path, program):
    module = reloaded(exported(device, program).run_decompositions(), tmp_path).module()
    inputs = programs.inputs(device, 33, 9)
    with torch.no_grad():
        assert_same(module(*inputs), program(*inputs))


def test_a_plan_is_an_input(device, tmp_path):
    def pool(x, plan, table):
        return [torch_tileops.scatter(x, plan) + table]

    def inputs():
        x, index, table = programs.inputs(device)
        return x, torch_tileops.plan(index, 6), table

    module = reloaded(torch.export.export(Model(pool), inputs()), tmp_path).module()
    others = inputs()
    assert_same(module(*others), pool(*others))


def unusual_fills(x, index, table):
    bins, skip, canvas = table.shape[0] + 1, {"out_of_range": "skip"}, table.clone()
    torch_tileops.atomic_min(canvas, (index, 0), -math.inf)
    return (
        torch_tileops.scatter(x, index, 0, bins, "prod", fill_value=math.inf, dtype=torch.float64),
        torch_tileops.scatter(x, index, 0, bins, weight=x[:, 0] * 0, fill_value=-math.inf),
        torch_tileops.scatter_max(x, index, 0, bins, fill_value=-math.inf)[0],
        torch_tileops.gather(table, 0, index - 1, fill_value=math.nan, **skip).isnan(),
        torch_tileops.gather_tiles(canvas, (index, 1), (2, 3), fill_value=math.inf),
        canvas,
    )


def test_an_aotinductor_package_runs_in_another_process(device, tmp_path):
    parts = *programs.ALL, unusual_fills
    with torch.no_grad():
        package = torch._inductor.aoti_compile_and_package(
            exported(device, *parts), package_path=str(tmp_path / "model.pt2")
        )
        inputs = programs.inputs(device, 33, 9)
        torch.save(inputs, tmp_path / "inputs.pt")
        run_python(
            f"model = torch._inductor.aoti_load_package('{package}')\n"
            f"torch.save(model(*torch.load('{tmp_path}/inputs.pt')), '{tmp_path}/results.pt')"
        )
        assert_same(torch.load(tmp_path / "results.pt"), Model(*parts)(*inputs))


@pytest.mark.backends("cpu")
def test_an_error_stops_an_aotinductor_package(device, tmp_path, capfd):
    def pool(x, index, table):
        torch_tileops.scatter_reduce_(table, 0, index[0], x, "sum")
        return [torch_tileops.scatter(x, index[1], 0, 2)]

    def inputs(*index):
        return torch.ones(1), torch.tensor(index)[:, None], torch.zeros(2)

    program = torch.export.export(Model(pool), inputs(0, 1))
    path = torch._inductor.aoti_compile_and_package(program, package_path=f"{tmp_path}/model.pt2")
    package = torch._inductor.aoti_load_package(path)
    for index in (9, 1), (0, 9):
        with pytest.raises(RuntimeError) as raised:
            package(*inputs(*index))
        assert "index 9 at position 0" in f"{raised.value} {capfd.readouterr().err}"
    assert package(*inputs(0, 1))[0].tolist() == [0, 1]

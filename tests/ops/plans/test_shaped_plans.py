"""Plans of tuples and of indices that are not 1-D, and how plans travel."""

import io
import pickle

import pytest
import torch
from torch.utils.data import DataLoader

import torch_tileops as t
from tests.support import forms, reference
from tests.support.derivatives import check_derivatives
from tests.support.reference import assert_matches, random_values
from tests.support.strategies import forced

pytestmark = pytest.mark.sanitized


@pytest.mark.parametrize("strategy", [None, "grouped"])
@pytest.mark.parametrize("form", forms.COMMON.values(), ids=forms.COMMON)
def test_a_plan_stands_wherever_its_index_does(device, guarded_memory, form, strategy):
    index = form.make_index(device)
    made = t.plan(index, form.bins)
    assert isinstance(made, t.Plan)
    assert made.dim_size == form.bins
    src = random_values(form.src[::-1], torch.float64, device).permute(*range(len(form.src))[::-1])
    input = random_values(form.target, torch.float64, device)
    with forced(strategy):
        for reduce in "sum", "mean", "amax":
            expected = reference.scatter(src, index, form.dim, form.bins, reduce)
            assert_matches(t.scatter(src, made, form.dim, reduce=reduce), expected)
        assert_matches(t.gather(input, form.dim, made), reference.gather(input, form.dim, index))
        for op in t.scatter_max, t.scatter_softmax:
            torch.testing.assert_close(op(src, made, form.dim), op(src, index, form.dim, form.bins))
        assert torch.equal(t.bincount(made), t.bincount(index, form.bins))
        check_derivatives(
            lambda x: t.scatter(x, made, form.dim, reduce="mean"), src.requires_grad_()
        )


@pytest.mark.parametrize("shape", [(3, 40), (1, 40), (3, 1)], ids=str)
@pytest.mark.parametrize("dim", [0, 1])
def test_along_any_axis_and_broadcast(device, shape, dim):
    index = torch.randint(-1, 6, shape, device=device)
    src = random_values((3, 40), torch.float64, device).requires_grad_()
    made = t.plan(index, 5, out_of_range="skip")
    with forced("grouped"):
        found = t.scatter(src, made, dim)
    assert_matches(found, reference.scatter(src.detach(), index, dim, 5, "sum"))
    (gradient,) = torch.autograd.grad(found.sum(), src)
    assert torch.equal(gradient, ((index >= 0) & (index < 5)).double().expand_as(src))


def test_its_groups(device):
    rows = torch.tensor([[1, 0, 1], [0, 0, 1]], device=device)
    made = t.plan(rows, None)
    assert (made.order.tolist(), made.offsets.tolist()) == ([1, 0, 2, 3, 4, 5], [0, 1, 3, 5, 6])
    made = t.plan(tuple(rows), (2, 2))
    assert (made.order.tolist(), made.offsets.tolist()) == ([1, 0, 2], [0, 1, 1, 2, 3])
    assert t.plan(rows[:, :0], 2).check().offsets.tolist() == [0] * 5
    assert t.plan(rows[0, 0], 2).check().offsets.tolist() == [0, 0, 1]


def test_tuples_of_messages(device):
    parts = tuple(torch.randint(3, (2, 30), device=device))
    made, src = t.plan(parts, (3, 3)), torch.rand(3, 3, 4, dtype=torch.float64, device=device)
    expected = t.scatter(src, parts, 0, (3, 3), src_index=parts)
    torch.testing.assert_close(t.scatter(src, made, src_index=made), expected)
    check_derivatives(lambda x: t.scatter(x, made, src_index=made), src.requires_grad_())


def test_other_sizes_and_damage_are_refused(device):
    made = t.plan(tuple(torch.randint(2, (2, 9), device=device)), (2, 3))
    with pytest.raises(ValueError, match="has dim_size 2 x 3, but the call has 3 x 2 bins"):
        t.gather(torch.ones(3, 2, device=device), 0, made)
    made.order[:] = 0
    with pytest.raises(IndexError, match="damaged"):
        made.check()


def every_kind_of_plan():
    index = torch.tensor([[2, 0, 2], [1, 1, 0]], dtype=torch.int8)
    return [t.plan(index[0], 3), t.plan(index, 3), t.plan(tuple(index), (3, 2))]


def assert_same_plans(found, device):
    for one, expected in zip(found, every_kind_of_plan(), strict=True):
        assert one.device == device
        assert one.dim_size == expected.dim_size
        assert torch.equal(one.check().order.cpu(), expected.order)
        assert torch.equal(t.bincount(one).cpu(), t.bincount(expected))


def test_plans_are_stored():
    file = io.BytesIO()
    torch.save(every_kind_of_plan(), file)
    file.seek(0)
    assert_same_plans(torch.load(file, weights_only=True), torch.device("cpu"))
    assert_same_plans(pickle.loads(pickle.dumps(every_kind_of_plan())), torch.device("cpu"))


class Plans(torch.utils.data.Dataset):
    def __len__(self):
        return 3

    def __getitem__(self, number):
        return every_kind_of_plan()[number]


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_plans_come_from_a_worker(device):
    pins = device.type == "cuda"
    loaded = list(DataLoader(Plans(), batch_size=None, num_workers=1, pin_memory=pins))
    assert [one.order.is_pinned() for one in loaded] == [pins] * 3
    assert_same_plans([one.to(device, non_blocking=True) for one in loaded], device)


@pytest.mark.backends("cpu", "cuda")
def test_plans_move_with_a_data_object(device):
    from torch_geometric.data import Data

    data = Data(**dict(zip("abc", every_kind_of_plan(), strict=True)))
    if device.type == "cuda":
        assert data.pin_memory().a.offsets.is_pinned()
        assert data.cuda().a.device == device
        assert data.cpu().a.device.type == "cpu"
    assert_same_plans([data.to(device)[name] for name in "abc"], device)
    assert data.to("meta").c.index[1].is_meta


def test_a_plan_that_is_there_already_stays():
    for made in every_kind_of_plan():
        assert made.to("cpu") is made

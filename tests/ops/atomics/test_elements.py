"""The atomics on elements, against a loop over the lanes."""

import math
import re

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torch_tileops
from tests.support import atomic_reference as loops
from tests.support.atomic_reference import (
    UPDATES,
    assert_same_bits,
    padded,
    random_operand,
    types_of,
)
from tests.support.reference import FLOAT_TYPES, INDEX_TYPES, random_index, short_name
from tests.support.strategies import forced, last_strategy
from torch_tileops import atomic_add, atomic_and, atomic_cas, atomic_max, atomic_xchg

pytestmark = [pytest.mark.usefixtures("guarded_memory"), pytest.mark.sanitized]
FAMILIES = ["table", "global", "grouped"]


def check(update, target, parts, mask=None, is_ordered=False, value=None, **options):
    lanes = loops.lanes_of(target, parts, True if mask is None else mask)
    operands = [random_operand(lanes[0], target.dtype, target.device, update) for _ in range(2)]
    operands = [operands[0] if value is None else value, *operands[1:] * (update == "cas")]
    before = target.clone()
    op = getattr(torch_tileops, f"atomic_{update}")
    old = op(target, parts, *operands[::-1], mask=mask, deterministic=is_ordered, **options)
    if is_ordered:
        expected_target, expected_old = loops.run_in_order(update, before, lanes, *operands)
        assert_same_bits(old, expected_old)
        assert_same_bits(target, expected_target)
    else:
        assert (old.shape, old.dtype) == (lanes[0], target.dtype)
        loops.assert_some_order_explains(update, before, target, lanes, old, *operands)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("update", UPDATES)
def test_every_type(backend, device, update, family):
    for dtype in types_of(update):
        target = random_operand((23,), dtype, device, update)
        index = random_index((1300,), -2, 25, torch.int8, device)
        with forced(family):
            check(update, target, (index,), is_ordered=family != "global")
    has_no_table = family == "table" and update in ("xchg", "cas")
    if backend == "cpu":
        assert last_strategy() == ("global" if has_no_table or family == "grouped" else family)
    else:
        assert last_strategy() == ("grouped" if has_no_table else family)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("cells", [7, 20_000])
def test_subnormal_sums_are_kept(device, family, cells):
    start, steps = (torch.randint(-3, 4, (size,), device=device) for size in (cells, 3000))
    index = random_index((3000,), 0, cells, torch.int64, device)
    target = start * 2.0**-149
    with forced(family):
        atomic_add(target, index, steps * 2.0**-149)
    assert torch.equal(target, start.index_add(0, index, steps) * 2.0**-149)


@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize(("cells", "hot_share"), [(64, 0), (3000, 0.9), (20_000, 0.3), (5, 1)])
@pytest.mark.parametrize(
    ("update", "dtype"),
    [("add", torch.int32), ("add", torch.float64), ("xchg", torch.int16), ("cas", torch.int64)],
    ids=short_name,
)
def test_many_lanes_under_any_skew(device, update, dtype, cells, hot_share, is_ordered):
    lanes = 70_001 if hot_share == 1 else 9001
    index = torch.randint(cells + 1, (lanes,)).masked_fill(torch.rand(lanes) < hot_share, 3)
    target = random_operand((cells,), dtype, device, update)
    check(update, target, (index.to(device, torch.int16),), is_ordered=is_ordered)


def test_stable_slots_need_no_sort(backend, device):
    expert = random_index((50_000,), 0, 64, torch.int8, device)
    check("add", torch.zeros(64, dtype=torch.int32, device=device), (expert,), None, True, 1)
    assert last_strategy() == "table"


@pytest.mark.parametrize("index_type", INDEX_TYPES, ids=short_name)
@pytest.mark.parametrize("family", FAMILIES)
def test_the_ends_of_each_index_type(device, family, index_type):
    info = torch.iinfo(index_type)
    index = torch.tensor([info.min, info.max, 90, 127, 0], dtype=index_type, device=device)
    with forced(family):
        check("add", torch.ones(400, 2, device=device), (index, 1))


@pytest.mark.parametrize("family", FAMILIES)
@given(data=st.data())
def test_any_shapes_strides_and_options(device, family, data):
    torch.manual_seed(data.draw(st.integers(0, 999)))
    update = data.draw(st.sampled_from(UPDATES))
    dtype = data.draw(st.sampled_from(types_of(update)))
    sizes = data.draw(st.lists(st.integers(0, 4), min_size=1, max_size=3))
    shape = data.draw(st.lists(st.integers(0, 6), max_size=3))

    def broadcasting():
        kept = [data.draw(st.sampled_from([size, 1])) for size in shape]
        return kept[data.draw(st.integers(0, len(kept))) :]

    def part(size):
        if data.draw(st.integers(0, 4)) == 0:
            return data.draw(st.integers(-1, size))
        index_type = data.draw(st.sampled_from(INDEX_TYPES))
        index = random_index(broadcasting()[::-1], -1, size + 1, index_type, device)
        return index.permute(tuple(reversed(range(index.dim()))))

    parts = tuple(map(part, sizes))
    whole = random_operand([2 * size + 1 for size in sizes], dtype, device, update)
    inside = (*[slice(1, None, 2)] * len(sizes),)
    shape = loops.lanes_of(whole, parts)[0]
    mask = torch.rand(broadcasting(), device=device) < 0.7 if data.draw(st.booleans()) else None
    before = whole.clone()
    with forced(family):
        check(
            update,
            whole[inside],
            parts,
            mask,
            data.draw(st.booleans()),
            random_operand(broadcasting(), dtype, device, update),
            memory_order=data.draw(st.sampled_from(["relaxed", "acquire", "release", "acq_rel"])),
            memory_scope=data.draw(st.sampled_from(["device", "system"])),
        )
    before[inside] = whole[inside]
    assert_same_bits(whole, before)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=short_name)
@pytest.mark.parametrize("update", ["add", "min", "max", "xchg"])
def test_special_floats(device, update, dtype, family):
    special = torch.tensor([math.nan, -math.inf, -5, -0.0, 0.0, 5, math.inf], dtype=dtype)
    start, first, second = torch.cartesian_prod(special, special, special).to(device).T
    index = torch.arange(len(start), device=device).expand(2, -1)
    values, target = torch.stack([first, second]), padded(start)
    with forced(family):
        check(update, target, (index,), is_ordered=True, value=values)
        in_any_order = padded(start)
        getattr(torch_tileops, f"atomic_{update}")(in_any_order, index, values)
    if update != "xchg":
        assert_same_bits(in_any_order, target)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=short_name)
def test_a_sum_leaves_the_bits_of_other_elements(device, dtype, family):
    target = torch.tensor([-0.0, 1, torch.finfo(dtype).tiny / 4, -0.0], dtype=dtype, device=device)
    with forced(family):
        check("add", target, (torch.ones(40, dtype=torch.uint8, device=device),), value=1)
    assert target.signbit().tolist() == [True, False, False, True]


def test_signed_zero_beats_a_negative(device):
    target = torch.tensor([-5.0], device=device)
    assert atomic_max(target, 0, -0.0).item() == -5
    assert repr(target.item()) == "-0.0"


def test_cas_compares_bits(device):
    target = torch.tensor([math.nan, -0.0], device=device)
    expected = torch.tensor([math.nan, 0.0], device=device)
    atomic_cas(target, torch.arange(2, device=device), expected, 7)
    assert repr(target.tolist()) == "[7.0, -0.0]"


def test_python_numbers_at_the_ends_of_their_types(device):
    for dtype in INDEX_TYPES:
        target, info = padded(torch.zeros((), dtype=dtype, device=device)), torch.iinfo(dtype)
        atomic_xchg(target, (), info.max)
        assert atomic_xchg(target, (), info.min).item() == info.max
        assert atomic_add(target, (), 1, mask=False).item() == 0
        assert target.item() == info.min


def test_the_global_flag_orders_the_lanes(device, deterministic_mode):
    index = torch.zeros(9000, dtype=torch.int8, device=device)
    old = atomic_add(torch.zeros(5000, dtype=torch.int32, device=device), index, 1)
    assert old.tolist() == list(range(9000))


def test_lazily_negated_tensors(device):
    target = torch.tensor([1 + 2j], device=device).conj().imag
    assert atomic_add(target, 0, torch.tensor(5j, device=device).conj().imag).item() == -2
    assert target.item() == -7


INDEX = torch.tensor([0, 1])
REFUSALS = [
    (lambda t: atomic_and(t, (INDEX, 0), 1), TypeError, "atomic_and needs a target of int8"),
    (lambda t: atomic_add(t.bool(), (0, 0), 1), TypeError, "but it is torch.bool"),
    (lambda t: atomic_add(t.cfloat(), (0, 0), 1), TypeError, "but it is torch.complex64"),
    (lambda t: atomic_add(t, INDEX, 1), ValueError, "one part per axis of target (shape [2, 3])"),
    (lambda t: atomic_add(t, (0, 0, 0), 1), ValueError, "but has 3"),
    (lambda t: atomic_add(t, (INDEX.float(), 0), 1), TypeError, "index[0] must be int8"),
    (lambda t: atomic_add(t, (0, 1.5), 1), TypeError, "index[1] must be a tensor or an int"),
    (lambda t: atomic_add(t, (INDEX, torch.arange(3)), 1), ValueError, "must broadcast together"),
    (lambda t: atomic_add(t, (INDEX, 0), torch.ones(3)), ValueError, "value must broadcast to"),
    (lambda t: atomic_add(t, (INDEX, 0), torch.ones(1, 2)), ValueError, "has shape [1, 2]"),
    (lambda t: atomic_add(t, (INDEX, 0), INDEX), TypeError, "value must have the type of target"),
    (lambda t: atomic_add(t, (0, 0), "1"), TypeError, "value must be a Python number"),
    (
        lambda t: atomic_add(t, (0, 0), 1e39),
        ValueError,
        "value must be a number that torch.float32",
    ),
    (lambda t: atomic_add(t.char(), (0, 0), 128), ValueError, "torch.int8 can hold"),
    (lambda t: atomic_cas(t.int(), (0, 0), 0.5, 1), ValueError, "expected must be a number"),
    (lambda t: atomic_cas(t, (0, 0), 0, torch.ones(2)), ValueError, "desired must broadcast"),
    (lambda t: atomic_add(t, (INDEX, 0), 1, mask=INDEX), TypeError, "mask must be torch.bool"),
    (lambda t: atomic_add(t, (0, 0), 1, mask=INDEX > 0), ValueError, "mask must broadcast"),
    (lambda t: atomic_add(t, (0, 0), 1, memory_order="seq_cst"), ValueError, "memory_order must"),
    (lambda t: atomic_add(t, (0, 0), 1, memory_scope="block"), ValueError, "memory_scope must"),
    (lambda t: atomic_add(t, (0, 0), 1, deterministic=1), TypeError, "deterministic must be"),
    (lambda t: atomic_add(t[:1].expand(2, 3), (0, 0), 1), ValueError, "must not overlap, but"),
    (lambda t: atomic_add(t, (INDEX, 0), t[:, 1]), ValueError, "must not overlap value"),
    (lambda t: atomic_add(t, (INDEX.to("meta"), 0), 1), ValueError, "must be on the device of"),
    (lambda t: atomic_add([0], 0, 1), TypeError, "target must be a tensor"),
]


@pytest.mark.parametrize(("call", "error", "message"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_refusals_leave_the_target_alone(call, error, message):
    target = torch.zeros(2, 3)
    with pytest.raises(error, match=re.escape(message)):
        call(target)
    assert not target.any()

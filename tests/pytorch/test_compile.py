"""The ops under torch.compile."""

import pytest
import torch

import torch_tileops
from tests.support import programs
from tests.support.programs import assert_same, with_gradients
from torch_tileops import atomic_add, atomic_cas, atomic_xchg, bincount, scatter, synchronize

pytestmark = [pytest.mark.backends("cpu", "cuda"), pytest.mark.usefixtures("fresh_compiler")]
no_recompiling = torch._dynamo.config.patch(error_on_recompile=True)


@programs.over(programs.ALL)
def test_one_graph_trains_at_any_length_and_size(device, program):
    compiled = torch.compile(program, fullgraph=True, dynamic=True)
    with no_recompiling:
        for length, bins in (20, 6), (33, 9):
            inputs = programs.inputs(device, length, bins)
            assert_same(with_gradients(compiled, *inputs), with_gradients(program, *inputs))


def test_inference(device):
    def everything(*inputs):
        return [result for program in programs.ALL for result in program(*inputs)]

    with torch.inference_mode():
        inputs = programs.inputs(device)
        assert_same(torch.compile(everything, fullgraph=True)(*inputs), everything(*inputs))


def test_an_inferred_size_only_breaks_a_graph_that_may_break(device):
    inputs, program = programs.inputs(device), programs.inferred_sizes
    compiled = torch.compile(program, backend="aot_eager")
    assert_same(with_gradients(compiled, *inputs), with_gradients(program, *inputs))


def test_a_plan_is_an_input_of_any_size(device):
    def layer(x, plan, table):
        return [scatter(table, plan, src_index=plan, weight=x[:, 0]) + scatter(x, plan)]

    compiled = torch.compile(layer, fullgraph=True, dynamic=True)
    with no_recompiling:
        for length, bins in (20, 6), (33, 9):
            x, index, table = programs.inputs(device, length, bins)
            inputs = x, torch_tileops.plan(index, bins), table
            assert_same(with_gradients(compiled, *inputs), with_gradients(layer, *inputs))


@pytest.mark.parametrize(
    ("compiler", "dtype"), [("inductor", torch.int64), ("aot_eager", torch.uint16)]
)
def test_a_plan_keeps_its_own_copy_of_the_index(device, compiler, dtype):
    def pool(x, index, others):
        plan = torch_tileops.plan(index, 2)
        sums = scatter(x, plan)
        index.copy_(others)
        return sums, plan

    x = torch.ones(3, device=device, requires_grad=True)
    index, others = (torch.tensor(n, dtype=dtype, device=device) for n in ([0, 0, 1], [1, 1, 0]))
    sums, plan = torch.compile(pool, fullgraph=True, backend=compiler)(x, index, others)
    assert torch.autograd.grad(sums[0], x)[0].tolist() == [1, 1, 0]
    assert (plan.index.dtype, plan.index.tolist()) == (dtype, [0, 0, 1])


def test_a_plan_checks_its_index_even_if_its_order_is_not_used(device):
    @torch.compile(fullgraph=True, backend="aot_eager")
    def count(index):
        return bincount(torch_tileops.plan(index, 3))

    with pytest.raises(IndexError, match="index 9"):  # noqa: PT012
        count(torch.tensor([0, 9], device=device))
        synchronize()


def test_a_plan_of_unknown_origin_is_checked(device):
    made, x = torch_tileops.plan(torch.tensor([0, 1], device=device), 2), torch.ones(2).to(device)
    pool = torch.compile(lambda plan: scatter(x, plan), fullgraph=True, backend="aot_eager")
    assert pool(made).tolist() == [1, 1]
    with pytest.raises(IndexError, match="a plan is damaged"):  # noqa: PT012
        pool(torch_tileops.Plan(made.index, made.order.flip(0), made.offsets))
        synchronize()


def test_inputs_are_updated_in_order_and_as_often_as_asked(device):
    def model(counts, sums, index, x):
        atomic_add(counts, index, 1)  # with the same arguments as the next, and its result unused
        slots = atomic_add(counts, index, 1, deterministic=True)
        before = atomic_xchg(counts[1:], 0, index.shape[0])
        atomic_cas(counts, 1, index.shape[0], -3)
        torch_tileops.tile_atomic_add(sums[:, 0], index, x, step=(1,))
        torch_tileops.scatter_reduce_(sums, 0, index, x, "amax")
        return slots, before, counts, sums

    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    with no_recompiling, torch.no_grad():
        for length in (20, 33):
            x, index, table = programs.inputs(device, length)
            states = [(table[:, 0].int(), table.clone()) for _ in range(2)]
            assert_same(compiled(*states[0], index, x), model(*states[1], index, x))
            assert_same(*states)


@programs.over([programs.reductions, programs.messages])
def test_a_func_transform_compiles(device, program):
    def loss(x, index, table):
        return sum(r.sin().sum() for r in program(x, index, table)[:2])

    gradient, inputs = torch.func.grad(loss, (0, 2)), programs.inputs(device)
    compiled = torch.compile(gradient, fullgraph=True, backend="aot_eager")
    with torch.no_grad():
        assert_same(compiled(*inputs), gradient(*inputs))


def test_only_a_relaxed_order_can_be_traced(device):
    def release(flag):
        return atomic_xchg(flag, 0, 1, memory_order="release")

    with pytest.raises(Exception, match="memory_order='release' cannot be traced"):
        torch.compile(release, fullgraph=True)(torch.zeros(1, device=device))
    assert release(torch.zeros(1, device="meta")).shape == ()


@pytest.mark.backends("cuda", "wave32")
def test_a_compiled_synchronize_is_not_dropped(device):
    @torch.compile(fullgraph=True)
    def step(x):
        synchronize()
        return x + 1

    index = torch.tensor([0, 9], device=device)
    assert step(index).tolist() == [1, 10]
    bincount(index, 3)
    with pytest.raises(IndexError, match="index 9"):
        step(index)


@pytest.mark.backends("cuda")
@programs.over(programs.SIZED)
def test_reduce_overhead_replays(device, program):
    torch._dynamo.utils.counters.clear()
    compiled = torch.compile(program, fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        inputs = programs.inputs(device)
        assert_same(with_gradients(compiled, *inputs), with_gradients(program, *inputs))
    assert torch._dynamo.utils.counters["inductor"]["cudagraph_skips"] == 0


@pytest.mark.backends("cuda")
def test_a_bad_index_in_a_replay_is_reported(device):
    compiled = torch.compile(lambda index: bincount(index, 3) + 1, mode="reduce-overhead")
    for _ in range(3):
        assert compiled(torch.tensor([0, 2], device=device)).tolist() == [2, 1, 2]
    counts = compiled(torch.tensor([0, 9], device=device))
    with pytest.raises(IndexError, match="index 9 at position 1"):
        counts.tolist()

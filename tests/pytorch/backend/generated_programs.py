"""Small stock programs around scatters, drawn from a seed, and what a caller sees of them."""

import random

import torch

ROWS, ENTRIES, WIDTH = 7, 24, 32
FLOATS = "table", "edges", "weight", "base"
INDICES = "codes", "ids"

# No index names the last row. There `table` holds NaN, and `divisors` zero.
INDEX = [
    *("ids", "ids.clone()", "ids.flip(0)", "ids.int().long()", "(ids + 256).byte().long()"),
    *("codes.long()", "codes.long()", "codes.int().long()", "codes.clone().long()"),
    *("torch.stack([codes, codes], 1).long()[:, 1]", "codes.view(2, -1).long().view(-1)"),
]
SPREAD = [
    *("{i}[:, None].expand(-1, 32)", "{i}.view(-1, 1).repeat(1, 32)"),
    *("{i}[:, None].expand(-1, 32).contiguous()", "({i}[:, None] + columns).remainder(5)"),
]
LOOK_UPS = [
    *("{t}[{i}]", "{t}[{i} - len({t})]", "{t}.index_select(0, {i})", "{t}.gather(0, {spread})"),
    *("F.embedding({i}, {t})", "F.embedding({i}, {t}, padding_idx=1)", "({t} * 2)[{i}]"),
    "{t}.T.contiguous().T[{i}]",
]
MAPS = [
    *(
        "{v}",
        "{v}",
        "{v}.clone()",
        "-{v}",
        "{v}.tanh()",
        "{v}.round().float().double()",
        "{v} * edges",
    ),
    *("{v} * weight[:, None]", "weight.view(-1, 1) * {v}.relu()", "{v} + {other}", "{v} * {v}"),
    *("{v} * {other}", "torch.where({v} > 0, {v}, 0.5)", "{v} * torch.rand_like(edges)"),
    *("({v}.view(-1, 2, 16) * edges[:, :2, None]).flatten(1)", "{v} * weight[0]"),
    *("({v}.long() // divisors[{i}]).double()", "{v} + {v}.long() % divisors[{i}]"),
]
ENTRY_SOURCES = ["edges", "torch.ones_like(edges)", "torch.full_like(edges, -2.5)"]
BASES = [
    *("base", "base.clone()", "base.T.contiguous().T", "base[:1].expand_as(base).clone()"),
    *("torch.zeros_like(base)", "torch.zeros_like(base)", "torch.ones_like(base)"),
]
FILLS = [0, 1, -1, 2.5, True]
SCATTERS = [
    "{b}.index_add{_}(0, {i}, {v})",
    "{b}.index_add{_}(0, {i}.int(), {v}, alpha=3)",
    "{b}.T.contiguous().index_add{_}(-1, {i}, {v}.T).T",
    "{b}.scatter_add{_}(0, {spread}, {v})",
    "{b}.scatter_add{_}(0, {spread}[:5, :3], {v}.detach())",
    "{b}.scatter_reduce{_}(0, {spread}, {v}, '{reduce}', include_self={include_self})",
    "{b}.scatter_reduce{_}(0, {spread}, {v}, 'sum', include_self={include_self})",
    "{b}.index_reduce{_}(0, {i}, {v}, '{reduce}')",
    "{b}.index_reduce{_}(0, {i}, {v}, 'amin', include_self=False)",
    "{b}.detach().scatter(0, {spread}, {v}.detach(), reduce='add')",
    "{b}.index_put{_}(({i},), {v}, True)",
    "{b}.index_put{_}(({i} - 3,), {v}[0], True)",
    "{b}.index_put{_}(({i}, {j} - 2), {v}[:, 0], True)",
    "{b}.index_put{_}(({i}[:, None], columns), {v}, True)",
    "{b}.index_put{_}(({i}.view(2, -1),), {v}.reshape(2, -1, 32), True)",
]
MUTATIONS = [
    *("codes.add_(1).remainder_(6)", "codes.zero_()", "codes[::2] = 3", "ids.copy_(ids.flip(0))"),
    *("table.mul_(2)", "table[1] = 0", "table.detach().add_(1)", "weight.neg_()", "edges.add_(1)"),
    "base.sub_(1)",
]
RETURNED = ["{r}", "{r}", "{r}[1:]", "{r}.T", "{r} * 2", "{r}.clone()"]


def draw_source(seed):
    """The text of `program`, which a failing test prints."""
    draw = random.Random(seed)
    pick, lines, results = draw.choice, [], []

    def assign(expression):
        lines.append(f"v{len(lines)} = {expression}")
        name = f"v{len(lines) - 1}"
        if draw.random() < 0.15:
            lines.append(pick(MUTATIONS))
        return name

    def look_up(index):
        spread = pick(SPREAD).format(i=index)
        return assign(pick(LOOK_UPS).format(t="table", i=index, spread=spread))

    i, j = assign(pick(INDEX)), assign(pick(INDEX))
    for _ in range(draw.randint(1, 2)):
        values = look_up(j) if draw.random() < 0.75 else assign(pick(ENTRY_SOURCES))
        form = pick(MAPS)
        other = look_up(pick([i, j])) if "other" in form else None
        values = assign(form.format(v=values, i=j, other=other))
        base, reductions = pick(BASES + results[:1]), ["amax", "amin", "prod", "mean"]
        if draw.random() < 0.25:
            dtype = pick(["torch.uint8", "torch.int16", "torch.int64"])
            values, reductions = f"{values}.long().to({dtype})", reductions[:3]
            base = f"torch.full(base.shape, {pick(FILLS)}, dtype={dtype}, device=base.device)"
        elif base in results and "dtype" in "".join(lines):
            base = f"{base}.double()"
        elif draw.random() < 0.2:
            base = f"torch.full_like(base, {pick([*FILLS, 'torch.inf'])})"
        scatter = pick(SCATTERS).format(
            b=base,
            v=values,
            i=i,
            j=j,
            _=pick(["", "_"]),
            spread=pick(SPREAD).format(i=i),
            reduce=pick(reductions),
            include_self=pick([False, True]),
        )
        results += [assign(scatter) for _ in range(pick([1, 1, 2]))]
        i, j = pick([(i, j), (j, i), (i, i)])
    lines += draw.sample(MUTATIONS, draw.randint(0, 2))
    # None is cloned twice, since Inductor itself would return one tensor for both.
    returned = [pick(RETURNED).format(r=name) for name in results]
    returned.append(pick(RETURNED[:-1]).format(r=pick(results)))
    lines.append(f"return {', '.join(returned + draw.sample([i, j, 'codes'], 1))}")
    head = f"def program({', '.join(FLOATS + INDICES)}, divisors, columns):"
    return "\n    ".join([head, *lines])


def define(source):
    names = {"torch": torch, "F": torch.nn.functional}
    exec(source, names)
    return names["program"]


def observe(program, seed, device, trains=True):
    """Results and inputs after a call, which of them share memory, and gradients."""
    draw = random.Random(seed)
    torch.manual_seed(seed)
    shapes = (ROWS, WIDTH), (ENTRIES, WIDTH), (ENTRIES,), (ROWS, WIDTH)
    leaves = [torch.randn(shape, dtype=torch.float64, device=device) * 2 for shape in shapes]
    leaves[0][-1] = torch.nan
    trained = [leaf.requires_grad_() for leaf in leaves if draw.random() < 0.6 and trains]
    codes, ids = torch.randint(ROWS - 1, (2, ENTRIES), device=device)
    codes = codes.to(draw.choice([torch.int8, torch.uint8, torch.int16, torch.int32]))
    divisors = torch.arange(ROWS - 1, -1, -1, device=device)[:, None].repeat(1, WIDTH)
    inputs = [tensor.clone() for tensor in (*leaves, codes, ids)]

    results = program(*inputs, divisors, torch.arange(WIDTH, device=device))
    visible = [*results, *inputs]
    memory = [tensor.untyped_storage().data_ptr() for tensor in visible]
    seen = {
        "values": [tensor.detach().clone() for tensor in visible],
        "shared memory": [memory.index(address) for address in memory],
    }
    loss = sum(tensor.nan_to_num(0, 0, 0).sin().sum() for tensor in visible if tensor.requires_grad)
    seen["gradients"] = trained and torch.autograd.grad(loss, trained, materialize_grads=True)
    return seen


def compare_with_eager(compiler, seed, device):
    source, trains = draw_source(seed), True
    print(source)
    try:
        expected = observe(define(source), seed, device)
    except RuntimeError:  # It overwrites what its own backward pass needs.
        expected = observe(define(source), seed, device, trains := False)
    found = observe(compiler(define(source)), seed, device, trains)
    torch.testing.assert_close(found, expected, equal_nan=True, rtol=1e-6, atol=1e-6)

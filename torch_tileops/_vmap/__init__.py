"""Rules for torch.vmap, one per op family. Most make one call of the same op for the whole batch.

None computes ``index + member * size``, which a narrow index could not hold.
"""

from .._declarations import DECLARATIONS, in_family
from . import atomics, bins, messages, plans
from .batched_call import one_by_one, register

for _family, _module in ("bins", bins), ("messages", messages), ("atomics", atomics):
    for _declared in in_family(_family):
        register(_declared, _module.rule)

register(DECLARATIONS["infer_dim_size"], bins.one_size_for_all)
register(DECLARATIONS["plan"], plans.plan)
register(DECLARATIONS["plan_from_offsets"], plans.plan_from_offsets)
for _name in "_check_plan", "_check_shaped_plan":
    register(DECLARATIONS[_name], plans.check_nothing)
for _declared in DECLARATIONS["shaped_plan"], *in_family("binning"):
    register(_declared, one_by_one)

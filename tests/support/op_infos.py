"""PyTorch's own descriptions of its ops, with their samples."""

import functools

import torch


@functools.cache
def op_infos():
    # The import takes seconds, so only a process that runs these tests pays for it. Left alone,
    # it would freeze the flags of torch.backends for later tests.
    with torch.backends.__allow_nonbracketed_mutation():
        from torch.testing._internal.common_methods_invocations import op_db
    return {info.full_name: info for info in op_db}

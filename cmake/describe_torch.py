"""Prints what the build needs to know about the installed PyTorch, as JSON."""

import json
from pathlib import Path

import torch


def architecture(device: int) -> str:
    properties = torch.cuda.get_device_properties(device)
    if torch.version.hip:
        return str(properties.gcnArchName).split(":")[0]
    return f"{properties.major}.{properties.minor}"


visible = {architecture(device) for device in range(torch.cuda.device_count())}
facts = {
    "ROOT": str(Path(torch.__file__).parent),
    "VERSION": str(torch.__version__),
    "IS_ROCM": int(torch.version.hip is not None),
    "CXX11_ABI": int(torch.compiled_with_cxx11_abi()),
    "VISIBLE_GPUS": " ".join(sorted(visible)),
}
print(json.dumps(facts))

"""A mixture-of-experts layer in which each expert takes at most `capacity` tokens."""

import torch
from torch import Tensor

import torch_tileops


def expert_layer(tokens: Tensor, router: Tensor, experts: Tensor, capacity: int) -> Tensor:
    """Sends each token through the two experts that the router scores highest.

    `tokens` is [T, D], `router` [D, E] and `experts` [E, D, D]. Earlier tokens go first, and one
    that finds an expert full gets nothing from it.
    """
    gates, chosen = (tokens @ router).softmax(1).topk(2)
    expert = chosen.to(torch.uint8)
    load = torch.zeros(len(experts), dtype=torch.int32, device=tokens.device)
    slot = torch_tileops.atomic_add(load, expert, 1, deterministic=True)

    # A slot beyond the capacity is out of range: scatter skips that token, and gather gives it 0.
    seat, seats = (expert, slot), (len(experts), capacity)
    copies = tokens[:, None].expand(-1, 2, -1)
    inputs = torch_tileops.scatter(copies, seat, 0, seats, out_of_range="skip")
    outputs = torch_tileops.gather(inputs.bmm(experts).relu(), 0, seat, out_of_range="skip")
    return (gates[..., None] * outputs).sum(1)


def main() -> None:
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        tokens, router, experts = torch.randn(4096, 32), torch.randn(32, 8), torch.randn(8, 32, 32)
    for capacity in (512, 1024, 2048):
        dropped = (expert_layer(tokens, router, experts, capacity) == 0).all(1).sum()
        print(f"capacity {capacity}: {dropped} of {len(tokens)} tokens found no expert")


if __name__ == "__main__":
    main()

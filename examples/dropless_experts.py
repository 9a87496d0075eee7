"""A mixture-of-experts layer that drops no token, and a training step of it in one CUDA graph.

No shape depends on the routing and no call waits for the GPU, which is what a graph needs.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import grouped_mm, mse_loss

from torch_tileops import gather, plan, scatter


class Experts(nn.Module):
    """Each token goes through the `top` of up to 256 experts that the router scores highest."""

    def __init__(self, width: int, experts: int, top: int) -> None:
        super().__init__()
        self.top, self.router = top, nn.Linear(width, experts, bias=False)
        self.up = nn.Parameter(torch.randn(experts, width, 2 * width) / width**0.5)
        self.down = nn.Parameter(torch.randn(experts, 2 * width, width) / width**0.5)

    def forward(self, tokens: Tensor) -> Tensor:
        gates, chosen = self.router(tokens).softmax(1, dtype=torch.float32).topk(self.top)
        # The plan lists the choices by expert, and says where each expert's rows end.
        choices = plan(chosen.flatten().to(torch.uint8), len(self.up))
        token, ends = choices.order // self.top, choices.offsets[1:]
        hidden = grouped_mm(gather(tokens, 0, token), self.up, offs=ends).relu()
        rows = grouped_mm(hidden, self.down, offs=ends)
        return scatter(
            rows, token, 0, len(tokens), weight=gather(gates.flatten(), 0, choices.order)
        )


def training_step(layer: nn.Module, tokens: Tensor, wanted: Tensor) -> Callable[[], Tensor]:
    """A function that takes one step on what the two tensors then hold, and returns its loss."""
    optimizer = torch.optim.SGD(layer.parameters(), lr=3)

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = mse_loss(layer(tokens).float(), wanted.float())
        torch.autograd.backward(loss)
        optimizer.step()
        return loss.detach()

    if not tokens.is_cuda:
        return step
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()  # PyTorch sets its libraries up on first use, which a graph cannot hold.
    with torch.cuda.graph(graph, stream=stream):
        loss = step()

    def replay() -> Tensor:
        graph.replay()
        return loss

    return replay


def main() -> None:
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        layer = Experts(width=32, experts=8, top=2).bfloat16()
        tokens, wanted = torch.randn(2, 256, 32, dtype=torch.bfloat16)
    step, losses = training_step(layer, tokens, wanted), []
    for _ in range(100):
        wanted.copy_(tokens.normal_().flip(1))
        losses.append(step().item())
    print(f"The loss fell from {losses[0]:.2f} to {losses[-1]:.2f}")


if __name__ == "__main__":
    main()

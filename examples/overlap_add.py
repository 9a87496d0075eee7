"""Runs a filter over a photograph tile by tile, and blends the overlapping tiles without seams."""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

import torch_tileops

from .quantize_colors import load_pixels

BATCH = 32


def blur(images: Tensor) -> Tensor:
    """Stands in for a network: like one, it is wrong near the edges of what it is given."""
    return torch.nn.functional.avg_pool2d(images, 5, stride=1, padding=2)


def run_in_tiles(model: Callable[[Tensor], Tensor], image: Tensor, side: int = 64) -> Tensor:
    """Applies `model` to overlapping tiles of a [channels, height, width] image.

    `model` takes and returns [batch, channels, side, side].
    """
    channels, height, width = image.shape
    step = (channels, side // 2, side // 2)
    # Tiles start half outside, so that every pixel lies near the middle of one.
    rows, columns = (torch.arange(-1, -(-size // step[1])) for size in (height, width))
    places = torch.cartesian_prod(rows, columns).to(image.device, torch.int16)
    fade = torch.hann_window(side, device=image.device)  # two, half a tile apart, sum to 1

    result = torch.zeros_like(image)
    for batch in places.split(BATCH):
        at = (0, batch[:, 0], batch[:, 1])
        tiles = torch_tileops.gather_tiles(image, at, (channels, side, side), step=step)
        torch_tileops.tile_atomic_add(result, at, model(tiles) * fade.outer(fade), step=step)
    return result


def main() -> None:
    parser = argparse.ArgumentParser("python -m examples.overlap_add", description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, help="default: a sample photograph")
    parser.add_argument("--out", type=Path, default=Path("results/blurred.png"))
    arguments = parser.parse_args()
    try:
        pixels = load_pixels(arguments.image)
    except OSError as error:
        parser.error(f"cannot read the image: {error}")
    image = pixels.permute(2, 0, 1).to("cuda" if torch.cuda.is_available() else "cpu").float()
    tiled = run_in_tiles(blur, image)
    print(f"Largest difference from one pass over it all: {(tiled - blur(image)).abs().max():.2f}")
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(tiled.permute(1, 2, 0).round().byte().cpu().numpy()).save(arguments.out)
    print(f"Wrote {arguments.out}")


if __name__ == "__main__":
    main()

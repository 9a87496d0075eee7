"""Reduces a photograph to a few colours with k-means, keeping one byte of label per pixel."""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

import torch_tileops


def load_pixels(path: Path | None) -> Tensor:
    """[height, width, 3] uint8, of the user's image or of scikit-learn's sample."""
    if path is None:
        from sklearn.datasets import load_sample_image

        return torch.tensor(load_sample_image("china.jpg"))
    with Image.open(path) as stored:
        image = ImageOps.exif_transpose(stored)
        if image.mode.startswith("I;16"):  # convert() would clip these to white
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        return torch.tensor(np.asarray(image.convert("RGB")))


def nearest_colors(pixels: Tensor, palette: Tensor) -> Tensor:
    # In pieces, as the distances of a large photograph to every colour would not fit in memory.
    pieces = [torch.cdist(piece, palette).argmin(1) for piece in pixels.split(2**18)]
    return torch.cat([piece.to(torch.uint8) for piece in pieces])


def move_palette(palette: Tensor, labels: Tensor, pixels: Tensor) -> Tensor:
    """The scatter step: each colour becomes the mean of its pixels, or stays if it has none."""
    return torch_tileops.scatter_reduce(palette, 0, labels, pixels, "mean", include_self=False)


def k_means(pixels: Tensor, colors: int, steps: int) -> tuple[Tensor, Tensor]:
    seeds = torch.randint(len(pixels), (colors,), generator=torch.Generator().manual_seed(0))
    palette = pixels[seeds.to(pixels.device)]
    for _ in range(steps):
        palette = move_palette(palette, nearest_colors(pixels, palette), pixels)
    return palette, nearest_colors(pixels, palette)


def milliseconds(step: Callable[[], Tensor], device: torch.device) -> float:
    def batch() -> float:
        start = time.perf_counter()
        for _ in range(5):
            step()
        if device.type == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / 5

    return 1e3 * statistics.median(batch() for _ in range(9))


def compare_with_pytorch(palette: Tensor, labels: Tensor, pixels: Tensor) -> None:
    wide = labels.long()
    spread = wide[:, None].expand_as(pixels)

    def by_index_add() -> Tensor:
        counts = wide.bincount(minlength=len(palette))[:, None]
        sums = torch.zeros_like(palette).index_add_(0, wide, pixels)
        return torch.where(counts > 0, sums / counts, palette)

    def by_scatter_reduce() -> Tensor:
        return palette.scatter_reduce(0, spread, pixels, "mean", include_self=False)

    exact = palette.double().scatter_reduce(0, spread, pixels.double(), "mean", include_self=False)
    print(f"{'scatter step':<28}{'time':>11}{'index memory':>22}{'largest error':>16}")
    for name, step, index in [
        ("torch_tileops", lambda: move_palette(palette, labels, pixels), labels),
        ("torch.scatter_reduce", by_scatter_reduce, wide),
        ("torch.index_add + bincount", by_index_add, wide),
    ]:
        memory = f"{index.nbytes / 1e6:.2f} MB ({str(index.dtype).removeprefix('torch.')})"
        error = float((step() - exact).abs().max())
        print(f"{name:<28}{milliseconds(step, pixels.device):>8.3f} ms{memory:>22}{error:>16.1e}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m examples.quantize_colors", description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, help="default: scikit-learn's china.jpg")
    parser.add_argument("--colors", type=int, default=16, help="1 to 256; default 16")
    parser.add_argument("--steps", type=int, default=20, help="default 20")
    parser.add_argument("--out", type=Path, default=Path("quantized.png"))
    arguments = parser.parse_args()
    if not 1 <= arguments.colors <= 256:
        parser.error(f"--colors must be 1 to 256 to fit a uint8 label, but is {arguments.colors}")
    try:
        image = load_pixels(arguments.image)
    except OSError as error:
        parser.error(f"cannot read the image: {error}")

    has_gpu = torch.cuda.is_available() and torch_tileops.build_info()["gpu"] != "none"
    pixels = image.to("cuda" if has_gpu else "cpu").flatten(0, 1).float()
    palette, labels = k_means(pixels, arguments.colors, arguments.steps)
    picture = torch_tileops.gather(palette.round().byte(), 0, (labels.view(image.shape[:2]),))
    try:
        Image.fromarray(picture.cpu().numpy()).save(arguments.out)
    except (OSError, ValueError) as error:
        parser.error(f"cannot write --out {arguments.out}: {error}")

    where = torch.cuda.get_device_name() if has_gpu else "the CPU"
    print(f"{len(pixels):,} pixels in {arguments.colors} colours, on {where}: {arguments.out}\n")
    compare_with_pytorch(palette, labels, pixels)


if __name__ == "__main__":
    main()

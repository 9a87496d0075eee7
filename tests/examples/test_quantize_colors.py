"""The demo."""

import sys

import numpy as np
from PIL import Image

from tests.support.processes import run


def demo(*arguments, **options):
    return run(sys.executable, "-m", "examples.quantize_colors", *arguments, **options)


def test_the_demo_quantises_the_photograph(tmp_path):
    from sklearn.datasets import load_sample_image

    done = demo("--steps", 5, "--out", tmp_path / "out.png")
    picture = np.asarray(Image.open(tmp_path / "out.png")).astype(float)
    assert 8 < len(np.unique(picture.reshape(-1, 3), axis=0)) <= 16
    assert np.abs(picture - load_sample_image("china.jpg")).mean() < 12
    assert "0.27 MB (uint8)" in done.stdout


def test_the_demo_takes_a_16_bit_grey_image(tmp_path):
    Image.fromarray(np.array([[0, 0x8000]] * 9, np.uint16)).save(tmp_path / "in.png")
    demo(tmp_path / "in.png", "--out", tmp_path / "out.png")
    assert np.asarray(Image.open(tmp_path / "out.png"))[0].tolist() == [[0] * 3, [128] * 3]


def test_the_demo_refuses_a_file_that_is_no_image():
    assert "cannot read the image" in demo("README.md", check=False).stderr

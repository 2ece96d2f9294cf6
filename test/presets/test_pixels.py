import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reeds_ros.presets import _kernel
from reeds_ros.presets.pixels import Form, convert, scale_by_area


def overlaps(source, target, step):
    """How much of each source pixel lies in each target pixel, for a centred crop."""
    edges = (source - target * step) / 2 + step * np.arange(target + 1)
    covered = np.clip(edges[:, None] - np.arange(source), 0, 1)
    return np.diff(covered, axis=0) / step


@given(st.data(), st.sampled_from([np.uint8, np.uint16]), st.sampled_from([(), (3,)]))
def test_each_pixel_is_the_mean_of_its_area_on_both_paths(data, dtype, channels):
    width, height = (data.draw(st.integers(1, 150)) for _ in range(2))
    size = [
        data.draw(st.integers(max(1, side // data.draw(st.sampled_from([3, 200]))), side))
        for side in (width, height)
    ]
    values = [0, np.iinfo(dtype).max, 77]
    source = np.random.default_rng(width).choice(values, (height, width, *channels)).astype(dtype)
    fast, portable = (np.empty((*size[::-1], *channels), dtype) for _ in range(2))
    scale_by_area(source, fast)
    scale_by_area(source, portable, portable=True)
    step = min(width / size[0], height / size[1])
    down, across = overlaps(height, size[1], step), overlaps(width, size[0], step)
    exact = np.einsum("ys,st...,xt->yx...", down, source.astype(float), across, optimize=True)
    assert np.abs(fast - exact).max() <= 0.6
    assert (fast == portable).all()


def test_scaling_agrees_with_opencv_where_the_crop_is_whole():
    source = np.random.default_rng(0).integers(0, 256, (1080, 1920), dtype=np.uint8)
    ours = np.empty((720, 1280), np.uint8)
    scale_by_area(source, ours)
    theirs = cv2.resize(source, (1280, 720), interpolation=cv2.INTER_AREA)
    assert np.abs(ours.astype(int) - theirs).max() <= 1


@pytest.mark.parametrize("crop", [(-1, 0, 1), (7, 0, 1), (0, 0, 0.5), (0, 0, 3), (0, np.nan, 1)])
def test_the_kernel_refuses_a_crop_that_enlarges_or_leaves_the_source(crop):
    with pytest.raises(ValueError, match="crop"):
        _kernel.scale(np.zeros((10, 10), np.uint8), np.zeros((4, 4), np.uint8), *crop, False)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
@pytest.mark.parametrize("layout", ["rgb", "bgr"])
def test_a_bayer_pattern_names_its_top_left_pixels(pattern, layout):
    level = {"r": 200, "g": 100, "b": 10}
    mosaic = np.tile(np.array([level[each] for each in pattern], np.uint8).reshape(2, 2), (4, 4))
    colour = np.empty((8, 8, 3), np.uint8)
    convert(Form((8, 8), pattern, 8), mosaic, Form((8, 8), layout, 8), colour)
    assert (colour == [level[each] for each in layout]).all()

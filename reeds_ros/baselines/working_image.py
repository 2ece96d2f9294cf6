"""Brings a frame down to the size at which a baseline works."""

import cv2
import numpy as np
from numpy.typing import NDArray

Picture = NDArray[np.uint8]


def shrink(pixels: Picture, max_pixels: int) -> tuple[Picture, int]:
    """A copy halved until it has at most `max_pixels`, and how many times smaller its sides are.

    Halving is several times as fast as any other scale.
    """
    factor = 1
    while pixels.size > max_pixels and min(pixels.shape) > 1:
        height, width = (side // 2 for side in pixels.shape)
        even = pixels[: 2 * height, : 2 * width]
        pixels = np.asarray(cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA), "u1")
        factor *= 2
    return (pixels.copy() if factor == 1 else pixels), factor

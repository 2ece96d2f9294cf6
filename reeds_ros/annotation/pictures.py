"""A part of a frame, as a screen can show it."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.log.pictures import Pixels
from reeds_ros.presets.pixels import COLOUR_CODES

Picture = NDArray[np.uint8]

_GAMMA = 2.2


@dataclass(frozen=True)
class Window:
    """A picture whose outer corner is at `left` and `top`, with `scale` pixels to each unit.

    A frame's units are its pixels, from their outer corner. A map's are metres east and south.
    """

    left: float
    top: float
    scale: float
    width_px: int
    height_px: int


def camera_picture(pixels: Pixels, layout: str, window: Window, gain_ev: float) -> Picture:
    """Grey or BGR. Frames of over 8 bits are linear, and get a screen's gamma after the gain."""
    halvings = max(0, min(6, math.floor(-math.log2(window.scale))))
    step = 2 << halvings  # which also keeps a mosaic's pattern
    start = np.array([window.left, window.top])
    end = start + np.array([window.width_px, window.height_px]) / window.scale
    left, top = ((start // step - 1) * step).clip(min=0).astype(int)
    right, bottom = ((end // step + 2) * step).clip(min=0).astype(int)
    part: cv2.typing.MatLike = pixels[top:bottom, left:right]
    if min(part.shape[:2]) < step:
        return np.zeros((window.height_px, window.width_px), np.uint8)
    halved = 0
    if layout not in ("mono", "rgb") and halvings:
        part, halved = _quads(part, layout), 1
    elif layout != "mono":
        part = cv2.cvtColor(part, COLOUR_CODES[layout, "bgr"])
    for _ in range(halved, halvings):
        part = _halved(part)
    zoom, shift = window.scale * 2**halvings, window.scale * (np.array([left, top]) - start)
    shown = cv2.warpAffine(
        part,
        np.c_[zoom * np.eye(2), shift + (zoom - 1) / 2],
        (window.width_px, window.height_px),
        flags=cv2.INTER_NEAREST if zoom >= 4 else cv2.INTER_LINEAR,
    )
    return _tones(pixels.itemsize, gain_ev).take(np.asarray(shown, pixels.dtype))


def _halved(part: cv2.typing.MatLike) -> cv2.typing.MatLike:
    height, width = part.shape[0] // 2, part.shape[1] // 2
    return cv2.resize(
        part[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA
    )


def _quads(mosaic: cv2.typing.MatLike, layout: str) -> cv2.typing.MatLike:
    """One pixel for four samples, far sooner than demosaicing all."""
    height, width = (side // 2 * 2 for side in mosaic.shape[:2])
    places = (divmod(layout.index(colour), 2) for colour in "bgr")
    return cv2.merge([mosaic[row:height:2, column:width:2] for row, column in places])


@lru_cache(maxsize=32)
def _tones(sample_bytes: int, gain_ev: float) -> Picture:
    levels = np.linspace(0, 1, 256**sample_bytes) ** (1 if sample_bytes == 1 else 1 / _GAMMA)
    return np.asarray(np.rint(255 * (levels * 2 ** (gain_ev / _GAMMA)).clip(max=1)), np.uint8)

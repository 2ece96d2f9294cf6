"""Raindrops on a camera's window, which land, slide and are gone.

They depend on nothing but the stamp, and lie in the same place of the scene at every preset.
Changing anything here changes every score of `restoration`.
"""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_intdigest

from reeds_ros.presets.crop import Crop

DROPS = 48

# Lengths are shares of the side of a square as large as the recorded picture.
_RADIUS = (0.012, 0.04)
_SLIDE_PER_S = (0.15, 0.6)
_LIFE_NS = (300_000_000, 1_200_000_000)
_SCENE_CELLS = 96

# A drop is far out of focus, so it is drawn on a small tile and then enlarged.
_TILE_PX = 33
_Y, _X = np.mgrid[-1 : 1 : _TILE_PX * 1j, -1 : 1 : _TILE_PX * 1j].astype(np.float32)
_REACH = np.hypot(_X, _Y)
_COVER = np.square(np.sin(np.pi / 2 * ((1 - _REACH) / 0.3).clip(0, 1)))
# It is a wide lens that turns the scene upside down, dark at its rim, with a glint of sky.
_BEND = -(4 + 4 * _REACH**2)
_SHADE = 1 - 0.35 * _REACH.clip(0, 1) ** 4
_GLINT = 0.08 + 0.4 * np.exp(-((_X + 0.25) ** 2 + (_Y + 0.35) ** 2) / 0.04)


class Drop(NamedTuple):
    """In recorded pixels, from pixel edges. The radii are across and down."""

    x_px: float
    y_px: float
    across_px: float
    down_px: float


def drops_at(stamp_ns: int, size: tuple[int, int]) -> Iterator[Drop]:
    side_px = (size[0] * size[1]) ** 0.5
    for number in range(DROPS):
        life_ns = _LIFE_NS[0] + (_LIFE_NS[1] - _LIFE_NS[0]) * number // DROPS
        turn, age_ns = divmod(stamp_ns + number * 7_777_777_777, life_ns)
        bits = xxh3_128_intdigest(struct.pack("<qq", number, turn))
        x, y, bulk, stretch, speed, slant = ((bits >> 16 * n & 0xFFFF) / 65536 for n in range(6))
        radius_px = side_px * (_RADIUS[0] + (_RADIUS[1] - _RADIUS[0]) * bulk**2)
        speed_px = side_px * (_SLIDE_PER_S[0] + (_SLIDE_PER_S[1] - _SLIDE_PER_S[0]) * speed)
        slid_px = speed_px * (age_ns - life_ns / 2) / 1e9
        x_px, y_px = x * size[0] + slid_px * (slant - 0.5), y * size[1] + slid_px
        yield Drop(x_px, y_px, radius_px, radius_px * (1 + stretch / 2))


def lay_raindrops(
    clean: NDArray[Any], wet: NDArray[Any], source_size: tuple[int, int], stamp_ns: int
) -> None:
    """`clean` is a frame at some preset, mono or colour. `wet` is filled."""
    height, width = clean.shape[:2]
    crop = Crop.centred(source_size, (width, height))
    cell_px = crop.scale * (source_size[0] * source_size[1]) ** 0.5 / _SCENE_CELLS
    step = max(1, int(cell_px / 4))
    cells = max(1, round(width / cell_px)), max(1, round(height / cell_px))
    scene = cv2.resize(
        clean[::step, ::step].astype(np.float32), cells, interpolation=cv2.INTER_AREA
    )
    scene = cv2.GaussianBlur(scene, (0, 0), 1.0)
    per_pixel = (..., None) if clean.ndim == 3 else ...
    white = np.iinfo(clean.dtype).max
    np.copyto(wet, clean)
    for drop in drops_at(stamp_ns, source_size):
        x, y, across, down = (np.subtract(drop, (*crop.origin_px, 0, 0)) * crop.scale).tolist()
        left, top = max(0, int(x - across)), max(0, int(y - down))
        right, bottom = min(width, int(x + across) + 1), min(height, int(y + down) + 1)
        if left >= right or top >= bottom:
            continue
        seen_x = (x + across * _BEND * _X) * (cells[0] / width) - 0.5
        seen_y = (y + down * _BEND * _Y) * (cells[1] / height) - 0.5
        tile = cv2.remap(scene, seen_x, seen_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        tile = tile * _SHADE[per_pixel]
        tile += (white - tile) * _GLINT[per_pixel]
        half = _TILE_PX // 2
        placing = np.array(
            [[across / half, 0, x - across - left - 0.5], [0, down / half, y - down - top - 0.5]]
        )
        light, cover = (
            cv2.warpAffine(each, placing, (right - left, bottom - top))
            for each in (tile * _COVER[per_pixel], _COVER)
        )
        patch = wet[top:bottom, left:right]
        patch[...] = (light + patch * (1 - cover[per_pixel]) + 0.5).clip(0, white)

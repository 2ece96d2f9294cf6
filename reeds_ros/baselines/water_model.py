"""Learns from one picture what its water looks like, and where the water ends."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from reeds_ros.baselines.working_image import Picture

Map = NDArray[np.float32]
_CELL_PX = 8
_SHORE_SPREADS = 2.5
_SHORE_SHARE = 0.35  # Of the pixels above a waterline, more than this are unlike water.
_WIDEST_OBJECT = 0.35  # As a share of the picture's width.


@dataclass(frozen=True, eq=False)
class Water:
    """`contrast` is each pixel's difference from the water, in standard deviations of the waves.

    `first_rows` is where the water begins in each column; zero if it reaches the top.
    """

    contrast: Map
    first_rows: NDArray[np.intp]

    @property
    def seen_from_above(self) -> bool:
        return bool(np.mean(self.first_rows > 0) < 0.75)


def find_water(picture: Picture) -> Water:
    """Water is taken to fill most of the picture's lower half."""
    height, width = picture.shape
    smooth = np.asarray(cv2.GaussianBlur(picture, (3, 3), 0))
    cells = smooth[_CELL_PX // 2 :: _CELL_PX, _CELL_PX // 2 :: _CELL_PX].astype(np.float32)
    level, spread = _fit_level(cells)
    contrast = np.asarray(cv2.resize(level, (width, height)), np.float32)
    np.subtract(smooth, contrast, out=contrast)
    contrast /= spread
    blanked = cv2.morphologyEx((picture < 3).view(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7), "u1"))
    if cv2.countNonZero(blanked):
        contrast[cv2.dilate(blanked, np.ones((7, 7), np.uint8)) > 0] = 0
    return Water(contrast, _waterline(contrast))


def _fit_level(cells: Map) -> tuple[Map, float]:
    """A smooth brightness for the water, and the waves' spread about it.

    A plane fitted to the lower half picks out the water; its local mean then refines the plane.
    """
    rows, columns = np.indices(cells.shape)
    terms = np.dstack([np.ones(cells.shape), rows, columns])
    lower = (rows >= len(cells) // 2) & (cells >= 3)
    if lower.sum() < 3:
        return cells, 1.0
    errors = cells - np.median(cells[lower])
    for _ in range(3):
        spread = max(1.4826 * float(np.median(np.abs(errors[lower]))), 1.0)
        used = lower & (np.abs(errors) < 2.5 * spread)
        chosen = terms[used]
        plane = np.linalg.lstsq(chosen.T @ chosen, chosen.T @ cells[used], rcond=None)[0]
        errors = cells - terms @ plane
    for _ in range(2):
        weights = (np.abs(errors) < 2.5 * spread).astype(np.float32)
        errors -= cv2.blur(errors * weights, (15, 7)) / (cv2.blur(weights, (15, 7)) + 0.1)
    spread = max(1.4826 * float(np.median(np.abs(errors[lower]))), 1.0)
    return (cells - errors).astype(np.float32), spread


def _waterline(contrast: Map) -> NDArray[np.intp]:
    """In each column, the row that best parts what is unlike water from what is like it."""
    width = contrast.shape[1]
    unlike = (np.abs(contrast[:, ::4]) > _SHORE_SPREADS).astype(np.float32)
    gains = np.cumsum(cv2.blur(unlike, (5, 1)) - _SHORE_SHARE, axis=0)
    rows = np.where(gains.max(0) > 0, gains.argmax(0) + 1, 0)
    # Level the line, so that opening it removes the vessels before the shore but not its slope.
    columns = np.arange(len(rows))
    half = len(rows) // 2
    trend = np.median(rows[-half:] - rows[:half]) / (len(rows) - half) * columns
    level = ndimage.grey_closing(rows - trend, size=len(rows) // 8 + 1)
    level = ndimage.grey_opening(level, size=round(_WIDEST_OBJECT * len(rows)) + 1)
    line = np.where(rows > 0, level + trend, 0)
    return np.asarray(np.interp(np.arange(width), 4 * columns, line).round(), np.intp).clip(0)

"""Learns from one picture what its water looks like, and where the water ends."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.baselines.working_image import Picture

Map = NDArray[np.float32]
_CELL_PX = 8
_SHORE_SPREADS = 2.5
_MAX_SLOPE = 0.25
_MIN_STEP = 0.15


@dataclass(frozen=True, eq=False)
class Water:
    """`contrast` is each pixel's difference from the water, in standard deviations of the waves.

    `first_rows` is where the water begins in each column; None in a view from above, with no
    shore or horizon.
    """

    contrast: Map
    first_rows: NDArray[np.intp] | None


def find_water(picture: Picture) -> Water:
    """Water is taken to fill most of the picture's lower half."""
    height, width = picture.shape
    smooth = np.asarray(cv2.GaussianBlur(picture, (3, 3), 0))
    cells = smooth[_CELL_PX // 2 :: _CELL_PX, _CELL_PX // 2 :: _CELL_PX].astype(np.float32)
    level, spread = _fit_level(cells)
    contrast = np.asarray(cv2.resize(level, (width, height)), np.float32)
    np.subtract(smooth, contrast, out=contrast)
    contrast /= cv2.resize(spread, (width, height))
    blanked = cv2.morphologyEx((picture < 3).view(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7), "u1"))
    if cv2.countNonZero(blanked):
        contrast[cv2.dilate(blanked, np.ones((7, 7), np.uint8)) > 0] = 0
    return Water(contrast, waterline(contrast))


def _fit_level(cells: Map) -> tuple[Map, Map]:
    """A smooth brightness for the water, and the waves' spread about it.

    A plane fitted to the lower half picks out the water; its local mean then refines the plane.
    """
    rows, columns = np.indices(cells.shape)
    terms = np.dstack([np.ones(cells.shape), rows, columns])
    lower = (rows >= len(cells) // 2) & (cells >= 3)
    if lower.sum() < 3:
        return cells, np.ones_like(cells)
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
    # Waves lose contrast with distance.
    weights = (np.abs(errors) < 2.5 * spread).astype(np.float32)
    window = (41, 5)
    squares = cv2.blur(errors**2 * weights, window) + 0.1 * spread**2
    local = np.sqrt(squares / (cv2.blur(weights, window) + 0.1)).clip(1.0)
    return (cells - errors).astype(np.float32), local.astype(np.float32)


def waterline(contrast: Map, min_step: float = _MIN_STEP) -> NDArray[np.intp] | None:
    """The gentle curve with most that is unlike water just above it, and least below it."""
    height, width = contrast.shape
    steps = _steps_into_water(contrast)
    across = np.linspace(-1, 1, steps.shape[1])
    # A curve is its row, tilt and bend. Straight ones are searched coarsely, then all three finely.
    shapes = np.array([np.ones(len(across)), across, across**2 - 1 / 3])
    tilts = np.linspace(-1, 1, 21) * _MAX_SLOPE * width / 2
    curves = np.array(np.meshgrid(np.arange(0, height, 4), tilts, [0.0])).reshape(3, -1).T
    curve = curves[_along(steps[:, ::4], curves @ shapes[:, ::4]).sum(1).argmax()]
    for nudge_px in (6, 3, 1):
        curves = curve + nudge_px * (np.indices((5, 5, 5)).reshape(3, -1).T - 2)
        curve = curves[_along(steps, curves @ shapes).sum(1).argmax()]
    # A wake is unlike water too, but seldom crosses the whole picture.
    if min(part.mean() for part in np.array_split(_along(steps, curve @ shapes), 3)) < min_step:
        return None
    rows = np.interp(np.linspace(-1, 1, width), across, curve @ shapes)
    return np.asarray(rows + 1, np.intp).clip(0, height)


def _steps_into_water(contrast: Map) -> Map:
    """For about 100 columns: how much more is unlike water above each row than below it."""
    height, width = contrast.shape
    sampled = contrast[:, :: max(width // 100, 1)]
    unlike = np.cumsum(np.abs(sampled) > _SHORE_SPREADS, axis=0, dtype=np.float32)
    rows = np.arange(height)
    steps = np.zeros_like(unlike)
    for band in (max(width // 100, 1), max(width // 20, 1)):
        above, below = unlike[(rows - band).clip(0)], unlike[(rows + band).clip(0, height - 1)]
        steps += (2 * unlike - above - below) / (2 * band)
    return steps


def _along(values: Map, rows: NDArray[np.float64]) -> Map:
    """The values at one row for each column."""
    height, width = values.shape
    places = rows.astype(np.intp).clip(0, height - 1) * width + np.arange(width)
    return np.asarray(values.take(places), np.float32)

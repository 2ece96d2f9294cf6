"""Finds a checkerboard's inner corners in a frame."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.codec import FrameFormat
from reeds_ros.presets.pixels import COLOUR_CODES, Pixels

Floats = NDArray[np.float64]

# Searching takes time by the pixel, so a large frame is searched small.
_SEARCHED_PIXELS = 400_000
_MOST_ENLARGED = 2.0
_QUICK_SEARCH = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_FAST_CHECK
_SMOOTHING_PX = 1.0, 4.0


def to_grey(pixels: Pixels, frame_format: FrameFormat) -> Pixels:
    """(height, width) of the same dtype, with no shift. A mono frame is not copied."""
    if frame_format.layout == "mono":
        return pixels
    return cv2.cvtColor(np.ascontiguousarray(pixels), COLOUR_CODES[frame_format.layout, "mono"])


def find_corners(
    pixels: Pixels, frame_format: FrameFormat, inner_size: tuple[int, int]
) -> Floats | None:
    """(rows, columns, 2): x and y of each corner, or None unless all of them are seen.

    `inner_size` is columns and rows. Columns count towards the right of the picture, and rows
    clockwise from them, so downwards. `pixels` may be a crop with an even origin. A square must
    be about a hundredth of the picture's width or more, so crop around a distant board.
    """
    grey = to_grey(pixels, frame_format)
    if min(grey.shape) < 2 * min(inner_size):
        return None
    small = _searched(grey)
    is_found, found = cv2.findChessboardCornersSB(small, inner_size)
    if not is_found and small.size > _SEARCHED_PIXELS / 2:
        # That misses a fifth of real photographs. The older finder needs a margin, and gets those.
        is_found, found = cv2.findChessboardCorners(small, inner_size, flags=_QUICK_SEARCH)
    if not is_found:
        return None
    scales = np.divide(grey.shape, small.shape)[::-1]
    rough_px = (found.reshape(*inner_size[::-1], 2) + 0.5) * scales - 0.5
    return _saddles(grey, _upright(rough_px))


def board_size_seen(
    pixels: Pixels, frame_format: FrameFormat, likely: tuple[int, int]
) -> tuple[int, int] | None:
    """The inner corners of whatever board is in the frame. Sizes have the larger count first."""
    small = _searched(to_grey(pixels, frame_format))
    is_found, _, grid = cv2.findChessboardCornersSBWithMeta(small, (3, 3), cv2.CALIB_CB_LARGER)
    if not is_found:
        return None
    # It often takes the board's rim for one more row.
    for less in ((0, 0), (0, 1), (1, 0), (1, 1)):
        rows, columns = sorted(np.subtract(grid.shape, less).tolist())
        size = columns, rows
        if size == likely or (rows > 2 and find_corners(pixels, frame_format, size) is not None):
            return size
    return None


def square_px(corners_px: Floats) -> float:
    """The least distance across a square."""
    across, down = np.diff(corners_px, axis=1)[:-1], np.diff(corners_px, axis=0)[:, :-1]
    areas = np.abs(across[..., 0] * down[..., 1] - across[..., 1] * down[..., 0])
    return float((areas / np.linalg.norm([across, down], axis=-1).max(axis=0).clip(1e-6)).min())


def _searched(grey: Pixels) -> Pixels:
    scale = min(math.sqrt(_SEARCHED_PIXELS / grey.size), _MOST_ENLARGED)
    if scale < 0.5:  # OpenCV is quick to average whole blocks
        scale = 1 / round(1 / scale)
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=method)
    # The brightest hundredth may be the sun's glitter.
    white = max(float(np.percentile(small[::4, ::4], 99)), 1.0)
    return cv2.convertScaleAbs(small, alpha=230 / white)


def _upright(corners_px: Floats) -> Floats:
    across, down = corners_px[0, -1] - corners_px[0, 0], corners_px[-1, 0] - corners_px[0, 0]
    if across[0] * down[1] < across[1] * down[0]:
        corners_px = corners_px[::-1]
    return corners_px if across[0] >= 0 else corners_px[::-1, ::-1]


def _saddles(grey: Pixels, rough_px: Floats) -> Floats | None:
    """Where the smoothed picture is level, by Newton's method.

    A corner looks the same after half a turn, whatever the tilt and blur, so that place is exact.
    The Gaussian is moved instead of the picture, which spares the bias of interpolation.
    """
    side_px = square_px(rough_px)
    places_px = rough_px.reshape(-1, 2).copy()
    room_px = np.minimum(places_px, np.subtract(grey.shape[::-1], 1) - places_px).min(axis=1)
    sigma_px = np.clip(np.minimum(side_px / 5, room_px / 4), *_SMOOTHING_PX)[:, None]
    for _ in range(10):
        slopes = _derivatives(grey, places_px, sigma_px)
        levels = slopes[:, 0, 0].clip(min=1e-9)
        uneven = _log_slopes(levels.reshape(rough_px.shape[:2]), rough_px) * sigma_px
        gradients = slopes[:, [0, 1], [1, 0]] - levels[:, None] * uneven
        hessians = slopes[:, [[0, 1], [1, 2]], [[2, 1], [1, 0]]]
        if not (np.linalg.det(hessians) < 0).all():
            return None
        # Light that slopes across a corner acts as if the Gaussian were moved by that slope.
        steps = (np.linalg.solve(hessians, gradients[..., None])[..., 0] - uneven).clip(-0.5, 0.5)
        places_px -= steps * sigma_px
        if np.abs(steps).max() < 1e-4:
            break
    refined_px = places_px.reshape(rough_px.shape)
    is_settled = np.abs(steps).max() < 0.01 and np.abs(refined_px - rough_px).max() < side_px / 3
    return refined_px if is_settled else None


def _derivatives(grey: Pixels, places_px: Floats, sigma_px: Floats) -> Floats:
    """(N, 3, 3) of the smoothed picture, by their order in y and in x, per `sigma_px`."""
    reach = math.ceil(5 * sigma_px.max())
    grid = np.rint(places_px).astype(int)[..., None] + np.arange(-reach, reach + 1)
    x, y = grid[:, 0].clip(0, grey.shape[1] - 1), grid[:, 1].clip(0, grey.shape[0] - 1)
    off = (grid - places_px[..., None]) / sigma_px[..., None]
    weights = np.exp(-(off**2) / 2) / sigma_px[..., None]
    orders = np.stack([weights, weights * off, weights * (off**2 - 1)], axis=-1)
    patches = grey[y[:, :, None], x[:, None, :]].astype(np.float64)
    return np.asarray(orders[:, 1].transpose(0, 2, 1) @ patches @ orders[:, 0])


def _log_slopes(levels: Floats, corners_px: Floats) -> Floats:
    """(N, 2): how the light on the board changes, as a share of itself per pixel."""
    # A slanted corner holds more of one colour, and its neighbour more of the other.
    cells = _between(np.dstack([levels, corners_px]))
    cells[..., 0] = np.log(cells[..., 0])
    steps = np.stack([np.gradient(cells, axis=axis) for axis in (0, 1)], axis=-2)
    slopes = (np.linalg.pinv(steps[..., 1:]) @ steps[..., :1])[..., 0]
    return _between(np.pad(slopes, ((1, 1), (1, 1), (0, 0)), "edge")).reshape(-1, 2)


def _between(grid: Floats) -> Floats:
    return (grid[1:, 1:] + grid[1:, :-1] + grid[:-1, 1:] + grid[:-1, :-1]) / 4

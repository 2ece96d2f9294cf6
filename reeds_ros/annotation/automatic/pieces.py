"""Cuts a cloud into the pieces that stand out of the water."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from reeds_ros.annotation.automatic import outlines
from reeds_ros.annotation.automatic.outlines import Indexes, Places
from reeds_ros.annotation.boxes import Floats

# Water mirrors a flat beam away, so there are fewer waves to clear at the greater range.
_WAVES_AT_M, _WAVES_M = (70, 140), (0.55, 0.3)
_CELL_M = 0.4
_BEARINGS = 1200
_LEAST_POINTS = 4
_OUTLINE_POINTS = 32
_BEND_RAD = math.radians(40)
# Nearby, a small boat's near side bends inward at its cabin, so nothing this short is cut.
_UNCUT_M = 15.0
# Bearings beside a piece in which nothing nearer may be, for its end to be its own.
_BESIDE = 3
_SURE_REACH = 0.95


@dataclass(frozen=True, eq=False)
class Piece:
    """`outline_m` holds its corners and some of its near side. `top_m` is above the water.

    It is `foremost` if there is mostly open water between it and the eye. `free_ends_m` are those
    of its two ends, as the eye sees them, that have nothing beside them to hide more of it.
    """

    second: int
    eye_m: complex
    outline_m: Places
    middle_m: complex
    length_m: float
    top_m: float
    foremost: bool
    free_ends_m: tuple[complex, ...]

    @property
    def stands_free(self) -> bool:
        return self.foremost and len(self.free_ends_m) == 2


def water_level_m(points_m: Floats, eye_m: Floats) -> float | None:
    """The lowest height at which many things end: hulls and walls do so at the waterline.

    The few mirror images below it, and the quays above it, do not count.
    """
    places_m = outlines.places_of(points_m - eye_m)
    near = (np.abs(places_m) > 8) & (np.abs(places_m) < 200) & (points_m[:, 2] < eye_m[2])
    if near.sum() < 20:
        return None
    lows_m = np.sort(outlines.lowest(points_m[near, 2], outlines.cells_of(places_m[near], 4)[1]))
    ends = lows_m.searchsorted(lows_m + 0.4)
    counts = ends - np.arange(len(lows_m))
    first = int(np.argmax(counts >= 0.5 * counts.max()))
    return float(np.median(lows_m[first : ends[first]]))


def find_pieces(
    second: int, points_m: Floats, eye_m: complex, level_m: float, own_m: float, reach_m: float
) -> list[Piece]:
    """Within `own_m` of the eye is the boat itself, and at `reach_m` the lidar stops seeing."""
    places_m, heights_m = outlines.places_of(points_m) - eye_m, points_m[:, 2] - level_m
    ranges_m = np.abs(places_m)
    raised = (heights_m > np.interp(ranges_m, _WAVES_AT_M, _WAVES_M)) & (ranges_m > own_m)
    places_m, heights_m = places_m[raised], heights_m[raised]
    firsts, cells = outlines.cells_of(places_m, _CELL_M)
    counts = np.bincount(cells, minlength=len(firsts))
    sums_m = np.column_stack(
        [np.bincount(cells, axis_m) for axis_m in outlines.pairs_of(places_m).T]
    )
    places_m = outlines.places_of(sums_m / counts[:, np.newaxis])
    tops_m, ranges_m = -outlines.lowest(-heights_m, cells), np.abs(places_m)
    # Nearby, a solid has several points in a cell. Spray does not, and nor does a wake.
    solid = counts >= np.where(tops_m < 1, 100 / ranges_m, 70 / ranges_m).clip(max=4)
    if not solid.any():
        return []
    places_m, tops_m, counts = places_m[solid], tops_m[solid], counts[solid]
    groups = outlines.joined(places_m, 1 + 0.008 * ranges_m[solid])
    parts = [
        group[part]
        for group in outlines.members(groups)
        if counts[group].sum() >= _LEAST_POINTS
        for part in _convex_parts(places_m[group])
    ]
    if not parts:
        return []
    seen_m = places_m[np.concatenate(parts)]
    horizon_m = outlines.lowest(np.abs(seen_m), _bearings(seen_m) % _BEARINGS, _BEARINGS)
    return [
        _piece(second, eye_m, places_m[part], float(tops_m[part].max()), horizon_m, reach_m)
        for part in parts
        if counts[part].sum() >= _LEAST_POINTS
    ]


def _bearings(places_m: Places, about_m: complex = 1) -> Indexes:
    """They rise without a jump from half a turn before that of `about_m`."""
    angles_rad = np.angle(places_m / about_m) + np.angle(about_m)
    return np.asarray(np.floor(angles_rad * (_BEARINGS / math.tau)), np.intp)


def _convex_parts(places_m: Places) -> Iterator[Indexes]:
    """A hull is convex, so it ends where the near side bends inward, as it does at a quay."""
    if np.abs(places_m - places_m.mean()).max() < _UNCUT_M / 2:
        yield np.arange(len(places_m))
        return
    ranges_m = np.abs(places_m)
    bearings = _bearings(places_m, places_m[ranges_m.argmin()])
    front = outlines.nearest_of(ranges_m, bearings)
    line = outlines.pairs_of(places_m[front]).astype(np.float32)
    corners = cv2.approxPolyDP(line, 1.5, closed=False).reshape(-1, 2).astype(np.float64)
    corners_m = outlines.places_of(corners)
    sides_m = np.diff(corners_m)
    inward_m = corners_m[1:-1][np.angle(sides_m[1:] * sides_m[:-1].conj()) > _BEND_RAD]
    cuts = np.sort(_bearings(inward_m, places_m[ranges_m.argmin()]))
    # The corner itself belongs to neither side.
    away = np.flatnonzero(~np.isin(bearings, cuts))
    yield from (away[part] for part in outlines.members(cuts.searchsorted(bearings[away])))


def _piece(
    second: int, eye_m: complex, places_m: Places, top_m: float, horizon_m: Floats, reach_m: float
) -> Piece:
    ranges_m = np.abs(places_m)
    bearings = _bearings(places_m, places_m[ranges_m.argmin()])
    front = outlines.nearest_of(ranges_m, bearings)
    foremost = np.mean(ranges_m[front] < horizon_m.take(bearings[front], mode="wrap") + 1) > 0.7
    free_ends_m = []
    for end, side in ((front[0], -1), (front[-1], 1)):
        # Near the eye, a cell is several bearings wide.
        wide = math.ceil(_CELL_M * _BEARINGS / (math.tau * ranges_m[end]))
        beside = bearings[end] + side * np.arange(1, _BESIDE * wide + 1)
        clear_m = min(horizon_m.take(beside, mode="wrap").min(), _SURE_REACH * reach_m)
        if clear_m > ranges_m[end] + 3:
            free_ends_m.append(complex(eye_m + places_m[end]))
    flat_m = outlines.pairs_of(places_m).astype(np.float32)
    middle_m, sides_m, _ = cv2.minAreaRect(flat_m)
    corners = cv2.convexHull(flat_m, returnPoints=False).ravel()
    kept = np.union1d(corners, front[:: -(-len(front) // _OUTLINE_POINTS)])
    return Piece(
        second,
        eye_m,
        eye_m + places_m[kept],
        eye_m + complex(*middle_m),
        max(sides_m),
        top_m,
        bool(foremost),
        tuple(free_ends_m),
    )

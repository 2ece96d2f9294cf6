"""Fits one box to the object that a rough box, or a click, points at."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from reeds_ros.annotation.automatic import outlines
from reeds_ros.annotation.automatic.outlines import Indexes, Places
from reeds_ros.annotation.boxes import Floats

LEAST_POINTS = 4

_MOST_POINTS, _MOST_FITTED = 25_000, 400
_LEAST_SIDE_M = 0.2
_OUTWARD = np.array([[-1.0], [1.0]])
_NARROWER = np.array([1, 0.6, 0.35])
_LARGER = 1.4  # than the rough box, that an object may be
_YAWS_RAD = np.radians(np.arange(-90.0, 90.0))
# A side that is seen at a flatter angle than this sine has too few points to be measured.
_GRAZING = 0.35


@dataclass(frozen=True, eq=False)
class Fit:
    """`points` counts those of the object."""

    centre_m: Floats
    size_m: Floats
    yaw_rad: float
    points: int


def fit_box(
    points_m: Floats,
    centre_m: Floats,
    size_m: Floats,
    yaw_rad: float,
    *,
    viewpoint_m: Floats,
    keeps_size: bool,
) -> Fit | None:
    """`points_m` (N, 3) is a whole cloud with z up, and `viewpoint_m` where its lidar was.

    The box stands on the water or the ground. A side that the lidar cannot measure keeps its
    length. Of two opposite yaws it has that nearer `yaw_rad`. None if there are too few points.
    """
    size_m, reach_m = np.asarray(size_m, np.float64), 1.2 * math.hypot(*size_m[:2]) + 2
    near_m = points_m[np.abs(points_m[:, 0] - centre_m[0]) < reach_m]
    near_m = near_m[(np.abs(near_m[:, 1] - centre_m[1]) < reach_m) & np.isfinite(near_m[:, 2])]
    if len(near_m) < LEAST_POINTS:
        return None
    stride = -(-len(near_m) // _MOST_POINTS)
    near_m = near_m[::stride] - (centre_m[0], centre_m[1], 0)
    places_m, eye_m = outlines.places_of(near_m), complex(*np.subtract(viewpoint_m, centre_m)[:2])
    floor_m = _floor_m(places_m, near_m[:, 2], reach_m)
    heights_m = near_m[:, 2] - floor_m
    clearance_m = min(0.25 * size_m[2], 0.2 + 0.025 * size_m[0], 0.6)
    raised = np.flatnonzero(heights_m > clearance_m)
    # Things are told apart low down, since what hangs over them would join them.
    low = raised[heights_m[raised] < max(0.8 * size_m[2], centre_m[2] - floor_m + 0.1 * size_m[2])]
    if len(low) < LEAST_POINTS:
        return None
    own = low[_object(places_m[low], size_m, yaw_rad, abs(eye_m))]
    if len(own) < LEAST_POINTS:
        return None

    yaw_rad = _yaw_rad(places_m[own], size_m, yaw_rad, eye_m)
    # The last beam to hit falls short of the edge.
    margin_m = 0.03 + 0.002 * abs(eye_m)
    low_m, high_m = outlines.bounds(places_m[own], eye_m, yaw_rad) + margin_m * _OUTWARD
    flat_m = outlines.pairs_of((places_m[raised] - eye_m) * np.exp(-1j * yaw_rad))
    column_m = np.sort(heights_m[raised[((flat_m >= low_m) & (flat_m <= high_m)).all(1)]])
    breaks = np.diff(column_m, append=np.inf) > 0.15 * size_m[2] + 0.01 * abs(eye_m)
    count = int(np.argmax(breaks & (column_m >= heights_m[own].max()))) + 1
    if not keeps_size:
        sides_m = _sides_m(low_m, high_m, size_m[:2])
        size_m = np.maximum([*sides_m, column_m[count - 1]], _LEAST_SIDE_M)
    middle_m = eye_m + complex(*outlines.anchored(low_m, high_m, size_m[:2])) * np.exp(1j * yaw_rad)
    found_m = centre_m[0] + middle_m.real, centre_m[1] + middle_m.imag, floor_m + size_m[2] / 2
    return Fit(np.array(found_m), size_m, math.remainder(yaw_rad, math.tau), stride * count)


def _floor_m(places_m: Places, z_m: Floats, reach_m: float) -> float:
    """Water gives few returns, but then hulls reach down to it."""
    lows_m = outlines.lowest(z_m, outlines.cells_of(places_m, reach_m / 6)[1])
    return float(np.quantile(lows_m, 0.2, method="lower"))


def _object(places_m: Places, size_m: Floats, yaw_rad: float, range_m: float) -> Indexes:
    """The group of points that is most in the rough box.

    If that is too large for the box, it has a neighbour in it, and narrower gaps part them.
    """
    widest_m = 0.15 + 0.12 * size_m[0] + 0.008 * range_m
    for gap_m in widest_m * _NARROWER:
        firsts, cells = outlines.cells_of(places_m, gap_m / 3)
        cells_m = places_m[firsts]
        groups = outlines.joined(cells_m, np.full(len(firsts), gap_m))
        # A clicked box has any yaw, so nearness to its centre counts too.
        own_m = outlines.pairs_of(cells_m * np.exp(-1j * yaw_rad))
        inside = (np.abs(own_m) < size_m[:2] / 2 + widest_m / 2).all(1)
        weights = np.bincount(groups, inside / (1 + (2 * np.abs(cells_m) / size_m[1]) ** 2))
        if not weights.any():
            return np.zeros(0, np.intp)
        chosen = groups == weights.argmax()
        sides_m = cv2.minAreaRect(outlines.pairs_of(cells_m[chosen]).astype(np.float32))[1]
        if (np.sort(sides_m) < _LARGER * np.sort(size_m[:2]) + 0.1).all():
            return np.flatnonzero(chosen[cells])
    # No gap parts them, so the rough box must.
    return np.flatnonzero((chosen & inside)[cells])


def _yaw_rad(places_m: Places, size_m: Floats, rough_rad: float, eye_m: complex) -> float:
    """The points lie on the sides, and fill the size without going beyond it."""
    slack_m = 0.03 + 0.01 * size_m[0]
    places_m = places_m[outlines.cells_of(places_m, slack_m)[0]]
    places_m = places_m[:: -(-len(places_m) // _MOST_FITTED)]
    yaws_rad = rough_rad + _YAWS_RAD
    own_m = np.outer(np.exp(-1j * yaws_rad), places_m)
    shares = np.column_stack([np.ptp(own_m.real, axis=1), np.ptp(own_m.imag, axis=1)]) / size_m[:2]
    sight_rad = np.angle(places_m.mean() - eye_m) - yaws_rad
    facing = np.abs(np.column_stack([np.sin(sight_rad), np.cos(sight_rad)]))
    misfits = np.maximum(shares - 1.1, 0) + 0.3 * facing * np.maximum(0.9 - shares, 0)
    scores = outlines.squareness(places_m, yaws_rad, slack_m) - 0.5 * misfits.sum(1)
    return float(yaws_rad[np.argmax(scores + 0.02 * np.cos(2 * _YAWS_RAD))])


def _sides_m(low_m: Floats, high_m: Floats, rough_m: Floats) -> Floats:
    seen_m, middle_m = high_m - low_m, (low_m + high_m) / 2
    facing = np.abs(middle_m[::-1]) > _GRAZING * np.hypot(*middle_m)
    # Much less than what was drawn is more likely a hidden object than a small one.
    measured = seen_m > np.where(facing, 0.55, 0.75) * rough_m
    return np.where(measured, seen_m, np.maximum(seen_m, rough_m))

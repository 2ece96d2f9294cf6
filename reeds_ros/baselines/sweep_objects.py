"""Finds vessels in a lidar sweep: upright things of a vessel's size, this side of the shore."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

CELL_M = 0.5
# Water, wakes and roads are flat within a cell, however the boat rolls.
LEAST_RISE_M = 0.3
LEAST_POINTS = 10
BEARINGS = 720


@dataclass(frozen=True)
class ClusterSettings:
    max_range_m: float = 150.0
    gap_m: float = 1.5
    min_length_m: float = 2.0
    max_length_m: float = 15.0


class Cluster(NamedTuple):
    centre_m: tuple[float, float, float]
    size_m: tuple[float, float, float]
    yaw_rad: float
    score: float


def find_clusters(points_m: NDArray[np.float64], settings: ClusterSettings) -> list[Cluster]:
    """In the frame of the points (N, 3), whose z is about up. The best come first."""
    ranges_m = np.hypot(points_m[:, 0], points_m[:, 1])
    points_m = points_m[(ranges_m < settings.max_range_m) & np.isfinite(points_m[:, 2])]
    shore_m, found = np.full(BEARINGS, np.inf), []
    for group_m in _groups(points_m, settings):
        (x, y), (along, across), angle_deg = cv2.minAreaRect(group_m[:, :2].astype(np.float32))
        if along < across:
            along, across, angle_deg = across, along, angle_deg + 90
        if along > settings.max_length_m:
            np.minimum.at(shore_m, _bearings(group_m), np.hypot(*group_m[:, :2].T))
        elif along >= settings.min_length_m:
            low, high = float(group_m[:, 2].min()), float(group_m[:, 2].max())
            centre_m, size_m = (x, y, (low + high) / 2), (along, across, high - low)
            score = len(group_m) / (len(group_m) + 100)
            found.append(Cluster(centre_m, size_m, math.radians(angle_deg), score))
    afloat = (
        each
        for each in found
        if math.hypot(*each.centre_m[:2]) < shore_m[_bearings(np.array([each.centre_m]))[0]]
    )
    return sorted(afloat, key=lambda each: -each.score)


def _groups(points_m: NDArray[np.float64], settings: ClusterSettings) -> list[NDArray[np.float64]]:
    """The points of upright cells, joined across gaps."""
    side = math.ceil(2 * settings.max_range_m / CELL_M) + 1
    cells = ((points_m[:, :2] + settings.max_range_m) / CELL_M).astype(np.intp) @ (side, 1)
    low, high = np.full(side * side, np.inf), np.full(side * side, -np.inf)
    np.minimum.at(low, cells, points_m[:, 2])
    np.maximum.at(high, cells, points_m[:, 2])
    is_upright = high - low >= LEAST_RISE_M
    brush = np.ones((round(settings.gap_m / CELL_M) + 1,) * 2, np.uint8)
    joined = cv2.dilate(is_upright.astype(np.uint8).reshape(side, side), brush)
    kept = is_upright[cells]
    labels = cv2.connectedComponents(joined)[1].ravel()[cells[kept]]
    order = np.argsort(labels, kind="stable")
    groups = np.split(points_m[kept][order], np.flatnonzero(np.diff(labels[order])) + 1)
    return [group for group in groups if len(group) >= LEAST_POINTS]


def _bearings(points_m: NDArray[np.float64]) -> NDArray[np.intp]:
    turns = np.arctan2(points_m[:, 1], points_m[:, 0]) / math.tau
    return np.asarray(np.floor(turns * BEARINGS).astype(np.intp) % BEARINGS)

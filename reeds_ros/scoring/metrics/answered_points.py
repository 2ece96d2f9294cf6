"""Answers that are points in a picture. A row starts with u and v."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from reeds_ros.geometry.poses import MAX_POSITION_M
from reeds_ros.scoring.payloads import cloud_columns
from reeds_ros.scoring.protocol import InvalidOutputError, Output, spread

MOST_POINTS = 250_000
SKETCH_POINTS = 200

Rows = NDArray[np.float64]


def answered_points(cloud: Output, fields: Sequence[str]) -> Rows:
    """Those whose numbers are all finite. Raises InvalidOutputError."""
    if (count := cloud.width * cloud.height) > MOST_POINTS:
        raise InvalidOutputError(f"it has {count} points, and the limit is {MOST_POINTS}")
    rows = cloud_columns(cloud, fields)
    return np.asarray(rows[(np.abs(rows) <= MAX_POSITION_M).all(axis=1)])


def nearest_points(answer: Rows, true: Rows) -> tuple[Rows, NDArray[np.float64]]:
    """For each true point, the nearest row and how far off it is: NaN and infinity, if none.

    Of several rows at one pixel the first counts, so that further guesses gain nothing.
    """
    if not len(answer):
        return np.full(true.shape, np.nan), np.full(len(true), np.inf)
    firsts = np.unique(answer[:, 0] + 1j * answer[:, 1], return_index=True)[1]
    distances_px, found = KDTree(answer[firsts, :2]).query(true[:, :2])
    return answer[firsts[found]], np.asarray(distances_px)


def sketch_lines(rows: Rows) -> list[list[float]]:
    """Some of the rows, each x0, y0, x1, y1, measured from pixel edges as a sketch is."""
    return list((rows[spread(len(rows), SKETCH_POINTS)] + 0.5).round(2).tolist())

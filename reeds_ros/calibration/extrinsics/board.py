"""A checkerboard that stands upright at a known place."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.increments import Floats
from reeds_ros.truth.records import Place


@dataclass(frozen=True)
class SurveyedBoard:
    """`place` is its middle, good to `deviation_m`. It faces `heading_deg`, from true north.

    Its frame has x to the viewer's right, y up and z to the viewer. The world's origin is `place`.
    """

    place: Place
    heading_deg: float
    columns: int = 16
    rows: int = 6
    square_m: float = 0.15
    deviation_m: float = 0.02

    @property
    def half_size_m(self) -> Floats:
        return np.multiply([self.columns, self.rows], self.square_m / 2)

    @property
    def radius_m(self) -> float:
        return float(np.hypot(*self.half_size_m))

    def world_from_board(self) -> Floats:
        pose = np.eye(4)
        turn = Rotation.from_euler("xz", [90, 180 - self.heading_deg], degrees=True)
        pose[:3, :3] = turn.as_matrix()
        return pose

    def inner_corners_m(self) -> Floats:
        """(rows - 1, columns - 1, 2), from the top left."""
        x, y = np.meshgrid(np.arange(1, self.columns), np.arange(1, self.rows))
        return np.asarray((np.dstack([x, y]) * self.square_m - self.half_size_m) * (1, -1))

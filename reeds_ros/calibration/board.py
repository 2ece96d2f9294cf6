"""A checkerboard: held by hand for the lenses, or standing at a known place for the mounts."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.increments import Floats
from reeds_ros.truth.records import Place


@dataclass(frozen=True)
class Board:
    """`inner_size` counts the corners where four squares meet: across, and down."""

    inner_size: tuple[int, int]
    square_m: float = 1.0

    @property
    def squares(self) -> tuple[int, int]:
        return self.inner_size[0] + 1, self.inner_size[1] + 1

    @property
    def corners_m(self) -> Floats:
        """(N, 3) from the first, with y downwards, in the order of `find_corners`."""
        columns, rows = self.inner_size
        grid = [(x, y, 0.0) for y in range(rows) for x in range(columns)]
        return np.multiply(self.square_m, grid, dtype=np.float64)


@dataclass(frozen=True, kw_only=True)
class SurveyedBoard(Board):
    """`place` is its middle, good to `deviation_m`. It is upright, and faces `heading_deg`.

    Its frame has x to the viewer's right, y up and z to the viewer. The world's origin is `place`.
    """

    place: Place
    heading_deg: float
    deviation_m: float = 0.02

    @property
    def half_size_m(self) -> Floats:
        return np.multiply(self.squares, self.square_m / 2)

    @property
    def radius_m(self) -> float:
        return float(np.hypot(*self.half_size_m))

    @property
    def own_corners_m(self) -> Floats:
        """`corners_m` in the board's frame."""
        return np.asarray((self.corners_m - self.corners_m[-1] / 2) * (1, -1, 1))

    def world_from_board(self) -> Floats:
        pose = np.eye(4)
        turn = Rotation.from_euler("xz", [90, 180 - self.heading_deg], degrees=True)
        pose[:3, :3] = turn.as_matrix()
        return pose

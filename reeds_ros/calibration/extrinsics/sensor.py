"""What cameras, lidars and radars have in common: a mount, a clock, and sightings of the board."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.board import SurveyedBoard
from reeds_ros.calibration.frame_samples import evenly
from reeds_ros.calibration.increments import Floats
from reeds_ros.geometry import Trajectory
from reeds_ros.geometry.interpolation import covers, poses_at
from reeds_ros.geometry.poses import Poses, inverse
from reeds_ros.log import Run

Stamps = NDArray[np.int64]

# The parts of a sensor's correction. OWN is what else it may have wrong, which is not stored.
TURN, SHIFT, LATE, OWN = slice(0, 3), slice(3, 6), 6, 7
SIZE = 8
MOST_DEG, MOST_M, MOST_LATE_S = 10.0, 0.6, 0.1
BOUNDS = np.repeat([np.radians(MOST_DEG), MOST_M, MOST_LATE_S], [3, 3, 1])

_MOST_SLANT_DEG = 60.0
_MARGINS_NS = np.arange(-3, 5) * 10**8  # A sweep and its time offset lie within them.


class Sighting(NamedTuple):
    """`centre_m` is the board's middle in the sensor's frame, and `marks` what was measured."""

    stamp_ns: int
    centre_m: Floats
    marks: Floats


class Guess(NamedTuple):
    """A correction, and how far from its prediction to look for the board."""

    correction: Floats
    slack_deg: float
    slack_m: float

    def reach_m(self, range_m: float) -> float:
        return self.slack_m + float(np.tan(np.radians(self.slack_deg))) * range_m


def corrected(poses: Poses, changes: Floats) -> Poses:
    """Turned about their own origins and shifted, in their parent's axes. One of each, or many."""
    moved = poses.copy()
    moved[..., :3, :3] = Rotation.from_rotvec(changes[..., TURN]).as_matrix() @ poses[..., :3, :3]
    moved[..., :3, 3] += changes[..., SHIFT]
    return moved


@dataclass(frozen=True, eq=False)
class Sensor:
    """`path` is the boat's. The mount and the time offset are as calibrated so far."""

    run: Run
    topic: str
    frame_id: str
    base_from_sensor: Floats
    offset_ns: int
    path: Trajectory
    board: SurveyedBoard

    spacing_ns: ClassVar[int]
    most_looks: ClassVar[int]
    most_range_m: ClassVar[float]
    # How far a sighting's centre may be off.
    rough_m: ClassVar[float] = 0.1
    # The deviations of a correction before anything is seen.
    doubts: ClassVar[Floats]
    # The least and the most that each of the misses may scatter.
    scatters: ClassVar[Floats]
    # What is stored, with the largest deviation that each may have.
    limits: ClassVar[dict[str, float]] = {
        **dict.fromkeys(("x_m", "y_m", "z_m"), 0.02),
        **dict.fromkeys(("roll_deg", "pitch_deg", "yaw_deg"), 0.1),
        "time_offset_ms": 1.0,
    }
    # From the frame whose angles are shown, which has x forward and z up.
    sensor_from_shown: ClassVar[Floats] = np.eye(3)
    if_unseen: ClassVar[str]

    def look(self, stamp_ns: int, guess: Guess) -> Iterator[Sighting]:
        """What looks like the board in the message of that log time."""
        raise NotImplementedError

    def misses(self, marks: Floats, sensor_from_board: Poses, own: float) -> Floats:
        """A row for each sighting: how far it is from its prediction."""
        raise NotImplementedError

    def residuals(self, misses: Floats) -> dict[str, float]:
        return {"miss_m": float(np.sqrt(np.square(misses).sum(axis=1).mean()))}

    def own_fault(self, own: float, deviation: float) -> str | None:
        """Why the value of OWN shows that something else must be mended first, if it does."""
        return None

    def as_seen(self, centres_m: Floats) -> Floats:
        """What a sighting's `centre_m` would be."""
        return centres_m

    def in_view(self, sensor_from_board: Poses) -> NDArray[np.bool_]:
        centres_m, normals = sensor_from_board[:, :3, 3], sensor_from_board[:, :3, 2]
        ranges_m = np.linalg.norm(centres_m, axis=1)
        ahead_m = -np.einsum("ni,ni->n", centres_m, normals)
        is_facing = ahead_m > ranges_m * np.cos(np.radians(_MOST_SLANT_DEG))
        return np.asarray(is_facing & (ranges_m < self.most_range_m))

    def chances(self, correction: Floats) -> Stamps:
        """Log times at which the board should be in view: a bounded number, evenly spread."""
        stamps_ns = np.fromiter(self.run.stamps(self.topic), np.int64)
        stamps_ns = stamps_ns[np.unique(stamps_ns // self.spacing_ns, return_index=True)[1]]
        stamps_ns = stamps_ns[self.is_posed(stamps_ns)]
        return evenly(stamps_ns[self.in_view(self.predict(stamps_ns, correction))], self.most_looks)

    def is_posed(self, stamps_ns: Stamps) -> NDArray[np.bool_]:
        around_ns = np.add.outer(stamps_ns + self.offset_ns, _MARGINS_NS)
        return np.asarray(covers(self.path, around_ns.ravel()).reshape(around_ns.shape).all(axis=1))

    def world_from_base(self, stamps_ns: Stamps, late_s: float) -> Poses:
        late_ns = round(float(np.clip(late_s, -2 * MOST_LATE_S, 2 * MOST_LATE_S)) * 1e9)
        return poses_at(self.path, stamps_ns + self.offset_ns + late_ns)

    def predict(self, stamps_ns: Stamps, correction: Floats) -> Poses:
        """sensor_from_board, at stamps that are posed."""
        mount = corrected(self.base_from_sensor, correction)
        world_from_sensor = self.world_from_base(stamps_ns, correction[LATE]) @ mount
        return inverse(world_from_sensor) @ self.board.world_from_board()

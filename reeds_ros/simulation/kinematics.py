"""How a device moves, from its mount and the course of its vessel."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from reeds_ros.simulation.motion import Course
from reeds_ros.simulation.shapes import Points

KNOT_M_S = 1852 / 3600
_STEP_S = 0.002  # Of the central differences, which are then good to a part in a million.


@dataclass(frozen=True, eq=False)
class Kinematics:
    """A row for each time. Vectors are in the world's axes."""

    world_from_device: Points
    velocity_m_s: Points
    acceleration_m_s2: Points
    turn_rad_s: Points

    @property
    def position_m(self) -> Points:
        return self.world_from_device[:, :3, 3]

    @property
    def speed_m_s(self) -> Points:
        """Over ground."""
        return np.hypot(self.velocity_m_s[:, 0], self.velocity_m_s[:, 1])

    @property
    def course_deg(self) -> Points:
        return compass_deg(self.velocity_m_s)

    @property
    def attitude_deg(self) -> Points:
        """As navigators give it: heading from north, pitch with the bow up, roll to starboard."""
        angles = Rotation.from_matrix(self.world_from_device[:, :3, :3]).as_euler("ZYX")
        yaw_deg, pitch_deg, roll_deg = np.degrees(angles).T
        return np.column_stack([(90 - yaw_deg) % 360, -pitch_deg, roll_deg])

    def in_device(self, vectors: Points) -> Points:
        """Turns a vector for each time into the device's axes."""
        return np.asarray(np.einsum("nji,nj->ni", self.world_from_device[:, :3, :3], vectors))


def follow(course: Course, times_s: ArrayLike, body_from_device: Points) -> Kinematics:
    around_s = np.add.outer([-_STEP_S, 0, _STEP_S], times_s).ravel()
    before, now, after = (course.world_from_body(around_s) @ body_from_device).reshape(3, -1, 4, 4)
    change = (after - before) / (2 * _STEP_S)
    spin = change[:, :3, :3] @ now[:, :3, :3].transpose(0, 2, 1)
    acceleration_m_s2 = (after - 2 * now + before)[:, :3, 3] / _STEP_S**2
    return Kinematics(now, change[:, :3, 3], acceleration_m_s2, spin[:, (2, 0, 1), (1, 2, 0)])


def compass_deg(vectors: Points) -> Points:
    """Clockwise from north, of vectors that start with east and north."""
    return np.asarray(np.arctan2(vectors[..., 0], vectors[..., 1]) * (360 / math.tau) % 360)

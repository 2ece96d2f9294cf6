"""Where things are: every pose is a smooth, closed-form function of time.

The world is east, north, up, with the mean water surface at z = 0. Bodies are x forward, y left,
z up, with their origin on the waterline.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

# One time, or a row of times, which gives a row of results.
Times = float | NDArray[np.float64]


@dataclass(frozen=True)
class Swing:
    """A sine wave in time."""

    amplitude: float = 0.0
    period_s: float = 1.0
    phase_rad: float = 0.0

    def value(self, time_s: Times) -> Times:
        return self.amplitude * np.sin(math.tau * time_s / self.period_s + self.phase_rad)

    def rate(self, time_s: Times) -> Times:
        angle_rad = math.tau * time_s / self.period_s + self.phase_rad
        return self.amplitude * math.tau / self.period_s * np.cos(angle_rad)


@dataclass(frozen=True)
class Course:
    """Laps of a circle about the origin, anticlockwise if `speed_m_s` is positive.

    The vessel weaves across the circle and heads where it goes. At a speed of zero it lies at
    anchor, `yaw_rad` off the circle's direction.
    """

    radius_m: float
    start_rad: float
    speed_m_s: float = 0.0
    yaw_rad: float = 0.0
    weave_m: Swing = Swing()
    heave_m: Swing = Swing()
    roll_rad: Swing = Swing()
    pitch_rad: Swing = Swing()

    def position_m(self, time_s: Times) -> tuple[Times, Times, Times]:
        angle_rad = self._angle_rad(time_s)
        radius_m = self.radius_m + self.weave_m.value(time_s)
        return (
            radius_m * np.cos(angle_rad),
            radius_m * np.sin(angle_rad),
            self.heave_m.value(time_s),
        )

    def world_from_body(self, time_s: Times) -> NDArray[np.float64]:
        yaw_rad = self._heading_rad(time_s)
        angles_rad = [yaw_rad, self.pitch_rad.value(time_s), self.roll_rad.value(time_s)]
        pose = np.tile(np.eye(4), (*np.shape(time_s), 1, 1))
        pose[..., :3, :3] = Rotation.from_euler("ZYX", np.array(angles_rad).T).as_matrix()
        pose[..., :3, 3] = np.array(self.position_m(time_s)).T
        return pose

    def _heading_rad(self, time_s: Times) -> Times:
        along_m_s = self.speed_m_s * (1 + self.weave_m.value(time_s) / self.radius_m)
        off_radial_rad = (
            np.arctan2(along_m_s, self.weave_m.rate(time_s)) if self.speed_m_s else math.pi / 2
        )
        return self._angle_rad(time_s) + off_radial_rad + self.yaw_rad

    def _angle_rad(self, time_s: Times) -> Times:
        return self.start_rad + self.speed_m_s / self.radius_m * time_s


@dataclass(frozen=True)
class Eights(Course):
    """Figures of eight about one place on the circle. Their axis starts at `yaw_rad`, and veers.

    `ahead_s` shows the vessel as it is that much later, as a sensor with a slow clock does.
    """

    along_m: Swing = Swing()
    across_m: Swing = Swing()
    veer_rad_s: float = 0.0
    ahead_s: float = 0.0

    def position_m(self, time_s: Times) -> tuple[Times, Times, Times]:
        east_m, north_m, up_m = super().position_m(time_s)
        off_m = self._off_m(time_s) * np.exp(1j * self._axis_rad(time_s))
        return east_m + off_m.real, north_m + off_m.imag, up_m

    def world_from_body(self, time_s: Times) -> NDArray[np.float64]:
        return super().world_from_body(time_s + self.ahead_s)

    def _heading_rad(self, time_s: Times) -> Times:
        velocity_m_s = self.along_m.rate(time_s) + 1j * self.across_m.rate(time_s)
        velocity_m_s += 1j * self.veer_rad_s * self._off_m(time_s)
        return np.angle(velocity_m_s) + self._axis_rad(time_s)

    def _off_m(self, time_s: Times) -> NDArray[np.complex128]:
        return np.asarray(self.along_m.value(time_s) + 1j * self.across_m.value(time_s))

    def _axis_rad(self, time_s: Times) -> Times:
        return self.yaw_rad + self.veer_rad_s * time_s


@dataclass(frozen=True)
class Site:
    """A fixed place and heading on land."""

    east_m: float
    north_m: float
    yaw_rad: float

    def position_m(self, time_s: float) -> tuple[float, float, float]:
        return self.east_m, self.north_m, 0.0

    def world_from_body(self, time_s: float) -> NDArray[np.float64]:
        cos, sin = math.cos(self.yaw_rad), math.sin(self.yaw_rad)
        return np.array(
            [[cos, -sin, 0, self.east_m], [sin, cos, 0, self.north_m], [0, 0, 1, 0], [0, 0, 0, 1]]
        )

"""The lidar's poses at its sweeps, and the IMU's account of what lies between them."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation, Slerp

from reeds_ros.calibration.increments import Floats, integrate

_STEP_S = 0.01


@dataclass(frozen=True, eq=False)
class Track:
    """The lidar's poses in the map, whose z is roughly up, at times of the lidar's clock.

    `variances` (N, 6) are of the position and of a small turn, in the map's axes.
    """

    times_s: Floats
    turns: Rotation
    positions_m: Floats
    variances: Floats


@dataclass(frozen=True, eq=False)
class Placement:
    """A sensor in the lidar's frame. Its clock reads `lag_s` more than the lidar's."""

    turn: Rotation
    place_m: Floats
    lag_s: float


class Felt:
    """What an IMU felt, biases and all, in the frame that it had at first and by its own clock.

    `forces_m_s2` are in its frame at `middles_s`. It is taken to be still outside its samples.
    """

    def __init__(self, times_s: Floats, gyro_rad_s: Floats, force_m_s2: Floats) -> None:
        self.edges_s = np.arange(times_s[0], times_s[-1], _STEP_S)
        self.middles_s = self.edges_s[:-1] + _STEP_S / 2
        steps = integrate(times_s, gyro_rad_s, force_m_s2, self.edges_s)
        turns = np.tile(np.eye(3), (len(self.edges_s), 1, 1))
        for index, step in enumerate(steps.turns[:, -1]):
            turns[index + 1] = turns[index] @ step
        self._turns = Slerp(self.edges_s, Rotation.from_matrix(turns))
        self.forces_m_s2 = np.linalg.solve(steps.bias_s, steps.speeds_m_s[..., None])[..., 0]
        sums_s = np.cumsum(turns[:-1] @ steps.bias_s, axis=0)
        self._bias_s = CubicSpline(self.edges_s[1:], sums_s)

    def turns(self, times_s: Floats) -> Rotation:
        return self._turns(np.clip(times_s, *self.edges_s[[0, -1]]))

    def steps(self, times_s: Floats, bias_rad_s: Floats) -> Rotation:
        """The turn from each time to the next, without the gyro's bias."""
        turns = self.turns(times_s)
        drifts = Rotation.from_rotvec(np.diff(self._bias_s(times_s), axis=0) @ bias_rad_s)
        return turns[:-1].inv() * drifts.inv() * turns[1:]

    def twice_summed(self, rates: Floats) -> CubicSpline:
        """The second integral over time of what has these values at `middles_s`."""
        speeds = np.cumsum(rates, axis=0) * _STEP_S
        return CubicSpline(self.edges_s[1:], np.cumsum(speeds - rates * _STEP_S / 2, 0) * _STEP_S)


class Motion:
    """Passes through a track's poses, and has the IMU's shape between them."""

    def __init__(self, track: Track, felt: Felt, imu: Placement) -> None:
        self._track, self._felt, self._imu = track, felt, imu
        told = felt.turns(track.times_s + imu.lag_s)
        self._mends = Slerp(track.times_s, track.turns * imu.turn * told.inv())
        self.map_from_imu = self._imu_turns(felt.middles_s - imu.lag_s)
        self._shifts_m = felt.twice_summed(self.map_from_imu.apply(felt.forces_m_s2))
        # The spline takes up the fall that gravity would cause, and the biases.
        places_m = track.positions_m + track.turns.apply(imu.place_m)
        self._rest_m = CubicSpline(
            track.times_s, places_m - self._shifts_m(track.times_s + imu.lag_s)
        )

    def at(self, times_s: Floats) -> tuple[Rotation, Floats]:
        """The lidar's turn and position in the map, at times of its own clock."""
        turns = self._imu_turns(times_s) * self._imu.turn.inv()
        places_m = self._shifts_m(times_s + self._imu.lag_s) + self._rest_m(times_s)
        return turns, places_m - turns.apply(self._imu.place_m)

    def _imu_turns(self, times_s: Floats) -> Rotation:
        mends = self._mends(np.clip(times_s, *self._track.times_s[[0, -1]]))
        return mends * self._felt.turns(times_s + self._imu.lag_s)

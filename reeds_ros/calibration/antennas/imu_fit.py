"""The IMU on the lidar: its turn and clock from the gyros, its place from the accelerometers."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.antennas.motion import Felt, Motion, Placement, Track
from reeds_ros.calibration.antennas.series_fit import Fit, Noise, fit_series
from reeds_ros.calibration.increments import Floats

# How far off a first guess may be. Only what the data cannot tell stays so unsure.
PLACE_SPREAD_M, TURN_SPREAD_RAD, LAG_SPREAD_S = 3.0, 0.5, 0.1

_GYRO_BIAS_RAD_S, _EARTH_RAD_S = 0.02, 1e-4
_FORCE_BIAS_M_S2, _FORCE_SCALE = 0.3, 0.002
# Over a second, of the best IMUs.
_GYRO_NOISE_RAD_S, _FORCE_NOISE_M_S2 = 1e-5, 1e-3


@dataclass(frozen=True, eq=False)
class Found:
    """`covariance` (7, 7) is of the place, a small turn about the lidar's axes, and the lag."""

    placement: Placement
    covariance: Floats
    residuals: dict[str, int | float]


def fit_imu(track: Track, felt: Felt, guess: Placement) -> Found:
    gyros = _fit_gyros(track, felt, guess)
    turn = Rotation.from_rotvec(gyros.values[:3]) * guess.turn
    turned = replace(guess, turn=turn, lag_s=float(gyros.values[3]))
    forces = _fit_forces(track, felt, turned)
    return Found(
        replace(turned, place_m=forces.values[:3]),
        block_diag(forces.covariance[:3, :3], gyros.covariance[:4, :4]),
        {
            "turn_rms_deg": float(np.degrees(gyros.rms(slice(3)))),
            "speed_rms_m_s": forces.rms(slice(3)),
            "outliers": max(gyros.outliers + forces.outliers),
        },
    )


def _fit_gyros(track: Track, felt: Felt, guess: Placement) -> Fit:
    """From each sweep to the next, both turn alike. The map turns with the Earth."""
    steps_s = np.diff(track.times_s)

    def residuals(values: Floats) -> list[Floats]:
        turn_rad, (lag_s,), bias_rad_s, earth_rad_s = np.split(values, [3, 4, 7])
        turns = track.turns * (Rotation.from_rotvec(turn_rad) * guess.turn)
        told = turns[:-1] * felt.steps(track.times_s + lag_s, bias_rad_s)
        return list(((turns[1:] * told.inv()).as_rotvec() + np.outer(steps_s, earth_rad_s)).T)

    changes = np.diff(np.eye(len(track.times_s)), axis=0)
    own = Noise(np.diag(steps_s) * _GYRO_NOISE_RAD_S**2)
    return fit_series(
        residuals,
        np.r_[np.zeros(3), guess.lag_s, np.zeros(6)],
        np.repeat([TURN_SPREAD_RAD, LAG_SPREAD_S, _GYRO_BIAS_RAD_S, _EARTH_RAD_S], [3, 1, 3, 3]),
        [(Noise(changes * each @ changes.T), own) for each in track.variances.T[3:]],
    )


def _fit_forces(track: Track, felt: Felt, imu: Placement) -> Fit:
    """From one step between sweeps to the next, the IMU's mean speed changes as it felt."""
    steps_s = np.diff(track.times_s)
    bends = np.diff(np.diff(np.eye(len(track.times_s)), axis=0) / steps_s[:, None], axis=0)
    turns = Motion(track, felt, imu).map_from_imu.as_matrix()

    def gained(rates: Floats) -> Floats:
        return np.tensordot(bends, felt.twice_summed(rates)(track.times_s + imu.lag_s), 1)

    # Each (steps, map's axes, unknowns): the place, the biases, the scale errors and gravity.
    spans_s = (steps_s[1:] + steps_s[:-1]) / 2
    by_axis = gained(turns * felt.forces_m_s2[:, None])
    arms = np.tensordot(bends, track.turns.as_matrix(), 1)
    slopes = np.dstack([arms, gained(turns), by_axis, -spans_s[:, None, None] * np.eye(3)])
    off_m_s = bends @ track.positions_m - by_axis.sum(axis=2)

    overlaps_s = np.diag(steps_s[1:-1] / 6, 1)
    own = Noise((np.diag(spans_s * 2 / 3) + overlaps_s + overlaps_s.T) * _FORCE_NOISE_M_S2**2)
    return fit_series(
        lambda values: list((off_m_s + slopes @ values).T),
        np.r_[imu.place_m, np.zeros(8), -9.8],
        np.repeat([PLACE_SPREAD_M, _FORCE_BIAS_M_S2, _FORCE_SCALE, 1.0], 3),
        [(Noise(bends * each @ bends.T), own) for each in track.variances.T[:3]],
    )

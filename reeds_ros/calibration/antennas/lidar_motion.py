"""The lidar's exact motion and the IMU's mount, each of which makes the other better."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.ndimage import median_filter

from reeds_ros.calibration.antennas.imu_fit import Found, fit_imu
from reeds_ros.calibration.antennas.motion import Felt, Motion, Placement
from reeds_ros.calibration.antennas.patches import Sweep
from reeds_ros.calibration.antennas.receiver_fit import Readings
from reeds_ros.calibration.antennas.shore import Adjusted, adjust
from reeds_ros.calibration.antennas.tracking import follow
from reeds_ros.calibration.findings import UndeterminedError
from reeds_ros.calibration.increments import Floats

LEAST_S = 20.0

_LEAST_SWEEPS = 20
_ROUNDS = 3
_MOST_TURN_RMS_DEG = 0.2
_NO_SHORE = "Drive within 100 m of walls, houses or rocks that face several ways, for three minutes"


def lidar_motion(
    sweeps: Sequence[Sweep],
    felt: Felt,
    guess: Placement,
    velocity_m_s: Callable[[float], Floats],
    progress: Callable[[float], None],
) -> tuple[Adjusted, Found]:
    """Raises UndeterminedError. `guess` of the IMU, and the lidar's own velocity, may be rough."""
    if len(sweeps) < _LEAST_SWEEPS or sweeps[-1].time_s - sweeps[0].time_s < LEAST_S:
        raise UndeterminedError(
            f"The lidar's motion is unknown: it does not run for {LEAST_S:g} s beside an unbroken "
            "stream of the IMU. Record both, on one clock, through three minutes of turning."
        )
    followed = follow(sweeps, felt, guess, velocity_m_s)
    if not followed or len(followed[0]) < _LEAST_SWEEPS:
        raise UndeterminedError(
            "The lidar's motion is unknown: it sees too little that is flat and still, or the "
            f"IMU's mount is wrong by far over 10°. {_NO_SHORE}."
        )
    sweeps, track = followed
    imu = fit_imu(track, felt, guess)
    for done in range(_ROUNDS):
        progress((done + 1) / (_ROUNDS + 1))
        if not (adjusted := adjust(sweeps, track, Motion(track, felt, imu.placement))):
            raise UndeterminedError(
                f"The lidar's motion is unknown: nothing stays put. {_NO_SHORE}."
            )
        track = adjusted.track
        imu = fit_imu(track, felt, imu.placement)
    if (off_deg := imu.residuals["turn_rms_deg"]) > _MOST_TURN_RMS_DEG:
        raise UndeterminedError(
            f"The IMU's mount is unknown: its turns differ from the lidar's by {off_deg:.2g}° a "
            "step. Check its units and axes, that both are on one clock, and that both are rigid."
        )
    assert adjusted
    return adjusted, imu


def speed_m_s(fixes: Readings, time_s: float) -> float:
    """Over the ground, in the seconds about that time."""
    seconds = np.arange(-2, 3) + np.clip(time_s, fixes.times_s[0] + 2, fixes.times_s[-1] - 2)
    east_m, north_m = (
        np.interp(seconds, fixes.times_s, median_filter(axis, 5)) for axis in fixes.values.T[:2]
    )
    return float(np.median(np.hypot(np.diff(east_m), np.diff(north_m))))

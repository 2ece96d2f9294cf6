"""The boat's path from its GNSS receiver and its IMU, with how sure each part of it is."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.increments import SUBSTEPS, Floats
from reeds_ros.calibration.inertial_filter import (
    FIX_DRIFT,
    POSITION,
    VELOCITY,
    States,
    cross_matrices,
)
from reeds_ros.calibration.leg_start import best_start
from reeds_ros.calibration.legs import LEAST_FIXES, Leg, legs
from reeds_ros.calibration.navigation import Navigation
from reeds_ros.errors import ReedsError
from reeds_ros.geometry import Trajectory
from reeds_ros.geometry.local_frame import LocalFrame
from reeds_ros.truth.records import POSE_COVARIANCE

# The sensors disagreed for long, and either may have been right.
DISPUTED_NS = 30 * 10**9
MOST_REFUSED = 0.3
_LIKELY_DEVIATIONS = 2.0

CHECK_MOUNTS = (
    "Check the mounts of the IMU and the receiver in the calibration, the IMU's units, and that "
    "both are stamped by one clock"
)


@dataclass(frozen=True, eq=False)
class FusedLeg:
    """`covariances` are POSE_COVARIANCE, at every SUBSTEPS-th pose. `is_disputed` is of those.

    They have been widened by the factor `strain`, if the sensors disagree.
    """

    path: Trajectory
    covariances: NDArray[np.void]
    is_disputed: NDArray[np.bool_]
    imu_grade: str
    strain: float
    fixes: int
    refused_fixes: int
    attitudes: int
    refused_attitudes: int


def fuse(
    navigation: Navigation, frame: LocalFrame, progress: Callable[[float], None] = lambda _: None
) -> list[FusedLeg]:
    """Raises ReedsError if the sensors do not tell of one motion."""
    fused, (first_ns, last_ns) = [], navigation.samples["stamp_ns"][[0, -1]]
    for leg in legs(navigation, frame):
        fused.append(_fused(leg, navigation.imu_from_body))
        progress((leg.stamps_ns[-1] - first_ns) / (last_ns - first_ns))
    if not fused:
        raise ReedsError(
            f"the IMU never runs unbroken through {LEAST_FIXES} fixes. Record both for longer "
            "under an open sky, and check that they are stamped by one clock"
        )
    for name in ("fixes", "attitudes"):
        count, refused = (sum(getattr(leg, k) for leg in fused) for k in (name, f"refused_{name}"))
        if refused > MOST_REFUSED * count:
            raise ReedsError(f"{refused} of {count} {name} contradict the IMU. {CHECK_MOUNTS}")
    return fused


def _fused(leg: Leg, imu_from_body: Floats) -> FusedLeg:
    run, doubt_rad = best_start(leg)
    states, matrices = run.smooth(len(leg))
    if not np.isfinite(matrices).all():
        raise ReedsError(f"no motion fits both the fixes and the IMU. {CHECK_MOUNTS}")
    strain = _strain(states)
    matrices *= strain**2
    matrices[:, 5, 5] += doubt_rad**2
    imu = _between_knots(leg, states)
    covariances = np.zeros(len(leg), POSE_COVARIANCE)
    covariances["stamp_ns"] = leg.stamps_ns
    levers = np.tile(np.eye(6), (len(leg), 1, 1))
    arms_m = imu.world_from_body[::SUBSTEPS, :3, :3] @ imu_from_body[:3, 3]
    levers[:, :3, 3:] = cross_matrices(-arms_m)
    covariances["covariance"] = levers @ matrices @ levers.transpose(0, 2, 1)
    is_disputed = np.zeros(len(leg), np.bool_)
    for restart_ns in leg.stamps_ns[run.restarts]:
        span_ns = restart_ns - DISPUTED_NS, restart_ns + DISPUTED_NS
        is_disputed[slice(*np.searchsorted(leg.stamps_ns, span_ns))] = True
    fixes, attitudes = (int(np.isfinite(x[:, 0]).sum()) for x in (leg.positions_m, leg.angles_rad))
    return FusedLeg(
        Trajectory(imu.stamps_ns, imu.world_from_body @ imu_from_body),
        covariances,
        is_disputed,
        run.grades[0].name,
        strain,
        fixes + leg.outliers,
        run.refused_fixes.item() + leg.outliers,
        attitudes,
        run.refused_angles.item(),
    )


def _strain(states: States) -> float:
    """How many of its own deviations the receiver is off in its worst axis, if that is unlikely."""
    drifts = states.values[:, FIX_DRIFT.start :]
    worst = float(np.sqrt(np.mean(drifts**2, axis=0)).max())
    return worst if worst > _LIKELY_DEVIATIONS else 1.0


def _between_knots(leg: Leg, states: States) -> Trajectory:
    """The IMU gives each step its shape, and what it misses of the next knot is spread evenly."""
    felt, shares = leg.increments, np.arange(1, SUBSTEPS + 1) / SUBSTEPS
    values, knots = states.values, states.world_from_imu
    after_s = (felt.steps_s[:, None] * shares)[..., None]
    speeds_m_s = values[:-1, None, VELOCITY] + leg.gravity_m_s2[:-1, None] * after_s / 2
    positions_m = values[:-1, None, POSITION] + speeds_m_s * after_s
    positions_m += np.einsum("nij,nsj->nsi", knots[:-1], felt.shifts_m)
    positions_m += (values[1:, None, POSITION] - positions_m[:, -1:]) * shares[:, None]
    turns = knots[:-1, None] @ felt.turns
    missed_rad = Rotation.from_matrix(knots[1:] @ turns[:, -1].transpose(0, 2, 1)).as_rotvec()
    mends = Rotation.from_rotvec((missed_rad[:, None] * shares[:, None]).reshape(-1, 3))

    poses = np.tile(np.eye(4), (1 + SUBSTEPS * (len(leg) - 1), 1, 1))
    poses[0, :3, :3], poses[0, :3, 3] = knots[0], values[0, POSITION]
    poses[1:, :3, :3] = mends.as_matrix() @ turns.reshape(-1, 3, 3)
    poses[1:, :3, 3] = positions_m.reshape(-1, 3)
    later_ns = np.diff(leg.stamps_ns)[:, None] * np.arange(1, SUBSTEPS + 1) // SUBSTEPS
    stamps_ns = np.append(leg.stamps_ns[0], leg.stamps_ns[:-1, None] + later_ns)
    return Trajectory(stamps_ns, poses)

"""Makes truth of the fused path: the part that is sure enough, and where it crosses itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reeds_ros.calibration.fusion import CHECK_MOUNTS, FusedLeg
from reeds_ros.calibration.increments import SUBSTEPS, Floats
from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.geometry import Trajectory
from reeds_ros.geometry.revisits import revisits
from reeds_ros.truth import PoseTruth, Truth
from reeds_ros.truth.records import Loop, Place, UncertainSpan

# More than half of the longest gap that scoring interpolates across.
_MARGIN_KNOTS = 2
_SAME_LOOP_NS = 10 * 10**9


@dataclass(frozen=True)
class Limits:
    """Of a pose's standard deviation, over its three axes together."""

    position_m: float = 0.1
    angle_deg: float = 0.1


def deviations(covariances: NDArray[np.void]) -> tuple[Floats, Floats]:
    """In metres and degrees."""
    variances = np.diagonal(covariances["covariance"], axis1=1, axis2=2).clip(min=0)
    return np.sqrt(variances[:, :3].sum(axis=1)), np.degrees(np.sqrt(variances[:, 3:].sum(axis=1)))


def choose_origin(earlier: Truth, given: Place | None, first_fix: Place) -> Place:
    """Boxes, surfaces and forecasts lie in the world of the poses, so it must not move."""
    kept = earlier.poses.origin if earlier.poses else None
    is_tied = (
        earlier.surface is not None
        or (earlier.boxes_3d is not None and not earlier.boxes_3d.frame_id)
        or any(question.past_m for question in earlier.questions)
    )
    if is_tied and not (kept or given):
        raise UsageError(
            "the run's truth has boxes or points in a world of unknown place. If its axes are "
            "east, north and up, give its --origin; else write the poses to a file with --out"
        )
    if is_tied and kept and given and kept != given:
        raise UsageError(f"the run's truth has boxes or points about {kept}, so leave --origin out")
    return given or kept or first_fix


def true_poses(legs: Sequence[FusedLeg], frame_id: str, origin: Place, limits: Limits) -> PoseTruth:
    """Raises ReedsError if no pose is sure enough."""
    spans, stamps_ns, poses = list[UncertainSpan](), [], []
    for before, leg in zip([None, *legs], legs, strict=False):
        if before:
            ends_ns = int(before.path.stamps_ns[-1]), int(leg.path.stamps_ns[0])
            spans.append(UncertainSpan(*ends_ns, "no_imu"))
        is_sure = np.ones(len(leg.path), np.bool_)
        for first, last, span in _doubts(leg, limits):
            is_sure[first * SUBSTEPS : last * SUBSTEPS + 1] = False
            spans.append(span)
        stamps_ns.append(leg.path.stamps_ns[is_sure])
        poses.append(leg.path.world_from_body[is_sure])
    path = Trajectory(np.concatenate(stamps_ns), np.concatenate(poses))
    covariances = np.concatenate([leg.covariances for leg in legs])
    if len(path) < 2:
        why = strain_text(legs) or _why_none(covariances, limits)
        raise ReedsError(f"no pose is sure enough to be truth: {why}")
    return PoseTruth(frame_id, path, origin, covariances, spans, _loops(path))


def strain_text(legs: Sequence[FusedLeg]) -> str | None:
    if (strain := max(leg.strain for leg in legs)) == 1:
        return None
    return (
        f"the receiver differs from the IMU by {strain:.1f} times its stated deviation, so the "
        f"poses' deviations are widened as much. {CHECK_MOUNTS}"
    )


def _doubts(leg: FusedLeg, limits: Limits) -> list[tuple[int, int, UncertainSpan]]:
    """Each with its first and last knot."""
    position_m, angle_deg = deviations(leg.covariances)
    causes = {
        "disputed": leg.is_disputed,
        "position": position_m > limits.position_m,
        "attitude": angle_deg > limits.angle_deg,
    }
    is_doubted = np.pad(np.any(list(causes.values()), axis=0), _MARGIN_KNOTS)
    widened = np.convolve(is_doubted, np.ones(2 * _MARGIN_KNOTS + 1), "valid") > 0
    edges = np.flatnonzero(np.diff(np.r_[False, widened, False])).reshape(-1, 2).tolist()
    knots_ns, found = leg.covariances["stamp_ns"], []
    for first, end in edges:
        cause = next(name for name, flags in causes.items() if flags[first:end].any())
        span = UncertainSpan(int(knots_ns[first]), int(knots_ns[end - 1]), cause)
        found.append((first, end - 1, span))
    return found


def _why_none(covariances: NDArray[np.void], limits: Limits) -> str:
    position_m, angle_deg = (float(np.median(each)) for each in deviations(covariances))
    causes = []
    if position_m > limits.position_m:
        causes.append(
            f"the position is good to only {position_m:.2g} m, so record with RTK corrections or "
            "raise --max-position-m"
        )
    if angle_deg > limits.angle_deg:
        causes.append(
            f"the attitude is good to only {angle_deg:.2g}°, so record the receiver's heading, "
            "drive a few figures of eight, or raise --max-angle-deg"
        )
    disputed = "the fixes jump away from the IMU's path, so check the RTK corrections"
    return "; and ".join(causes) or disputed


def _loops(path: Trajectory) -> list[Loop]:
    """Returns that follow on from each other, in both visits, are one loop."""
    visits_ns = path.stamps_ns[np.column_stack(revisits(path.world_from_body))]
    breaks = np.flatnonzero((np.abs(np.diff(visits_ns, axis=0)) > _SAME_LOOP_NS).any(axis=1))
    parts = (part.tolist() for part in np.split(visits_ns, breaks + 1) if len(part))
    return [Loop((part[0][0], part[-1][0]), (part[0][1], part[-1][1])) for part in parts]

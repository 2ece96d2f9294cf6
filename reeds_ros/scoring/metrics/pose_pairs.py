"""Pairs the poses of two files."""

from pathlib import Path

from reeds_ros.errors import DataError
from reeds_ros.geometry import Trajectory
from reeds_ros.geometry.poses import Poses
from reeds_ros.geometry.trajectory import nearest
from reeds_ros.truth.pose_files import read_poses

PAIRING_NS = 10_000_000


def paired_poses(truth_path: Path, estimate_path: Path) -> tuple[Poses, Poses, dict[str, str]]:
    """The estimate's poses, the true poses that go with them, and a remark on any left over."""
    truth, estimate = read_poses(truth_path), read_poses(estimate_path)
    if isinstance(truth, Trajectory) and isinstance(estimate, Trajectory):
        return _paired_by_stamp(truth, estimate, estimate_path)
    if isinstance(truth, Trajectory) or isinstance(estimate, Trajectory):
        raise DataError(
            estimate_path if isinstance(truth, Trajectory) else truth_path,
            "KITTI rows have no stamps, so they pair only with another file of KITTI rows",
        )
    if len(truth) != len(estimate):
        raise DataError(
            estimate_path,
            f"it has {len(estimate)} poses and the truth has {len(truth)}, "
            "but KITTI files pair by row",
        )
    return estimate, truth, {}


def _paired_by_stamp(
    truth: Trajectory, estimate: Trajectory, estimate_path: Path
) -> tuple[Poses, Poses, dict[str, str]]:
    shorter, longer = (truth, estimate) if len(truth) < len(estimate) else (estimate, truth)
    partners = nearest(longer.stamps_ns, shorter.stamps_ns, PAIRING_NS)
    if not (paired := partners >= 0).any():
        raise DataError(
            estimate_path,
            f"no stamp is within {PAIRING_NS / 1e9:g} s of one of the truth's: "
            f"it spans {_span(estimate)}, and the truth {_span(truth)}",
        )
    remarks = {}
    if not paired.all():
        whose, other = ("true", "estimated") if shorter is truth else ("estimated", "true")
        remarks["unpaired_poses"] = (
            f"{whose} poses with no {other} one within {PAIRING_NS / 1e9:g} s: {(~paired).sum()}"
        )
    own, others = shorter.world_from_body[paired], longer.world_from_body[partners[paired]]
    return (others, own, remarks) if shorter is truth else (own, others, remarks)


def _span(trajectory: Trajectory) -> str:
    return f"{trajectory.stamps_ns[0] / 1e9:.3f} to {trajectory.stamps_ns[-1] / 1e9:.3f} s"

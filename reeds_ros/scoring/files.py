"""Scores a file of results against a file of truth, by the rules of an evaluation."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from reeds_ros.errors import DataError, UsageError
from reeds_ros.geometry import Trajectory
from reeds_ros.geometry.alignment import Alignment
from reeds_ros.geometry.poses import Poses
from reeds_ros.geometry.trajectory import nearest
from reeds_ros.scoring import coco
from reeds_ros.scoring.detection_2d import class_labels, judge_boxes, true_boxes, unknown_classes
from reeds_ros.scoring.odometry import judge_path
from reeds_ros.scoring.protocol import Judgement, metrics_of
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.scoring.work_files import Row
from reeds_ros.tasks import find_task
from reeds_ros.truth.coco_files import read_coco_results, read_coco_truth
from reeds_ros.truth.pose_files import read_poses

PAIRING_NS = 10_000_000


def score_files(task: str, truth: Path, estimate: Path, alignment: Alignment | None = None) -> Row:
    scorer = SCORERS[find_task(task).name]
    if task == "odometry":
        judgement = _judge_pose_files(truth, estimate, alignment or Alignment.SE3)
    elif alignment is not None:
        raise UsageError(f"alignment is for odometry, not for {task}")
    else:
        judgement = _judge_coco_files(truth, estimate)
    metrics, unscored = metrics_of(scorer, judgement)
    return {
        "task": task,
        "frames_scored": judgement.frames_scored,
        "options": dict(judgement.options),
        "metrics": metrics,
        "unscored": unscored,
    }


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


def _judge_pose_files(truth_path: Path, estimate_path: Path, alignment: Alignment) -> Judgement:
    estimate, truth, remarks = paired_poses(truth_path, estimate_path)
    return replace(judge_path(estimate, truth, alignment), remarks=remarks)


def _judge_coco_files(truth_path: Path, estimate_path: Path) -> Judgement:
    file = read_coco_truth(truth_path)
    results = read_coco_results(estimate_path, file)
    # An image's place in order of id serves as its stamp.
    frames = {image.id: frame for frame, image in enumerate(file.images)}
    labels = class_labels(file.class_names)
    answers = np.array(
        [
            (frames[box.image_id], labels.get(box.category_id, coco.UNKNOWN), box.bbox, box.score)
            for box in sorted(results, key=lambda box: box.image_id)
        ],
        coco.ANSWERED_BOX,
    )
    truth = true_boxes(file.box_truth(frames, ""), np.arange(len(frames)))
    unknown = {box.category_id for box in results} - labels.keys()
    return replace(
        judge_boxes(truth, answers, np.ones(len(frames), np.bool_)),
        remarks=unknown_classes(answers, unknown, labels),
    )

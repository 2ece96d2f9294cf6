"""What truth must satisfy, when it is written and again when it is read."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import DataError
from reeds_ros.geometry import Trajectory
from reeds_ros.geometry.poses import is_rigid
from reeds_ros.truth.records import NO_TRACK, Box3DTruth, BoxTruth, Question, Span, SurfaceTruth


def check_poses(path: Path, trajectory: Trajectory) -> None:
    stamps_ns, poses = trajectory.stamps_ns, trajectory.world_from_body
    check_rows(path, "pose", stamps_ns[:-1] <= stamps_ns[1:], "the next stamp is earlier")
    check_rows(path, "pose", np.isfinite(poses).all(axis=(1, 2)), "a number is not finite")
    check_rows(path, "pose", is_rigid(poses), "its rotation is not a rotation")


def check_boxes(path: Path, truth: BoxTruth) -> None:
    xywh = truth.boxes["xywh_px"]
    _check_labels(path, truth, np.c_[xywh, truth.boxes["area_px2"]], xywh[:, 2:], truth.track_ids)


def check_boxes_3d(path: Path, truth: Box3DTruth) -> None:
    boxes = truth.boxes
    numbers = np.c_[boxes["centre_m"], boxes["size_m"], boxes["yaw_rad"]]
    _check_labels(path, truth, numbers, boxes["size_m"], boxes["track_id"])


def _check_labels(
    path: Path,
    truth: BoxTruth | Box3DTruth,
    numbers: NDArray[np.float64],
    sizes: NDArray[np.float64],
    track_ids: NDArray[np.int64] | None,
) -> None:
    frames_ns, stamps_ns = truth.stamps_ns, truth.boxes["stamp_ns"]
    known = np.isin(truth.boxes["class_id"], list(truth.class_names))
    check_rows(path, "frame", frames_ns[:-1] < frames_ns[1:], "the next stamp is not later")
    check_rows(path, "box", stamps_ns[:-1] <= stamps_ns[1:], "the next stamp is earlier")
    check_rows(path, "box", np.isin(stamps_ns, frames_ns), "its frame is not listed as labelled")
    check_rows(path, "box", known, "its class has no name")
    check_rows(path, "box", np.isfinite(numbers).all(axis=1), "a number is not finite")
    check_rows(path, "box", (sizes >= 0).all(axis=1), "its size is negative")
    if track_ids is None:
        return
    if len(track_ids) != len(stamps_ns):
        raise DataError(path, f"there are {len(track_ids)} track ids for {len(stamps_ns)} boxes")
    order = np.lexsort((track_ids, stamps_ns))
    is_new = np.ones(len(order), np.bool_)
    is_new[order[1:]] = (np.diff(stamps_ns[order]) != 0) | (np.diff(track_ids[order]) != 0)
    check_rows(path, "box", is_new | (track_ids == NO_TRACK), "its track is twice in one frame")


def check_surface(path: Path, truth: SurfaceTruth) -> None:
    points_m = truth.points_m
    # The extremes tell of a fault without an array as long as the surface.
    if not np.isfinite([points_m.min(initial=0), points_m.max(initial=0)]).all():
        check_rows(path, "point", np.isfinite(points_m).all(axis=1), "a number is not finite")


def check_questions(path: Path, questions: Sequence[Question]) -> None:
    for question in questions:
        matrix = np.array(question.first_from_second).reshape(-1, 4)
        faults = {
            "a frame is later than its stamp": any(
                frame_ns > question.stamp_ns for frame_ns in question.frames_ns
            ),
            "it has frames but no camera": question.frames_ns and not question.topic,
            "its boxes and their labels differ in number": question.box_labels
            and len(question.box_labels) != len(question.boxes_px),
            "its pixels and depths differ in number": question.depths_m
            and len(question.depths_m) != len(question.pixels_px),
            "its times and positions differ in number": len(question.past_s) != len(question.past_m)
            or len(question.ahead_s) != len(question.future_m),
            "its pose is not three rows of four": len(matrix) not in (0, 3),
        }
        if cause := next((cause for cause, found in faults.items() if found), None):
            raise DataError(path, cause, place=f"question {question.id!r:.60}")


def check_spans(path: Path, spans: Sequence[Span]) -> None:
    starts_ns, ends_ns = np.array([(s.start_ns, s.end_ns) for s in spans]).reshape(-1, 2).T
    check_rows(path, "span", starts_ns < ends_ns, "it does not end after it starts")
    check_rows(path, "span", ends_ns[:-1] <= starts_ns[1:], "the next starts before it ends")


def check_rows(path: Path, noun: str, good: NDArray[np.bool_] | np.bool_, cause: str) -> None:
    if not good.all():
        raise DataError(path, cause, place=f"{noun} {np.argmin(good)}")

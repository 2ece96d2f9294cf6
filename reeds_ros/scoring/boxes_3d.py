"""What the scorers of 3D boxes share: truth and answers, placed side by side in one frame."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import DataError, UsageError
from reeds_ros.geometry.poses import MAX_POSITION_M
from reeds_ros.geometry.voxels import moved
from reeds_ros.scoring.metrics.answered_boxes import (
    Labels,
    best_guess,
    class_labels,
    unknown_classes,
)
from reeds_ros.scoring.metrics.tracks import TRACKED, track_number
from reeds_ros.scoring.protocol import (
    Answers,
    InvalidOutputError,
    Judgement,
    Moment,
    Output,
    Setting,
    Sketch,
    TaskScorer,
)
from reeds_ros.scoring.viewpoint import Viewpoint
from reeds_ros.tasks.options import Option, Options
from reeds_ros.truth.box_3d_files import MAX_BOXES_PER_FRAME, FileBox, read_boxes_3d
from reeds_ros.truth.box_3d_tracks import BoxTracks
from reeds_ros.truth.records import NO_TRACK
from reeds_ros.truth.table_files import Key

Boxes = NDArray[np.void]

PLACED = np.dtype(
    [
        *TRACKED,
        ("centre_m", "f8", 3),
        ("size_m", "f8", 3),
        ("yaw_rad", "f8"),
        ("score", "f8"),
        ("range_m", "f8"),
        ("ignored", "?"),
    ]
)
FRAMES_AT_ONCE = 1024

SHARED_OPTIONS = {
    "match_distance_m": Option(10.0, "how near a centre must be; nuScenes has 2"),
    "max_range_m": Option(0.0, "boxes beyond it count neither way; 0 is no limit"),
    "sensor_id": Option(0.0, "of Autoferry's files: 1 is the lidar, 2 the radar, 0 both"),
}


@dataclass(frozen=True)
class Batch:
    """The PLACED boxes of some labelled frames, in order of frame.

    No answer is `ignored`. Those are left out, or they could find boxes at no risk of being false.
    """

    truth: Boxes
    answers: Boxes


class Boxes3DScorer(TaskScorer):
    """Its rows are in the frame of the scored sensor; `heading` points along a box's length."""

    ROW: ClassVar[np.dtype[np.void]] = np.dtype(
        [
            ("label", "i8"),
            ("track", "i8"),
            ("score", "f8"),
            *((name, "f8", 3) for name in ("centre_m", "size_m", "heading")),
        ]
    )
    COUNTS_SILENCE: ClassVar[bool] = True
    FILES: ClassVar[str] = "boxes as text rows, JSON or Argoverse 2's Feather; Autoferry's JSON"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._truth = truth = setting.truth.boxes_3d
        self._view = Viewpoint(setting, truth.frame_id if truth else "")
        self._names = truth.class_names if truth else {}
        self._labels = Labels(self._names)
        self._tracks = BoxTracks(truth) if truth else None

    @classmethod
    @abstractmethod
    def judge_batches(
        cls, batches: Iterator[Batch], labelled: NDArray[np.bool_], options: Options
    ) -> Judgement:
        """There is at least one batch."""

    @classmethod
    def check_truth(cls, path: Path, frames: dict[Key, list[FileBox]]) -> None:
        """Raises DataError for a file that the task cannot use."""
        return

    @classmethod
    def check(cls, options: Options) -> None:
        if not 1e-6 <= float(options["match_distance_m"]) <= 1e6:
            raise UsageError("match_distance_m must be from 1e-6 to 1e6")

    def read(self, output: Output, moment: Moment) -> NDArray[np.void]:
        if (count := len(output.detections)) > MAX_BOXES_PER_FRAME:
            raise InvalidOutputError(
                f"it has {count} boxes, and the limit is {MAX_BOXES_PER_FRAME}"
            )
        rows = []
        for number, each in enumerate(output.detections):
            name, score = best_guess(number, each)
            track = track_number(each.id) if each.id else NO_TRACK
            rows.append((self._labels.of(name), track, score, *_checked(number, each.bbox)))
        boxes = np.array(rows, self.ROW)
        sensor_from_own = self._view.sensor_from(output.header.frame_id)
        boxes["centre_m"] = moved(boxes["centre_m"], sensor_from_own)
        boxes["heading"] = boxes["heading"] @ sensor_from_own[:3, :3].T
        return boxes

    def has_truth(self, frames_ns: NDArray[np.int64]) -> NDArray[np.bool_]:
        if self._tracks is None:
            return np.zeros(len(frames_ns), np.bool_)
        return self._tracks.covers(frames_ns) & self._view.covers(frames_ns)

    def judge(self, answers: Answers) -> Judgement:
        if self._truth is None:
            return Judgement(obstacle="the run has no true 3D boxes")
        if not (labelled := self.has_truth(answers.frames_ns)).any():
            obstacle = "none of the frames offered has true boxes and a true pose"
            return Judgement(obstacle=self._view.obstacle or obstacle)
        frames, options = np.flatnonzero(labelled), self.setting.options
        batches = (
            self.batch(answers, frames[start : start + FRAMES_AT_ONCE])
            for start in range(0, len(frames), FRAMES_AT_ONCE)
        )
        judgement = self.judge_batches(batches, labelled, options)
        remarks = dict(judgement.remarks)
        if options["classes"] == "apart":
            remarks |= _unknown(answers.rows, self._labels, self._names)
        return replace(judgement, remarks=remarks, sketch=self.sketch(answers, frames))

    @abstractmethod
    def sketch(self, answers: Answers, frames: NDArray[np.int64]) -> Sketch:
        """`frames` are those that have truth."""

    def batch(self, answers: Answers, frames: NDArray[np.int64]) -> Batch:
        assert self._tracks is not None
        stamps_ns = answers.frames_ns[frames]
        poses = self._view.poses(stamps_ns)
        places, boxes = self._tracks.at(stamps_ns)
        truth = np.zeros(len(boxes), PLACED)
        for name in ("centre_m", "size_m", "yaw_rad", "ignored"):
            truth[name] = boxes[name]
        truth["frame"], truth["track"] = frames[places], boxes["track_id"]
        classes, of_class = np.unique(boxes["class_id"], return_inverse=True)
        labels = class_labels(self._names)
        truth["label"] = np.array([labels[each] for each in classes.tolist()], np.int64)[of_class]
        truth["ignored"] |= ~self._view.sees(truth["centre_m"], poses[places])
        _apply(truth, poses[places, :2, 3], self.setting.options)

        span = slice(*np.searchsorted(answers.frames, [frames[0], frames[-1] + 1]))
        is_labelled = np.isin(answers.frames[span], frames)
        rows, own_frames = answers.rows[span][is_labelled], answers.frames[span][is_labelled]
        poses, own = poses[np.searchsorted(frames, own_frames)], np.zeros(len(rows), PLACED)
        for name in ("label", "track", "score", "size_m"):
            own[name] = rows[name]
        own["frame"], own["centre_m"] = own_frames, moved(rows["centre_m"], poses)
        x, y, _ = np.einsum("nij,nj->in", poses[:, :3, :3], rows["heading"])
        own["yaw_rad"] = np.arctan2(y, x)
        # Height plays no part in matching, so it must not excuse an answer either.
        own["ignored"] = ~self._view.sees_at_any_height(own["centre_m"], poses)
        _apply(own, poses[:, :2, 3], self.setting.options)
        return Batch(truth, own[~own["ignored"]])

    @classmethod
    def judge_files(cls, truth: Path, estimate: Path, options: Options) -> Judgement:
        true, _ = read_boxes_3d(truth)
        own, is_scans = read_boxes_3d(estimate, int(options["sensor_id"]))
        if not true:
            raise DataError(truth, "it holds no frame")
        cls.check_truth(truth, true)
        if own and not own.keys() & true.keys():
            example = f"such as {next(iter(true))!s:.40}"
            raise DataError(estimate, f"none of its frames is one of the truth's, {example}")
        # Autoferry's truth has an entry for each scan of every sensor.
        frames = [each for each in true if each in own or not is_scans]
        if not frames:
            return Judgement(obstacle="the estimate holds no scan of this sensor")
        classes = {_text(box.name) for boxes in true.values() for box in boxes}
        names = dict(enumerate(sorted(classes), 1 << 62))  # no numbers that a file would answer
        labels = Labels(names)
        true_boxes, answers = (_file_boxes(each, frames, labels, options) for each in (true, own))
        batch = Batch(true_boxes, answers[~answers["ignored"]])
        judgement = cls.judge_batches(iter([batch]), np.ones(len(frames), np.bool_), options)
        remarks = dict(judgement.remarks)
        if options["classes"] == "apart":
            remarks |= _unknown(batch.answers, labels, names)
        if strays := len(own.keys() - true.keys()):
            remarks["frames_without_truth"] = f"answered frames that the truth lacks: {strays}"
        return replace(judgement, remarks=remarks)


def outline(box: np.void) -> NDArray[np.float64]:
    """From above, for a sketch. A point target is a dot."""
    corners = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j, 1 + 1j] if box["size_m"].any() else [0j])
    length_m, width_m, _ = box["size_m"] / 2
    turned = (corners.real * length_m + 1j * corners.imag * width_m) * np.exp(1j * box["yaw_rad"])
    return np.asarray(np.c_[turned.real, turned.imag] + box["centre_m"][:2])


def _apply(boxes: Boxes, sensors_m: NDArray[np.float64] | float, options: Options) -> None:
    boxes["range_m"] = np.hypot(*(boxes["centre_m"][:, :2] - sensors_m).T)
    boxes["ignored"] |= boxes["range_m"] > (float(options["max_range_m"]) or math.inf)
    if options["classes"] == "together":
        boxes["label"] = 0


def _unknown(answers: Boxes, labels: Labels, names: Mapping[int, str]) -> dict[str, str]:
    return unknown_classes(answers, labels.unknown, names.values(), "which match nothing")


def _text(key: Key) -> str:
    return key if isinstance(key, str) else f"{key.normalize():f}"


def _file_boxes(
    file: Mapping[Key, list[FileBox]], frames: list[Key], labels: Labels, options: Options
) -> Boxes:
    rows = [
        (
            frame,
            labels.of(_text(box.name)),
            NO_TRACK if box.track == "" else track_number(_text(box.track)),
            *(box.centre_m, box.size_m, box.yaw_rad, box.score, 0.0, box.ignored),
        )
        for frame, key in enumerate(frames)
        for box in file.get(key, ())
    ]
    _apply(boxes := np.array(rows, PLACED), 0.0, options)
    return boxes


def _checked(number: int, box: Output) -> tuple[tuple[float, float, float], ...]:
    """The centre, the size and the heading of a BoundingBox3D."""
    p, q, s = box.center.position, box.center.orientation, box.size
    x, y, z, w = q.x, q.y, q.z, q.w
    if not math.hypot(p.x, p.y, p.z, s.x, s.y, s.z, x, y, z, w) <= MAX_POSITION_M:
        raise InvalidOutputError(
            f"the box of detection {number} is not finite, or is beyond {MAX_POSITION_M:g} m"
        )
    if min(s.x, s.y, s.z) < 0:
        raise InvalidOutputError(f"the box of detection {number} has a negative size")
    if math.hypot(x, y, z, w) < 1e-6:
        raise InvalidOutputError(f"the quaternion of detection {number} is zero")
    heading = (w * w + x * x - y * y - z * z, 2 * (x * y + w * z), 2 * (x * z - w * y))
    return (p.x, p.y, p.z), (s.x, s.y, s.z), heading

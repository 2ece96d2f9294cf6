"""A run as an evaluation sees it when the user names its truth: a topic, or a file."""

import hashlib
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import DataError, UsageError, suggest
from reeds_ros.geometry import Trajectory
from reeds_ros.log.box_truth import DETECTIONS, coco_boxes, topic_boxes
from reeds_ros.log.calibration import Calibration
from reeds_ros.log.messages import FRAME_TYPES
from reeds_ros.log.pose_streams import NO_POSE, POSE_TYPES, pose_rows, trajectory_of
from reeds_ros.log.run import Run
from reeds_ros.log.streams import Stream
from reeds_ros.log.timing import Timing
from reeds_ros.truth import BoxTruth, PoseTruth, Truth
from reeds_ros.truth.question_files import read_questions

_TRUTH_TYPES = (*POSE_TYPES, DETECTIONS)
_BODY_FRAME = "base_link"  # REP 105
_FIX = "sensor_msgs/msg/NavSatFix"


def find_truth(run: Run, name: str) -> Stream | Path:
    """A topic goes before a file of the same name."""
    fitting = [each.topic for each in run.streams.values() if each.type in _TRUTH_TYPES]
    topics = f"of the topics that can be truth, {suggest(name, fitting)}"
    if (stream := run.find_stream(name)) is None:
        if not Path(name).is_file():
            raise UsageError(f"the truth {name!r} is no file, and no topic of {run.path}; {topics}")
        return Path(name)
    if stream.type not in _TRUTH_TYPES:
        why = "has no orientation" if stream.type == _FIX else "is neither a pose nor boxes"
        others = f"of the topics that can be truth, {suggest('', fitting)}"
        raise UsageError(f"the truth {stream.topic} holds {stream.type}, which {why}; {others}")
    if not stream.messages:
        raise DataError(run.path, f"the truth {stream.topic} has no messages")
    return stream


@dataclass(frozen=True)
class _Reading:
    truth: Truth
    warnings: list[str]


class RunWithTruth(Run):
    """Has `source` as its truth, and neither that stream nor a transform to the truth's world.

    `sensor` is the topic that the truth is tied to where it does not say: the camera, if there is
    one. `frame_id` is the frame whose poses the truth holds. Closing this closes `run`.
    """

    def __init__(self, run: Run, source: Stream | Path, sensor: str, frame_id: str | None) -> None:
        super().__init__(run.path, run._bags, run._described)
        self.streams = {topic: each for topic, each in run.streams.items() if each != source}
        self._whole = run
        self._source = source
        self._name = str(source) if isinstance(source, Path) else source.topic
        self._sensor = sensor
        self._asked_frame = frame_id and frame_id.removeprefix("/")

    def truth(self) -> Truth:
        return self._reading.truth

    @property
    def warnings(self) -> list[str]:
        return [*super().warnings, *self._reading.warnings]

    @cached_property
    def truth_hash(self) -> str | None:
        """Of what is true, wherever it was stored."""
        truth, digest = self.truth(), hashlib.sha256()
        parts: list[tuple[object, NDArray[np.int64], NDArray[np.generic]]] = [
            ((topic, sorted(boxes.class_names.items())), boxes.stamps_ns, boxes.boxes)
            for topic, boxes in truth.boxes_2d.items()
        ]
        if poses := truth.poses:
            path = poses.trajectory
            parts.append((poses.frame_id, path.stamps_ns, path.world_from_body))
        for names, stamps_ns, values in parts:
            digest.update(ascii((names, len(stamps_ns))).encode())
            digest.update(stamps_ns.tobytes() + values.tobytes())
        for question in truth.questions:
            digest.update(ascii(astuple(replace(question, labelled_by=""))).encode())
        return digest.hexdigest()[:32]

    @cached_property
    def calibration(self) -> Calibration:
        whole, source = self._whole.calibration, self._source
        if isinstance(source, Path) or source.type not in POSE_TYPES:
            return whole
        first = next(pose_rows(self._whole, source.topic)).pose
        moving = (first.frame_id, self._asked_frame, _BODY_FRAME, self.frame_id(self._sensor))
        if first.world_frame_id in moving:  # some programs put the body's name in the header
            return whole
        kept = [t for t in whole.transforms if first.world_frame_id not in (t.parent, t.child)]
        return replace(whole, transforms=kept)

    @cached_property
    def _reading(self) -> _Reading:
        if isinstance(source := self._source, Path):
            readers = {".json": self._read_coco, ".jsonl": self._read_questions}
            return readers.get(source.suffix.lower(), self._read_pose_file)(source)
        if source.type == DETECTIONS:
            return self._with_boxes(topic_boxes(self._whole, source.topic), self._labelled_camera())
        path = trajectory_of(row for row in pose_rows(self._whole, source.topic) if row.usable)
        if not len(path):
            raise DataError(self.path, f"in every message, {NO_POSE}", place=source.topic)
        reading = self._with_poses(path, path.frame_id)
        if left_out := source.messages - len(path):
            reading.warnings.append(f"{left_out} poses of {source.topic} are left out: {NO_POSE}")
        return reading

    def _read_pose_file(self, file: Path) -> _Reading:
        from reeds_ros.truth.pose_files import read_poses  # brings SciPy, which is slow to import

        if isinstance(poses := read_poses(file), Trajectory):
            return self._with_poses(poses, "")
        frames_ns = self._frames_ns("KITTI poses, which have no stamps")
        if len(poses) != len(frames_ns):
            raise DataError(
                file,
                f"has {len(poses)} KITTI poses, but {self._sensor} has {len(frames_ns)} frames; "
                "give one for each frame, or TUM rows, which have stamps",
            )
        order = np.argsort(frames_ns, kind="stable")
        # The format is that of a camera's poses.
        path = Trajectory(frames_ns[order], poses[order])
        return self._with_poses(path, self.frame_id(self._sensor))

    def _read_coco(self, file: Path) -> _Reading:
        frames_ns = self._frames_ns("COCO boxes")
        boxes, by_order = coco_boxes(file, frames_ns, self.frame_format(self._sensor))
        reading = self._with_boxes(boxes, self._sensor)
        if by_order:
            tie = f"are taken to be the frames of {self._sensor}, in order of id"
            reading.warnings.append(f"the images of {file} {tie}")
        return reading

    def _read_questions(self, file: Path) -> _Reading:
        if self._asked_frame:
            raise UsageError(f"--truth-frame is for poses, and {file} holds questions")
        frames = {str(number): int(at) for number, at in enumerate(self._frames_ns("questions"))}
        picture = self.frame_format(self._sensor)
        questions = read_questions(file, self._sensor, frames, (picture.width, picture.height))
        return _Reading(Truth(questions=questions), [])

    def _with_poses(self, path: Trajectory, named_frame: str) -> _Reading:
        self._check_overlap(path.stamps_ns, self._sensor)
        own, transform = self.frame_id(self._sensor), self.calibration.transform
        frame, warnings = self._asked_frame or named_frame, []
        if not frame:
            frame = own if transform(_BODY_FRAME, own) is None else _BODY_FRAME
            warnings.append(
                f"{self._name} does not say whose poses it holds, so they are taken to be those of "
                f"the frame {frame!r}; if that is wrong, so are the scores: use --truth-frame"
            )
        elif transform(frame, own) is None:
            linked = {f for t in self.calibration.transforms for f in (t.parent, t.child)}
            choice = suggest(frame, {own, *(f for f in linked if transform(f, own) is not None)})
            warnings.append(
                f"no static transform links the truth's frame {frame!r} to {own!r}, the frame of "
                f"{self._sensor}, so poses of that cannot be scored; for --truth-frame, {choice}"
            )
        return _Reading(Truth(poses=PoseTruth(frame, path)), warnings)

    def _with_boxes(self, boxes: BoxTruth, camera: str) -> _Reading:
        if self._asked_frame:
            raise UsageError(f"--truth-frame is for poses, and {self._name} holds boxes")
        self._check_overlap(boxes.stamps_ns, camera)
        return _Reading(Truth(boxes_2d={camera: boxes}), [])

    def _labelled_camera(self) -> str:
        """The sensor, unless the boxes' header names the frame of another camera."""
        self._check_camera("boxes")
        named = self._whole.frame_id(self._name)
        cameras = (t for t, each in self.streams.items() if each.type in FRAME_TYPES)
        filled = (topic for topic in (self._sensor, *cameras) if self.streams[topic].messages)
        return next((t for t in filled if named and self.frame_id(t) == named), self._sensor)

    def _frames_ns(self, what: str) -> NDArray[np.int64]:
        self._check_camera(what)
        return np.fromiter(Timing(self).stamps_ns(self._sensor, 0), np.int64)

    def _check_camera(self, what: str) -> None:
        if self.streams[self._sensor].type not in FRAME_TYPES:
            raise UsageError(
                f"{self._name} holds {what}, and {self.path} has no camera to tie them to; "
                "if it has several, name one with --input camera=TOPIC"
            )

    def _check_overlap(self, truth_ns: NDArray[np.int64], topic: str) -> None:
        stream = self.streams[topic]
        first_ns, last_ns = (self._header(topic, at)[0] for at in (0, stream.end_ns))
        if len(truth_ns) and (truth_ns[-1] < first_ns or last_ns < truth_ns[0]):
            raise UsageError(
                f"the truth {self._name} runs from {truth_ns[0] / 1e9:.3f} to "
                f"{truth_ns[-1] / 1e9:.3f} s, but the headers of {topic} from {first_ns / 1e9:.3f} "
                f"to {last_ns / 1e9:.3f} s; they must be on one clock"
            )

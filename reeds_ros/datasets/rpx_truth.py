"""The truth of one clip of an RPX manifest."""

import logging
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from io import BytesIO
from itertools import groupby, pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib.format import read_array
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from reeds_ros.datasets.footage import FRAME_ID
from reeds_ros.datasets.image_files import CAMERA_TOPIC
from reeds_ros.datasets.rpx_manifest import Clip, Corners, Manifest, Numbers, Sample
from reeds_ros.datasets.rpx_source import Files
from reeds_ros.errors import DataError
from reeds_ros.geometry import Trajectory
from reeds_ros.geometry.poses import MAX_POSITION_M
from reeds_ros.geometry.rotations import from_quaternions
from reeds_ros.truth import BOX, BoxTruth, MapKind, MapTruth, PoseTruth, Question, Span, Truth
from reeds_ros.truth.coco_files import MAX_COORDINATE_PX
from reeds_ros.truth.map_files import read_map_of
from reeds_ros.truth.records import UNLABELLED
from reeds_ros.truth.text_files import checked, read_bytes, read_json

# The task of ours that asks each of these as questions.
ASKED_AS = {
    "open_vocab_detection": "open_vocabulary_detection",
    "visual_grounding": "grounding",
    "vqa": "vqa",
    "sparse_depth": "sparse_depth",
    "relative_camera_pose": "relative_pose",
    "keypoint_matching": "keypoint_matching",
}
# RPX's poses have the tracking camera's axes: y up, and z backward.
_FLIP = np.diag([1.0, -1.0, -1.0, 1.0])
_MAX_POSE_BYTES = 4096
_Box = tuple[float, float, float, float]


class _Labelled(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    bbox: Corners
    label: str


class _Track(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    track_id: str
    boxes: list[Corners]


@dataclass(frozen=True)
class Shot:
    """A sample, and the stamps of its one or two frames."""

    sample: Sample
    frames_ns: tuple[int, ...]


class ClipTruth:
    def __init__(self, manifest: Manifest, files: Files, credit: str) -> None:
        self._manifest, self._files, self._credit = manifest, files, credit

    def vocabulary(self, clip: Clip) -> set[str]:
        if self._manifest.task not in ("object_detection", "open_vocab_detection"):
            return set()
        return {label for sample in clip.samples for label in self._boxes(sample)[1]}

    def truth(
        self, clip: Clip, shots: Sequence[Shot], size: tuple[int, int], vocabulary: Sequence[str]
    ) -> Truth:
        task, boxes, questions = self._manifest.task, None, []
        if task in ASKED_AS:
            questions = [self._question(shot, vocabulary) for shot in shots]
        if task in ("object_detection", "open_vocab_detection"):
            boxes = self._detections(shots, vocabulary)
        elif task == "object_tracking":
            boxes = self._tracks(shots, size)
        kinds = ((MapKind.DEPTH, "depth"), (MapKind.INSTANCES, "mask"))
        maps = [self._maps(kind, _by_frame(shots, key), size) for kind, key in kinds]
        return Truth(
            self._poses(_by_frame(shots, "pose")),
            {CAMERA_TOPIC: boxes} if boxes else {},
            maps=[each for each in maps if len(each.stamps_ns)],
            questions=questions,
            spans=_spans(clip, shots),
        )

    def _maps(self, kind: MapKind, names: dict[int, str], size: tuple[int, int]) -> MapTruth:
        listed = list(names.values())

        def load(number: int) -> NDArray[Any]:
            return read_map_of(size, self._files.path(listed[number]), kind)

        return MapTruth(kind, CAMERA_TOPIC, np.array(list(names), np.int64), load, self._credit)

    def _poses(self, names: dict[int, str]) -> PoseTruth | None:
        poses = np.array([self._pose(name) for name in names.values()])
        return PoseTruth(FRAME_ID, Trajectory(np.array(list(names)), poses)) if names else None

    def _pose(self, name: str) -> NDArray[np.float64]:
        path = self._files.path(name)
        numbers = _load(path, _pose_numbers)
        is_sound = numbers.shape == (7,) and (np.abs(numbers) <= MAX_POSITION_M).all()
        if not (is_sound and np.linalg.norm(numbers[3:]) > 1e-6):
            raise DataError(path, "it should be a position and a quaternion: x y z qx qy qz qw")
        return np.asarray(_FLIP @ from_quaternions(numbers[None, :3], numbers[None, 3:])[0] @ _FLIP)

    def _boxes(self, sample: Sample) -> tuple[list[_Box], list[str]]:
        if isinstance(sample.boxes, str):
            path = self._files.path(sample.boxes)
            items = checked(path, read_json(path), list[_Labelled])
            return _xywh(path, "", [item.bbox for item in items]), [item.label for item in items]
        corners = self._numbers(sample, "boxes", 4).tolist()
        boxes = _xywh(self._manifest.path, f"sample {sample.id!r:.60}, ", corners)
        labels = sample.labels or []
        return boxes, labels if len(labels) == len(boxes) else ["object"] * len(boxes)

    def _detections(self, shots: Sequence[Shot], vocabulary: Sequence[str]) -> BoxTruth:
        numbers = {label: number for number, label in enumerate(vocabulary)}
        rows = [
            (shot.frames_ns[0], numbers[label], box, box[2] * box[3], False)
            for shot in shots
            for box, label in zip(*self._boxes(shot.sample), strict=True)
        ]
        stamps_ns = np.array([shot.frames_ns[0] for shot in shots])
        return BoxTruth(dict(enumerate(vocabulary)), stamps_ns, np.array(rows, BOX), self._credit)

    def _tracks(self, shots: Sequence[Shot], size: tuple[int, int]) -> BoxTruth:
        rows, track_ids, numbers = [], [], dict[str, int]()
        for shot, tracks in zip(shots, self._tracks_by_frame(shots, size), strict=True):
            for name, box in tracks:
                rows.append((shot.frames_ns[0], 0, box, box[2] * box[3], False))
                track_ids.append(numbers.setdefault(name, len(numbers)))
        stamps_ns = np.array([shot.frames_ns[0] for shot in shots])
        boxes, ids = np.array(rows, BOX), np.array(track_ids, np.int64)
        return BoxTruth({0: "object"}, stamps_ns, boxes, self._credit, ids)

    def _tracks_by_frame(
        self, shots: Sequence[Shot], size: tuple[int, int]
    ) -> Iterator[list[tuple[str, _Box]]]:
        """The nth sample that names a file of tracks has the nth box of each track in it."""

        @cache
        def read(path: Path) -> list[tuple[str, list[_Box]]]:
            tracks = checked(path, read_json(path), list[_Track])
            return [
                (t.track_id, _xywh(path, f"track {t.track_id!r:.60}, ", t.boxes)) for t in tracks
            ]

        uses: Counter[Path] = Counter()
        for sample in (shot.sample for shot in shots):
            if sample.mask:
                path = self._files.path(sample.mask)
                yield _tight_boxes(read_map_of(size, path, MapKind.INSTANCES))
                continue
            path = self._files.path(sample.tracks or "")
            number, uses[path] = uses[path], uses[path] + 1
            yield [(name, boxes[number]) for name, boxes in read(path) if number < len(boxes)]
        for path, count in uses.items():
            if left_out := sum(max(0, len(boxes) - count) for _, boxes in read(path)):
                note = "%s: %d boxes are left out, since no sample has their frames"
                logging.getLogger("reeds").warning(note, path, left_out)

    def _question(self, shot: Shot, vocabulary: Sequence[str]) -> Question:
        sample, frames_ns, task = shot.sample, shot.frames_ns, ASKED_AS[self._manifest.task]
        asked = Question(sample.id, task, frames_ns[-1], CAMERA_TOPIC, frames_ns, sample.text or "")
        asked = replace(asked, labelled_by=self._credit)
        if task == "relative_pose":
            first, second = self._pose(sample.pose_a or ""), self._pose(sample.pose_b or "")
            return replace(asked, first_from_second=_rows(np.linalg.solve(first, second)[:3]))
        if task == "sparse_depth":
            pixels_px, depths_m = self._alike(sample, coordinates=2, depths=1)
            known = depths_m[:, 0] > 0
            depths = tuple(depths_m[known, 0].tolist())
            return replace(asked, pixels_px=_rows(pixels_px[known]), depths_m=depths)
        if task == "keypoint_matching":
            seen = {"visibility": 1} if sample.visibility is not None else {}
            firsts, seconds, *visible = self._alike(sample, points0=2, points1=2, **seen)
            pairs = np.c_[firsts, seconds]
            return replace(asked, matches_px=_rows(pairs[visible[0][:, 0] > 0] if seen else pairs))
        boxes, labels = self._boxes(sample)
        asked = replace(asked, boxes_px=tuple(boxes), labels=tuple(vocabulary))
        return replace(asked, box_labels=tuple(labels)) if vocabulary else asked

    def _alike(self, sample: Sample, **widths: int) -> list[NDArray[np.float64]]:
        arrays = [self._numbers(sample, key, width) for key, width in widths.items()]
        if len(set(map(len, arrays))) > 1:
            counts = ", ".join(
                f"{len(each)} {key}" for each, key in zip(arrays, widths, strict=True)
            )
            cause = f"they differ in number: {counts}"
            raise DataError(self._manifest.path, cause, place=f"sample {sample.id!r:.60}")
        return arrays

    def _numbers(self, sample: Sample, key: str, width: int) -> NDArray[np.float64]:
        value: Numbers = getattr(sample, key) or []
        path, place = self._manifest.path, f"sample {sample.id!r:.60}, {key}"
        listed: object = value
        if isinstance(value, str):
            path, place = self._files.path(value), ""
            listed = _load(path, read_array) if path.suffix.lower() == ".npy" else read_json(path)
        try:
            numbers = np.array(listed, np.float64)
        except (TypeError, ValueError, OverflowError):
            numbers = np.array(np.nan)
        fits = numbers.shape[1:] in ((width,), () if width == 1 else None) or not numbers.size
        if not (numbers.ndim and fits and (np.abs(numbers) <= MAX_COORDINATE_PX).all()):
            what = "finite numbers" if width == 1 else f"lists of {width} finite numbers"
            raise DataError(path, f"it should be a list of {what}", place=place or None)
        return numbers.reshape(-1, width)


def _load(path: Path, read: Callable[[IO[bytes]], Any]) -> NDArray[np.float64]:
    content = read_bytes(path)
    try:
        return np.asarray(read(BytesIO(content)), np.float64)
    except Exception as error:  # NumPy evaluates the header, which can fail in many ways.
        raise DataError(path, f"it is not a readable NumPy file: {error!s:.200}") from error


def _pose_numbers(file: IO[bytes]) -> NDArray[Any]:
    """An array of seven, or an archive of two. np.load would unpack all that a member holds."""
    if not zipfile.is_zipfile(file):
        file.seek(0)
        return read_array(file)
    parts = []
    with zipfile.ZipFile(file) as archive:
        for member in map(archive.getinfo, ("position.npy", "orientation.npy")):
            if member.file_size > _MAX_POSE_BYTES:
                raise ValueError(f"{member.filename} is over the limit of {_MAX_POSE_BYTES} bytes")
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("only Deflate is taken")  # zipfile bounds no other's output
            with archive.open(member) as packed:
                parts.append(read_array(BytesIO(packed.read(member.file_size))))
    return np.hstack(parts)


def _rows(values: NDArray[Any]) -> tuple[Any, ...]:
    return tuple(map(tuple, values.tolist()))


def _xywh(path: Path, owner: str, corners: Sequence[Sequence[float]]) -> list[_Box]:
    for number, (left, top, right, bottom) in enumerate(corners):
        if right < left or bottom < top or max(map(abs, corners[number])) > MAX_COORDINATE_PX:
            cause = f"it should be x1, y1, x2, y2 in pixels, not {list(corners[number])}"
            raise DataError(path, cause, place=f"{owner}box {number}")
    return [(left, top, right - left, bottom - top) for left, top, right, bottom in corners]


def _tight_boxes(mask: NDArray[np.uint16]) -> list[tuple[str, _Box]]:
    from scipy.ndimage import find_objects  # slow to import

    boxes: list[tuple[str, _Box]] = []
    for number, span in enumerate(find_objects(np.where(mask == UNLABELLED, 0, mask)), 1):
        if span:
            y, x = span
            boxes.append((str(number), (x.start, y.start, x.stop - x.start, y.stop - y.start)))
    return boxes


def _by_frame(shots: Sequence[Shot], key: str) -> dict[int, str]:
    named = {shot.frames_ns[0]: name for shot in shots if (name := getattr(shot.sample, key))}
    return dict(sorted(named.items()))


def _spans(clip: Clip, shots: Sequence[Shot]) -> list[Span]:
    """A sample counts from its last frame on. Of samples that share it, the first decides."""
    said = {shot.frames_ns[-1]: shot.sample for shot in reversed(shots)}
    stretches = groupby(sorted(said), key=lambda at_ns: (said[at_ns].difficulty, said[at_ns].split))
    starts_ns = [next(stamps_ns) for _, stamps_ns in stretches]
    spans = [
        Span(at_ns, end_ns, clip.scene, clip.phase, said[at_ns].difficulty, said[at_ns].split)
        for at_ns, end_ns in pairwise([*starts_ns, max(said) + 10**9])
    ]
    return [span for span in spans if span != Span(span.start_ns, span.end_ns)]

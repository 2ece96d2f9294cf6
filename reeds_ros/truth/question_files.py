"""Questions whose answers are boxes, one JSON object a line: RPX's, or written by hand."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, TypeVar

import numpy as np
from pydantic import Field

from reeds_ros.errors import DataError
from reeds_ros.geometry.trajectory import SAME_STAMP_NS, nearest
from reeds_ros.truth.coco_files import MAX_COORDINATE_PX
from reeds_ros.truth.records import Question
from reeds_ros.truth.text_files import checked, parse_json, read_text

MAX_TEXT_CHARACTERS = 10_000
MAX_LABELS = 2_000

Four = tuple[float, float, float, float]
BoxFormat = Literal["xyxy", "xyxy_pixel_inclusive", "xywh"]

_T = TypeVar("_T")
_STAMP_NAME = re.compile(r"(?P<ns>\d{13,19})|\d{1,10}\.\d{6,9}", re.ASCII)
_Place = Annotated[float, Field(allow_inf_nan=False, ge=-MAX_COORDINATE_PX, le=MAX_COORDINATE_PX)]
_Box = Annotated[list[_Place], Field(min_length=4, max_length=4)]
_Text = Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS)]
_Name = Annotated[str, Field(max_length=200), Field(coerce_numbers_to_str=True)]


@dataclass(frozen=True)
class _Row:
    """RPX's names are the second of each pair."""

    task: Literal["vqa", "grounding", "open_vocabulary_detection"] = "vqa"
    id: _Name | None = None
    sample_id: _Name | None = None
    text: _Text | None = None
    question: _Text | None = None
    labels: Annotated[list[_Name], Field(max_length=MAX_LABELS)] | None = None
    boxes: list[_Box] | None = None
    answer_bbox: _Box | None = None
    box_labels: list[_Name] | None = None
    bbox_format: BoxFormat | None = None
    image: str | dict[str, object] | None = None
    frame: _Name | None = None
    stamp_ns: Annotated[int, Field(ge=0, lt=2**62)] | None = None
    stamp: Annotated[float, Field(ge=0, lt=2**32)] | None = None
    img_w: Annotated[int, Field(gt=0, le=MAX_COORDINATE_PX)] | None = None
    img_h: Annotated[int, Field(gt=0, le=MAX_COORDINATE_PX)] | None = None
    reference_image: object = None
    labelled_by: _Name | None = None


@dataclass(frozen=True)
class QuestionLine:
    """A question that is not yet tied to a frame. `size` is its picture's, if the line says."""

    question: Question
    place: str
    box_format: BoxFormat
    size: tuple[int, int] | None
    row: _Row


def read_questions(
    path: Path, topic: str, frames: Mapping[str, int], size: tuple[int, int]
) -> list[Question]:
    """`frames` gives the stamps of the camera `topic` in order, by file name or by number."""
    finder, questions = _FrameFinder(frames), []
    for line in read_question_lines(path):
        try:
            _check_size(line, size)
            stamp_ns = finder.stamp_ns(line.row)
        except ValueError as error:
            raise DataError(path, str(error), place=line.place) from None
        tied = replace(line.question, stamp_ns=stamp_ns, topic=topic, frames_ns=(stamp_ns,))
        questions.append(tied)
    return questions


def read_question_lines(path: Path, task: str = "vqa") -> list[QuestionLine]:
    """A line with no task is for `task`, and one with no id is named by its number, from 1."""
    lines: dict[str, QuestionLine] = {}
    for place, fields in json_lines(path):
        row = checked_line(path, place, {"task": task, **fields}, _Row)
        try:
            line = _line(row, place, len(lines) + 1, path)
        except ValueError as error:
            raise DataError(path, str(error), place=place) from None
        if (first := lines.setdefault(name := line.question.id, line)) is not line:
            raise DataError(path, f"the id {name!r:.60} is that of {first.place} too", place=place)
    if not lines:
        raise DataError(path, "it holds no question")
    return list(lines.values())


def json_lines(path: Path) -> Iterator[tuple[str, dict[str, object]]]:
    """The place and the object of each line that is not blank."""
    for number, text in enumerate(read_text(path).split("\n"), 1):
        if not text.strip():
            continue
        place = f"line {number}"
        try:
            fields = parse_json(text.strip().removesuffix(","))
            json.dumps(fields, ensure_ascii=False).encode()  # half a surrogate pair is no text
        except ValueError as error:
            why = error.msg if isinstance(error, json.JSONDecodeError) else "it cannot be read"
            cause = f"it is not JSON ({why}); each line must hold one whole object"
            raise DataError(path, cause, place=place) from None
        if not isinstance(fields, dict):
            raise DataError(path, f"it should be an object, not {text.strip()!r:.60}", place=place)
        yield place, fields


def checked_line(path: Path, place: str, fields: object, shape: type[_T]) -> _T:
    try:
        return checked(path, fields, shape)
    except DataError as error:
        raise DataError(path, error.cause, place=f"{place}, {error.place}") from None


def to_xywh(box: Sequence[float], box_format: BoxFormat) -> Four:
    """Measured from pixel edges."""
    x, y, third, fourth = box
    if box_format == "xywh":
        return x, y, third, fourth
    last = 1 if box_format == "xyxy_pixel_inclusive" else 0
    return x, y, third - x + last, fourth - y + last


def _line(row: _Row, place: str, number: int, path: Path) -> QuestionLine:
    if row.reference_image:
        raise ValueError("it refers to a second picture (reference_image), which is not supported")
    if (row.boxes is None) == (row.answer_bbox is None):
        raise ValueError("it needs either answer_bbox or boxes")
    box_format = row.bbox_format or ("xyxy_pixel_inclusive" if row.answer_bbox else "xyxy")
    given = [row.answer_bbox] if row.answer_bbox else row.boxes or []
    for box in given:
        if min(to_xywh(box, box_format)[2:]) <= 0:
            raise ValueError(f"the box {box} has no area as {box_format}; set bbox_format")
        if max(box) <= 1 and any(value % 1 for value in box):
            raise ValueError(f"the box {box} seems to be in shares of the picture; give pixels")
    text = row.text or row.question or ""
    labels: tuple[str, ...] = ()
    box_labels = labels
    if row.task == "open_vocabulary_detection":
        labels, box_labels = _vocabulary(row, len(given))
    elif not text.strip():
        raise ValueError("it has no question")
    elif not given:
        raise ValueError("its answer needs at least one box")
    question = Question(
        row.id or row.sample_id or str(number),
        row.task,
        0,
        text=text,
        labels=labels,
        boxes_px=tuple(to_xywh(box, box_format) for box in given),
        box_labels=box_labels,
        labelled_by=row.labelled_by or f"the file {path.name}",
    )
    size = (row.img_w, row.img_h) if row.img_w and row.img_h else None
    return QuestionLine(question, place, box_format, size, row)


def _vocabulary(row: _Row, boxes: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The classes to look for, and that of each box."""
    if not (labels := tuple(dict.fromkeys(row.labels or row.box_labels or ()))):
        raise ValueError("it needs labels: the classes to look for")
    box_labels = tuple(row.box_labels or (labels * boxes if len(labels) == 1 else ()))
    if len(box_labels) != boxes:
        raise ValueError(f"it has {boxes} boxes and {len(box_labels)} box_labels")
    if unasked := set(box_labels) - set(labels):
        raise ValueError(f"the box label {min(unasked)!r:.60} is not among its labels")
    return labels, box_labels


def _check_size(line: QuestionLine, size: tuple[int, int]) -> None:
    if line.size and line.size != tuple(size):
        raise ValueError("its picture is {}x{}, but the frames are {}x{}".format(*line.size, *size))
    for x, y, width, height in line.question.boxes_px:
        if x >= size[0] or y >= size[1] or min(x + width, y + height) <= 0:
            raise ValueError("a box lies outside the frames, which are {}x{}".format(*size))


class _FrameFinder:
    """Raises ValueError for a line that names no frame, or more than one."""

    def __init__(self, frames: Mapping[str, int]) -> None:
        self._in_order_ns = list(frames.values())
        self._sorted_ns = np.sort(np.array(self._in_order_ns, np.int64))
        self._is_numbered = all(name.isdecimal() for name in frames)
        self._by_stem: dict[str, list[tuple[PurePosixPath, int]]] = defaultdict(list)
        for name, stamp_ns in frames.items():
            self._by_stem[_path(name).stem].append((_path(name), stamp_ns))
        self._shard: str | None = None

    def stamp_ns(self, row: _Row) -> int:
        if row.stamp_ns is not None:
            return self._at(row.stamp_ns)
        if row.stamp is not None:
            return self._at(round(row.stamp * 1e9))
        image, shard = row.image, ""
        if isinstance(image, dict):
            shard = str(image.get("shard") or "")
            image = str(_path(shard).parent / str(image.get("member")))
        if image and not self._is_numbered:
            return self._named(image, shard)
        self._keep_to(shard)
        if row.frame is not None:
            return self._numbered(row.frame)
        if not image:
            raise ValueError("it does not say which frame it is about: give image, frame or stamp")
        if name := _STAMP_NAME.fullmatch(_path(image).stem):
            return self._at(min(int(Decimal(name[0]).scaleb(0 if name["ns"] else 9)), 2**62))
        raise ValueError(
            f"the run's frames have no file names, so {image!r:.60} cannot be found; "
            "give frame, its number from 0, or stamp_ns"
        )

    def _at(self, stamp_ns: int) -> int:
        (index,) = nearest(self._sorted_ns, np.array([stamp_ns]), SAME_STAMP_NS)
        if index < 0:
            raise ValueError(f"no frame has the stamp {stamp_ns} ns")
        return int(self._sorted_ns[index])

    def _numbered(self, frame: str) -> int:
        if not frame.isdecimal():
            return self._named(frame, "")
        # Leading zeros make it a file's name.
        if frame != str(int(frame)) and frame in self._by_stem:
            return self._named(frame, "")
        if int(frame) >= len(self._in_order_ns):
            raise ValueError(
                f"there is no frame {frame}: the {len(self._in_order_ns)} count from 0"
            )
        return self._in_order_ns[int(frame)]

    def _named(self, name: str, shard: str) -> int:
        """The frame whose path ends most like this one. A picture may have been converted."""
        wanted = _path(name)
        if not (found := self._by_stem.get(wanted.stem) or self._by_stem.get(wanted.name)):
            raise ValueError(f"no frame is named {name!r:.80}")
        likeness = [(_folders_shared(wanted, path), path.name == wanted.name) for path, _ in found]
        if likeness.count(best := max(likeness)) > 1:
            raise ValueError(f"several frames are named {name!r:.80}; give more of its path")
        path, stamp_ns = found[likeness.index(best)]
        if shard and 0 < best[0] < min(len(path.parts) - 1, 3):
            raise ValueError(f"no frame is named {name!r:.80}, though there is {str(path)!r:.80}")
        if best[0] < 3:  # it takes scene/phase/rgb to tell RPX's frames apart
            self._keep_to(shard)
        return stamp_ns

    def _keep_to(self, shard: str) -> None:
        if shard and shard != (first := self._shard or shard):
            raise ValueError(
                f"it is about {shard!r:.80}, and an earlier line about {first!r:.80}, but the "
                "frames' names do not tell them apart; keep only the lines of this run's scene"
            )
        self._shard = shard or self._shard


def _path(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/"))


def _folders_shared(first: PurePosixPath, second: PurePosixPath) -> int:
    pairs = list(zip(first.parent.parts[::-1], second.parent.parts[::-1], strict=False))
    return next((count for count, (one, other) in enumerate(pairs) if one != other), len(pairs))

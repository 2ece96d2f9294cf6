"""MOTChallenge's rows: frame, id, left, top, width, height, and then a flag, class and so on."""

import re
from array import array
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import DataError
from reeds_ros.truth.coco_files import MAX_COORDINATE_PX
from reeds_ros.truth.number_rows import NUMBER, split_fields, starts_data
from reeds_ros.truth.records import BOX, BoxTruth
from reeds_ros.truth.text_files import read_text

MAX_FRAME = 10**7
# The classes whose boxes excuse an answer, by benchmark. With "all", classes are not looked at.
DISTRACTORS = {"mot17": (2, 7, 8, 12), "mot20": (2, 6, 7, 8, 12), "all": ()}

_LEADING = "frame, id, left, top, width, height"
_PEDESTRIAN, _OTHER, _LAST_CLASS = 1, 2, 13
# What a header may call the first six columns.
_COLUMN_NAMES = tuple(
    map(
        re.compile,
        (
            r"frame(id|no|number|index)?",
            r"(track|object|target)?id|track",
            r"(bb|bbox|box)?(left|x|x1|xmin)",
            r"(bb|bbox|box)?(top|y|y1|ymin)",
            r"(bb|bbox|box)?(width|w)",
            r"(bb|bbox|box)?(height|h)",
        ),
    )
)
_FAR_CORNER = re.compile(r"(bb|bbox|box)?(right|x2|xmax)")


@dataclass(frozen=True, eq=False)
class MotFile:
    """In order of frame. `extras` are the columns after the box."""

    path: Path
    lines: NDArray[np.int64]
    frames: NDArray[np.int64]
    ids: NDArray[np.int64]
    xywh_px: NDArray[np.float64]
    extras: NDArray[np.float64]

    def check(self, good: NDArray[np.bool_] | np.bool_, cause: str) -> None:
        if not good.all():
            raise DataError(self.path, cause, place=f"line {self.lines[~good].min()}")

    def box_truth(self, stamps_ns: NDArray[np.int64], classes: str, labelled_by: str) -> BoxTruth:
        """`stamps_ns` are of the frames from 1 on. `classes` is a key of DISTRACTORS.

        A distractor is a crowd box of the class that counts. Others that do not count are crowd
        boxes of another class: they excuse nothing, but may keep an answer from a distractor.
        """
        self.check(self.frames <= len(stamps_ns), f"the sequence has {len(stamps_ns)} frames")
        self.check(self.frames >= 1, "MOTChallenge's frames count from 1")
        counts = (self.extras[:, :1] != 0).all(axis=1)
        kept, excuses, name = counts, np.zeros(len(counts), np.bool_), "object"
        # MOT15 has ten columns, of which the last three are a position in the world.
        if classes != "all" and self.extras.shape[1] in (2, 3) and (self.extras[:, 1] != -1).any():
            kinds, kept, name = self.extras[:, 1], np.ones(len(counts), np.bool_), "pedestrian"
            self.check(
                np.isin(kinds, range(1, _LAST_CLASS + 1)),
                "its class is not one of MOTChallenge's; set mot_classes=all (--classes all) "
                "to count every box",
            )
            counts, excuses = counts & (kinds == _PEDESTRIAN), np.isin(kinds, DISTRACTORS[classes])
        boxes = np.zeros(len(counts), BOX)
        boxes["stamp_ns"], boxes["crowd"] = stamps_ns[self.frames - 1], ~counts
        boxes["class_id"] = np.where(counts | excuses, _PEDESTRIAN, _OTHER)
        boxes["xywh_px"], boxes["area_px2"] = self.xywh_px, self.xywh_px[:, 2:].prod(axis=1)
        names = {_PEDESTRIAN: name} | ({_OTHER: "other"} if name != "object" else {})
        return BoxTruth(names, stamps_ns, boxes[kept], labelled_by, self.ids[kept])


def read_mot(path: Path) -> MotFile:
    """A file with no rows holds no boxes. Raises DataError."""
    lines, table = _table(path)
    in_file = MotFile(path, lines, lines, lines, table, table)
    in_file.check((np.abs(table) < np.inf).all(axis=1), "a number is too large")
    frames, ids, xywh_px = table[:, 0], table[:, 1], table[:, 2:6]
    for good, cause in (
        (
            (frames % 1 == 0) & (frames >= 0) & (frames <= MAX_FRAME),
            f"its frame is not a whole number from 0 to {MAX_FRAME}",
        ),
        (ids != -1, "its id is -1, as in a file of detections; tracks need ids"),
        (
            (ids % 1 == 0) & (ids >= 0) & (ids < 2**53),
            "its id is not a whole number from 0 to 2^53",
        ),
        ((np.abs(xywh_px) <= MAX_COORDINATE_PX).all(axis=1), "its box is beyond 1e9 px"),
        ((xywh_px[:, 2:] >= 0).all(axis=1), "its box has a negative size"),
    ):
        in_file.check(good, cause)
    order = np.lexsort((ids, frames))
    is_new = np.ones(len(order), np.bool_)
    is_new[order[1:]] = np.diff(table[order, :2], axis=0).any(axis=1)
    in_file.check(is_new, "its id is in this frame already")
    order = np.argsort(frames, kind="stable")
    frame_numbers, id_numbers = table[order, :2].astype(np.int64).T
    return MotFile(path, lines[order], frame_numbers, id_numbers, xywh_px[order], table[order, 6:])


def _table(path: Path) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    lines, numbers, width, titles = array("q"), array("d"), 6, list[tuple[int, list[str]]]()
    for line, text in enumerate(read_text(path).split("\n"), 1):
        fields = split_fields(text.strip())
        if not lines and not starts_data(fields):
            titles.append((line, re.split(r"\s*[,;]\s*|\s+", text.lower().strip("#% \t"))))
        elif fields:
            if not all(numeric := [bool(NUMBER.fullmatch(field)) for field in fields]):
                column = numeric.index(False)
                place = f"line {line}, value {column + 1}"
                raise DataError(
                    path, f"{fields[column][:40]!r} is not a finite number", place=place
                )
            width = width if lines else max(6, len(fields))
            if len(fields) != width:
                needed = f"line {lines[0]} has {width}" if lines else "a row starts with six"
                raise DataError(
                    path,
                    f"it has {len(fields)} values, but {needed}: {_LEADING}",
                    place=f"line {line}",
                )
            lines.append(line)
            numbers.extend(map(float, fields))
    columns = _columns(path, titles, width, has_rows=bool(lines))
    return np.array(lines, np.int64), np.array(numbers).reshape(-1, width)[:, columns]


def _columns(
    path: Path, titles: list[tuple[int, list[str]]], width: int, *, has_rows: bool
) -> list[int]:
    """In MOTChallenge's order, by a header if there is one."""
    for line, words in reversed(titles):
        names = [re.sub(r"[\W_]", "", word[:80]) for word in words]
        if len(names) == width and any(map(_FAR_CORNER.fullmatch, names)):
            cause = "it names a box's far corner, but MOTChallenge's rows have width and height"
            raise DataError(path, cause, place=f"line {line}")
        found = [
            next((column for column, name in enumerate(names) if pattern.fullmatch(name)), -1)
            for pattern in _COLUMN_NAMES
        ]
        if min(found) >= 0 and (len(names) == width or not has_rows):
            rest = [column for column in range(width) if column > max(found)]
            return found + rest if has_rows else list(range(width))
    if not has_rows and any(any(words) for _, words in titles):
        raise DataError(path, f"it holds no rows of {_LEADING}")
    return list(range(width))

"""Users' files of 3D boxes and point targets: a table, JSON by frame, or Autoferry's JSON."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from reeds_ros.errors import DataError
from reeds_ros.geometry.poses import MAX_POSITION_M
from reeds_ros.truth.table_files import Key, key_of, read_table
from reeds_ros.truth.text_files import checked, read_json

# nuScenes allows 500. Matching takes time as the square of it.
MAX_BOXES_PER_FRAME = 1000

_COLUMNS = {
    "frame": ("frame_id", "timestamp_ns", "stamp_ns", "timestamp", "stamp", "time", "t"),
    "track": ("track_id", "track_uuid", "id"),
    "class": ("class_id", "category", "name", "label"),
    **{axis: (f"t{axis}", f"centre_{axis}", f"center_{axis}") for axis in "xyz"},
    **{name: (name[0],) for name in ("length", "width", "height")},
    "yaw": ("heading",),
    "score": ("confidence",),
}
_OTHERS = dict.fromkeys(("qw", "qx", "qy", "qz", "ignored", "num_interior_pts"), ())
_LIDAR, _RADAR = 1, 2

_Number = Annotated[float, Field(ge=-MAX_POSITION_M, le=MAX_POSITION_M, allow_inf_nan=False)]
_Size = Annotated[float, Field(ge=0, le=MAX_POSITION_M, allow_inf_nan=False)]


class FileBox(NamedTuple):
    centre_m: Sequence[float]
    track: Key = ""
    name: Key = ""
    size_m: Sequence[float] = (0.0, 0.0, 0.0)
    yaw_rad: float = 0.0
    score: float = 1.0
    ignored: bool = False


@dataclass(frozen=True)
class _Box:
    center: tuple[_Number, _Number, _Number]
    size_lwh: tuple[_Size, _Size, _Size] = (0.0, 0.0, 0.0)
    yaw: _Number = 0.0
    name: str | int = ""
    score: _Number = 1.0
    track: str | int = ""
    ignored: bool = False


@dataclass(frozen=True)
class _Target:
    targetID: int  # noqa: N815
    position: tuple[_Number, _Number, _Number]


@dataclass(frozen=True)
class _Scan:
    sensorID: int  # noqa: N815
    ownshipPosition: tuple[_Number, _Number]  # noqa: N815
    measurement: object


def read_boxes_3d(path: Path, sensor_id: int = 0) -> tuple[dict[Key, list[FileBox]], bool]:
    """By frame, in order if the frames are numbers, and whether the frames are Autoferry's scans.

    `sensor_id` chooses among those.
    """
    is_scans = False
    if path.suffix.lower() != ".json":
        frames = _table_frames(path)
    elif isinstance(content := read_json(path), list):
        is_scans = bool(content) and not isinstance(content[0], list)
        frames = _scans(path, content, sensor_id) if is_scans else _targets(path, content)
    else:
        frames = {
            key_of(frame): [
                FileBox(
                    b.center, key_of(b.track), key_of(b.name), b.size_lwh, b.yaw, b.score, b.ignored
                )
                for b in boxes
            ]
            for frame, boxes in checked(path, content, dict[str, list[_Box]]).items()
        }
    for frame, boxes in frames.items():
        if len(boxes) > MAX_BOXES_PER_FRAME:
            cause = f"it has {len(boxes)} boxes, and the limit is {MAX_BOXES_PER_FRAME}"
            raise DataError(path, cause, place=f"frame {frame!s:.40}")
    has_words = any(isinstance(frame, str) for frame in frames)
    return frames if has_words else {frame: frames[frame] for frame in sorted(frames)}, is_scans


def check_tracks(path: Path, frames: dict[Key, list[FileBox]]) -> None:
    for frame, boxes in frames.items():
        for track, count in Counter(box.track for box in boxes if not box.ignored).items():
            if track == "" or count > 1:
                cause = f"the track {track!s:.40} is there twice" if track != "" else ""
                raise DataError(path, cause or "a box has no track", place=f"frame {frame!s:.40}")


def _table_frames(path: Path) -> dict[Key, list[FileBox]]:
    """A row with no position is a frame with no box."""
    table = read_table(path, _COLUMNS | _OTHERS, ("frame", "x", "y"), tuple(_COLUMNS))
    frames: dict[Key, list[FileBox]] = {frame: [] for frame in table.keys("frame")}
    table.check(np.array([each != "" for each in table.keys("frame")]), "it has no frame")
    centres_m = table.numbers("x", "y", "z", gaps=True)
    sizes_m = table.numbers("length", "width", "height", gaps=True)
    yaws_rad, ignored = table.numbers("yaw", "ignored", gaps=True).T
    scores, points = table.numbers("score", "num_interior_pts", default=1, gaps=True).T
    if "qw" in table and "yaw" not in table:
        w, x, y, z = table.numbers("qw", "qx", "qy", "qz", gaps=True).T
        yaws_rad = np.arctan2(2 * (x * y + w * z), w * w + x * x - y * y - z * z)
    is_empty = np.isnan(centres_m[:, 0]) & np.isnan(centres_m[:, 1])
    is_whole = ~np.isnan(np.c_[centres_m, sizes_m, yaws_rad, scores]).any(axis=1)
    table.check(is_empty | is_whole, "a value of its box is empty or NaN")
    table.check(~(sizes_m < 0).any(axis=1), "its size is negative")
    numbers = (sizes_m, yaws_rad, scores, (ignored > 0) | (points == 0))
    boxes = map(
        FileBox,
        centres_m.tolist(),
        table.keys("track"),
        table.keys("class"),
        *(each.tolist() for each in numbers),
    )
    for frame, box, empty in zip(table.keys("frame"), boxes, is_empty, strict=True):
        if not empty:
            frames[frame].append(box)
    return frames


def _targets(path: Path, content: list[object]) -> dict[Key, list[FileBox]]:
    """Autoferry's truth and scans pair by their place in the list."""
    return {
        key_of(index): [FileBox(each.position, key_of(each.targetID)) for each in targets]
        for index, targets in enumerate(checked(path, content, list[list[_Target]]))
    }


def _scans(path: Path, content: list[object], sensor_id: int) -> dict[Key, list[FileBox]]:
    """The cameras give only bearings."""
    frames = {}
    for index, scan in enumerate(checked(path, content, list[_Scan])):
        if scan.sensorID in (_LIDAR, _RADAR) and sensor_id in (0, scan.sensorID):
            try:
                offsets_m = np.array(scan.measurement, float)
                if offsets_m.size and len(offsets_m) != 2:
                    raise ValueError
                points_m = offsets_m.reshape(2, -1).T + scan.ownshipPosition
                if not (np.abs(points_m) <= MAX_POSITION_M).all():
                    raise ValueError
            except (ValueError, TypeError, OverflowError):
                cause = "it is not two rows of numbers, north and east"
                raise DataError(path, cause, place=f"[{index}].measurement") from None
            frames[key_of(index)] = [FileBox((*each, 0.0)) for each in points_m.tolist()]
    return frames

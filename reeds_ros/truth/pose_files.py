"""Trajectories in the TUM, KITTI and EuRoC text formats, recognised by their content."""

import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import DataError
from reeds_ros.geometry import Trajectory
from reeds_ros.geometry.poses import MAX_POSITION_M, Poses, is_rigid
from reeds_ros.geometry.rotations import from_quaternions
from reeds_ros.truth.number_rows import NUMBER, split_fields, starts_data
from reeds_ros.truth.text_files import read_text

_NOT_NAME = re.compile(r"[#%]|[\[(][^\[\]()]*[\])]")  # comment signs, and units in brackets
# The year 1973. Stamps in milliseconds or microseconds are smaller, and too large to be seconds.
_LEAST_NANOSECONDS = 10**17

# What a header may call the stamp, x, y, z, qx, qy, qz and qw.
_COLUMN_NAMES = (
    re.compile(r"t|ts|time.*|stamp.*"),
    *(re.compile(rf"(t_?|p.*)?{axis}(_m)?") for axis in "xyz"),
    *(re.compile(rf"(q|ori).*{axis}") for axis in "xyzw"),
)
_TUM_COLUMNS = (0, 1, 2, 3, 4, 5, 6, 7)
_EUROC_COLUMNS = (0, 1, 2, 3, 5, 6, 7, 4)
_KITTI_COLUMNS = tuple(range(12))


@dataclass(frozen=True)
class _Row:
    line: int
    text: str
    fields: list[str]


def read_poses(path: Path) -> Trajectory | Poses:
    """A TUM or EuRoC file as a Trajectory, or a KITTI file, which has no stamps, as (N, 4, 4)."""
    header, rows = _table(path)
    first = next(rows)
    columns = _named_columns(header, len(first.fields)) or _usual_columns(path, first)
    stamped = columns != _KITTI_COLUMNS
    lines, stamps_ns, numbers = array("q"), array("q"), array("d")
    for row in chain([first], rows):
        if len(row.fields) != len(first.fields):
            cause = (
                f"it has {len(row.fields)} values, but line {first.line} has {len(first.fields)}"
            )
            raise DataError(path, cause, place=f"line {row.line}")
        values = [_number(path, row, column) for column in columns]
        if stamped:
            stamps_ns.append(_stamp_ns(path, row, values.pop(0)))
        lines.append(row.line)
        numbers.extend(map(float, values))

    def check(good: NDArray[np.bool_] | np.bool_, cause: str) -> None:
        if not good.all():
            raise DataError(path, cause, place=f"line {lines[int(np.argmin(good))]}")

    table = np.array(numbers).reshape(len(lines), -1)
    check((np.abs(table) <= MAX_POSITION_M).all(axis=1), f"a value is over {MAX_POSITION_M:g}")
    if not stamped:
        poses = np.tile(np.eye(4), (len(table), 1, 1))
        poses[:, :3] = table.reshape(-1, 3, 4)
        check(is_rigid(poses), "it is not a KITTI pose, the top three rows of a rigid 4x4 matrix")
        return poses
    check(
        np.abs(np.linalg.norm(table[:, 3:], axis=1) - 1) < 0.02, "its quaternion's length is not 1"
    )
    order = np.argsort(stamps_ns, kind="stable")
    return Trajectory(
        np.array(stamps_ns, np.int64)[order], from_quaternions(table[order, :3], table[order, 3:])
    )


def read_trajectory(path: Path) -> Trajectory:
    """A TUM or EuRoC file, in order of stamp."""
    if not isinstance(poses := read_poses(path), Trajectory):
        raise DataError(path, "it holds KITTI poses, which have no stamps; give TUM or EuRoC rows")
    return poses


def read_kitti_poses(path: Path) -> Poses:
    if isinstance(poses := read_poses(path), Trajectory):
        raise DataError(path, "it holds stamped poses, not KITTI's rows of 12 numbers")
    return poses


def _table(path: Path) -> tuple[list[str], Iterator[_Row]]:
    """The lines of words above the first pose, and the rows from there on."""
    lines = (text.strip() for text in read_text(path).split("\n"))
    rows = (_Row(line, text, split_fields(text)) for line, text in enumerate(lines, 1))
    header: list[str] = []
    for row in rows:
        if starts_data(row.fields):
            return header, chain([row], (later for later in rows if later.fields))
        header.append(row.text)
    raise DataError(path, "it holds no poses; expected TUM, KITTI or EuRoC rows of numbers")


def _named_columns(header: list[str], count: int) -> tuple[int, ...] | None:
    for text in reversed(header):
        words = split_fields(_NOT_NAME.sub("", text.lower()).replace(",", ", "))
        names = [word.strip(". ")[:80] for word in words]
        found = [
            next((column for column, name in enumerate(names) if pattern.fullmatch(name)), -1)
            for pattern in _COLUMN_NAMES
        ]
        if len(names) >= count > max(found) and min(found) >= 0:
            return tuple(found)
    return None


def _usual_columns(path: Path, row: _Row) -> tuple[int, ...]:
    count = len(row.fields)
    if count >= 8 and float(_number(path, row, 0)) >= _LEAST_NANOSECONDS:
        if count > 8 or "," in row.text or ";" in row.text:
            return _EUROC_COLUMNS
        cause = (
            "it has EuRoC's nanoseconds but TUM's spaces, so the quaternion's order is unclear; "
            "add a header such as '# t x y z qx qy qz qw'"
        )
    elif count in (8, 12):
        return _TUM_COLUMNS if count == 8 else _KITTI_COLUMNS
    else:
        cause = (
            f"it has {count} values; expected TUM's 8 (seconds x y z qx qy qz qw), KITTI's 12, "
            "or EuRoC's 8 or more (nanoseconds, x, y, z, qw, qx, qy, qz)"
        )
    raise DataError(path, cause, place=f"line {row.line}")


def _number(path: Path, row: _Row, column: int) -> str:
    if not NUMBER.fullmatch(text := row.fields[column]):
        place = f"line {row.line}, value {column + 1}"
        raise DataError(path, f"{text[:40]!r} is not a finite number", place=place)
    return text


def _stamp_ns(path: Path, row: _Row, text: str) -> int:
    stamp = Decimal(text)  # A float would lose the last hundreds of nanoseconds.
    stamp_ns = round(stamp if stamp >= _LEAST_NANOSECONDS else stamp.scaleb(9))
    if abs(stamp_ns) >= 1 << 62:
        cause = f"the stamp {text[:40]} is neither seconds nor nanoseconds since 1970"
        raise DataError(path, cause, place=f"line {row.line}")
    return stamp_ns

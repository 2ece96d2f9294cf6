"""Reads users' text and JSON files, so that every fault in them is a DataError with a place."""

import json
from collections.abc import Hashable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from pydantic import TypeAdapter, ValidationError

from reeds_ros.errors import DataError

MAX_FILE_BYTES = 1 << 30
MAX_DEPTH = 100
TOO_DEEP = f"its lists or objects are nested too deeply; the limit is {MAX_DEPTH} levels"

_BLOCK_BYTES = 1 << 16
_BLOCK_CHARACTERS = 1 << 20
_STEPS = np.array([(each in "[{") - (each in "]}") for each in map(chr, range(128))], np.int8)

_T = TypeVar("_T")


def bytes_within(path: Path, most_bytes: int) -> bytearray | None:
    """None if there are more. A pipe or a device states no size, so it is read up to there."""
    if path.stat().st_size > most_bytes:
        return None
    content = bytearray()
    with path.open("rb") as file:
        while len(content) <= most_bytes and (block := file.read(_BLOCK_BYTES)):
            content += block
    return content if len(content) <= most_bytes else None


def read_bytes(path: Path) -> bytearray:
    try:
        content = bytes_within(path, MAX_FILE_BYTES)
    except OSError as error:
        raise DataError(path, error.strerror or str(error)) from None
    if content is None:
        raise DataError(path, f"it is too large; the limit is {MAX_FILE_BYTES >> 30} GiB")
    return content


def read_text(path: Path) -> str:
    """Each line ends in a plain newline, however it was saved."""
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(
            path, "it is not UTF-8 text; save it as UTF-8", place=f"byte {error.start}"
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path) -> object:
    try:
        return parse_json(read_text(path))
    except json.JSONDecodeError as error:
        cause = error.msg if error.msg == TOO_DEEP else f"it is not JSON: {error.msg}"
        raise DataError(path, cause, place=f"line {error.lineno}, column {error.colno}") from None
    except MemoryError:
        raise DataError(path, "there is not enough memory to read it") from None
    except ValueError:
        raise DataError(path, "it holds a number with thousands of digits") from None


def parse_json(text: str) -> Any:  # noqa: ANN401
    """Raises ValueError. Python's own bound on nesting leaves no stack to use the value with."""
    if text.count("[") + text.count("{") > MAX_DEPTH:
        _check_depth(text)
    return json.loads(text)


def _check_depth(text: str) -> None:
    plain, quotes, depth = text.replace("\\\\", "  ").replace('\\"', "  "), 0, 0
    for start in range(0, len(plain), _BLOCK_CHARACTERS):
        block = plain[start : start + _BLOCK_CHARACTERS].encode("ascii", "replace")
        codes = np.frombuffer(block, np.uint8)
        marks = np.flatnonzero((codes == ord('"')) | (codes >= ord("[")))
        is_outside = (quotes + np.cumsum(codes[marks] == ord('"'))) % 2 == 0
        steps = _STEPS[codes[marks]] * is_outside
        if (past := marks[depth + np.cumsum(steps) > MAX_DEPTH]).size:
            raise json.JSONDecodeError(TOO_DEEP, text, start + int(past[0]))
        quotes, depth = quotes + block.count(b'"'), depth + int(steps.sum())


@cache
def adapter(shape: Any) -> TypeAdapter[Any]:  # noqa: ANN401
    """Making one takes milliseconds, and a file of questions is checked line by line."""
    return TypeAdapter(shape)


def checked(path: Path, value: object, shape: type[_T]) -> _T:
    """`value`, which was read from `path`, as a `shape`."""
    try:
        return cast("_T", adapter(cast("Hashable", shape)).validate_python(value))
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in fault["loc"])
        if fault["type"] == "missing":
            cause = "it is missing"
        elif fault["type"] == "dataclass_type":
            cause = f"it should be an object, not {fault['input']!r:.60}"
        else:
            cause = f"{fault['msg'].replace('Input', 'it')}, not {fault['input']!r:.60}"
        raise DataError(path, cause, place=place.lstrip(".") or None) from None

"""Reads users' text and JSON files, so that every fault in them is a DataError with a place."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from reeds_ros.errors import DataError

MAX_FILE_BYTES = 1 << 30

_T = TypeVar("_T")


def read_text(path: Path) -> str:
    try:
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise DataError(path, f"it has {size} bytes, and the limit is {MAX_FILE_BYTES}")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(
            path, "it is not UTF-8 text; save it as UTF-8", place=f"byte {error.start}"
        ) from None
    except OSError as error:
        raise DataError(path, error.strerror or str(error)) from None


def read_json(path: Path) -> object:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise DataError(path, f"it is not JSON: {error.msg}", place=place) from None
    except RecursionError:
        raise DataError(path, "its lists or objects are nested too deeply") from None
    except ValueError:
        raise DataError(path, "it holds a number with thousands of digits") from None


def checked(path: Path, value: object, shape: type[_T]) -> _T:
    """`value`, which was read from `path`, as a `shape`."""
    try:
        return TypeAdapter(shape).validate_python(value)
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

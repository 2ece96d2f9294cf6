"""Users' tables by column: rows of text, Feather, Parquet, .npy, and a PLY file's vertices."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import DataError
from reeds_ros.geometry.poses import MAX_POSITION_M
from reeds_ros.truth.text_files import MAX_FILE_BYTES, read_text

# What names a frame or a track. 1 and 1.0 are one name.
Key = Decimal | str
# Each column with what else a header may call it.
Names = Mapping[str, Sequence[str]]

MAX_STAMP_NS = 2 * 10**18  # a ROS stamp holds its seconds in 31 bits

_NUMBER = re.compile(r"[-+]?(?:\d{1,40}(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d{1,3})?", re.ASCII)
_NOT_NAME = re.compile(r"^[#%/]+|[\[(][^\[\]()]*[\])]")  # comment signs, and units in brackets
# A spreadsheet's failed cell, such as #DIV/0!, starts no comment.
_COMMENT = r"#(?!N/A\b|[A-Z/0]{3,8}[!?])"
_FLAGS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_PLY_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_PLY_TYPES |= {"float": "f4", "double": "f8"}


@dataclass(frozen=True)
class Table:
    """`lines` holds each row's line, in a text file."""

    path: Path
    columns: Mapping[str, NDArray[Any]]
    lines: Sequence[int] | None = None

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def numbers(self, *names: str, default: float = 0.0, gaps: bool = False) -> NDArray[np.float64]:
        """(rows, names). An absent column is `default`. Empty cells and NaN need `gaps`."""
        table = np.full((len(self), len(names)), default)
        for name, into in zip(names, table.T, strict=True):
            if (values := self.columns.get(name)) is None:
                continue
            with np.errstate(all="ignore"):
                is_numeric = values.dtype.kind in "biuf"
                into[:] = values if is_numeric else np.fromiter(map(_number, values), float)
            if not (good := (np.abs(into) <= MAX_POSITION_M) | (gaps & np.isnan(into))).all():
                given = str(values[np.argmin(good)])[:40]
                self.check(good, f"its {name} {given!r} is not a number up to {MAX_POSITION_M:g}")
        return table

    def keys(self, name: str) -> list[Key]:
        """An absent column is empty text."""
        return list(map(key_of, self.columns[name].tolist())) if name in self else [""] * len(self)

    def words(self, name: str) -> tuple[list[str], NDArray[np.int64]]:
        """The column's distinct values in order, and each row's place among them."""
        words, places = np.unique([str(key) for key in self.keys(name)], return_inverse=True)
        return words.tolist(), places

    def stamps_ns(self, name: str) -> NDArray[np.int64]:
        keys = self.keys(name)
        good = [isinstance(key, Decimal) and 0 <= key <= MAX_STAMP_NS for key in keys]
        self.check(np.array(good), f"its {name} is not a stamp in nanoseconds")
        return np.array([int(key) for key in keys], np.int64)

    def check(self, good: NDArray[np.bool_] | np.bool_, cause: str) -> None:
        if not good.all():
            row = int(np.argmin(good))
            place = f"line {self.lines[row]}" if self.lines else f"row {row + 1}"
            raise DataError(self.path, cause, place=place)


def key_of(value: object) -> Key:
    text = "" if value is None else unicodedata.normalize("NFKC", str(value)).strip()
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else text


def read_table(path: Path, names: Names, needed: Sequence[str], order: Sequence[str] = ()) -> Table:
    """A file with no header has the columns of `order`, or the first of them."""
    if (decode := _DECODERS.get(path.suffix.lower())) is None:
        header, columns, lines = _text(path, names, needed)
    else:
        try:
            if (size := path.stat().st_size) > MAX_FILE_BYTES:
                raise ValueError(f"it has {size} bytes, and the limit is {MAX_FILE_BYTES}")
            (header, columns), lines = decode(path), None
        except Exception as error:  # Each library fails in its own ways.
            cause = getattr(error, "strerror", None) or f"it cannot be read: {error!s:.200}"
            raise DataError(path, cause) from error
    found = _named(header, names) if header else dict(zip(order, range(len(columns)), strict=False))
    if absent := [name for name in needed if name not in found]:
        has = f"its columns are {', '.join(header):.200}"
        if not header:
            has = f"with no header, its {len(columns)} columns are read as {', '.join(order)}"
        place = f"line {lines[0]}" if lines else None
        raise DataError(path, f"it has no column {absent[0]}; {has}", place=place)
    return Table(path, {name: columns[index] for name, index in found.items()}, lines)


def _number(value: object) -> float:
    """NaN if it is left out, and infinity if it is not a number."""
    text = "" if value is None else str(value).strip().lower()
    if _NUMBER.fullmatch(text := _FLAGS.get(text, text)):
        return float(text.replace(",", "."))
    return np.nan if text in ("", "nan", "-nan") else np.inf


def _named(header: Sequence[str], names: Names) -> dict[str, int]:
    words = [
        re.sub(r"[\W_]+", "_", _NOT_NAME.sub("", each[:80].lower())).strip("_") for each in header
    ]
    found = {}
    for name, others in names.items():
        spellings = (each + unit for each in (name, *others) for unit in ("", "_m", "_rad"))
        if word := next((each for each in spellings if each in words), None):
            found[name] = words.index(word)
    return found


def _text(
    path: Path, names: Names, needed: Sequence[str]
) -> tuple[list[str], list[NDArray[Any]], list[int]]:
    header: list[str] = []
    title: tuple[int, list[str]] = (0, [])
    rows: list[list[str]] = []
    lines: list[int] = []
    for line, is_comment, fields in _lines(path):
        if not (rows or header) and set(needed) <= _named(fields, names).keys():
            header = fields
        elif is_comment or fields == header:
            continue
        elif rows or header or _is_data(fields):
            rows.append(fields)
            lines.append(line)
        else:
            title = (line, fields)
    if not (rows or header):
        raise DataError(path, f"it holds no rows, nor a header with {', '.join(needed)}")
    if not header and len(title[1]) == len(rows[0]):
        return title[1], [], [title[0]]  # a header that lacks a column
    width = len(header or rows[0])
    for line, fields in zip(lines, rows, strict=True):
        if len(fields) < width or any(fields[width:]):
            above = "the header" if header else f"line {lines[0]}"
            cause = f"it has {len(fields)} values, but {above} has {width}"
            raise DataError(path, cause, place=f"line {line}")
    columns = [np.array([row[index] for row in rows], object) for index in range(width)]
    return header, columns, lines


def _is_data(fields: list[str]) -> bool:
    """Either sign will do, so that a damaged first row is not passed over as a title."""
    numeric = [bool(_NUMBER.fullmatch(field)) for field in fields]
    return numeric[0] or 2 * sum(numeric) > len(numeric)


def _lines(path: Path) -> Iterator[tuple[int, bool, list[str]]]:
    for line, whole in enumerate(read_text(path).split("\n"), 1):
        is_comment = bool(re.match(_COMMENT, whole.lstrip()))
        text = whole.lstrip("# " if is_comment else " ")
        text = re.split(r"\s" + _COMMENT, text, maxsplit=1)[0].rstrip(" ")
        unquoted = re.sub(r'"[^"]*"', "", text)
        separator = next((each for each in ";\t," if each in unquoted), " ")
        # Decimal commas between spaces: no part has a second comma, and most are numbers.
        if separator == "," and len(words := text.split()) > 2:
            has_decimals = all(_NUMBER.fullmatch(each) for each in words if "," in each)
            separator = " " if has_decimals and ", " not in text else ","
        try:
            fields = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
        except csv.Error as error:
            raise DataError(path, str(error), place=f"line {line}") from None
        if any(fields := [field.strip() for field in fields]):
            yield line, is_comment, fields


def _arrow(path: Path) -> tuple[list[str], list[NDArray[Any]]]:
    from pyarrow import feather, parquet  # slow to import

    table = (parquet if path.suffix.lower() == ".parquet" else feather).read_table(path)
    table.validate(full=True)
    return table.column_names, [column.to_numpy() for column in table.columns]


def _npy(path: Path) -> tuple[list[str], list[NDArray[Any]]]:
    values = np.lib.format.open_memmap(path, "r")  # which refuses a shape that the file lacks
    if values.dtype.names and not any(values.dtype[name].ndim for name in values.dtype.names):
        return list(values.dtype.names), [values[name].ravel() for name in values.dtype.names]
    if values.ndim != 2 or values.shape[1] > 64 or values.dtype.kind not in "biuf":
        raise ValueError(f"it holds {values.shape} of {values.dtype}, not rows of a few numbers")
    return [], list(values.T)


def _ply(path: Path) -> tuple[list[str], list[NDArray[Any]]]:
    with path.open("rb") as file:
        lines = [file.readline(1000).decode().split()]
        while lines[-1] != ["end_header"]:
            if len(lines) > 1000 or lines[0] != ["ply"]:
                raise ValueError("it has no PLY header")
            lines.append(file.readline(1000).decode().split())
        layout, element, *rest = (x for x in lines[1:] if x and x[0] not in ("comment", "obj_info"))
        if element[:2] != ["element", "vertex"]:
            raise ValueError("its first element is not the vertices")
        count = int(element[2])
        fields = rest[: next(n for n, each in enumerate(rest) if each[0] != "property")]
        kinds = [(name, np.dtype(_PLY_TYPES.get(kind, kind))) for _, kind, name in fields]
        dtype = np.dtype(kinds).newbyteorder(">" if layout[1] == "binary_big_endian" else "<")
        if not 0 <= count <= path.stat().st_size:
            raise ValueError(f"it is too short for {count} vertices")
        if layout[1] == "ascii" and count:
            values = np.loadtxt(file, dtype, max_rows=count, ndmin=1)
        else:
            values = np.frombuffer(file.read(count * dtype.itemsize), dtype)
    if len(values) < count:
        raise ValueError(f"it is too short for {count} vertices")
    return [name for name, _ in kinds], [values[name] for name, _ in kinds]


_DECODERS = {".feather": _arrow, ".parquet": _arrow, ".npy": _npy, ".ply": _ply}

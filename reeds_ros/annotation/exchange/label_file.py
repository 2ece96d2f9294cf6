"""What the readers of label files share: their result, their faults and their notes."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from reeds_ros.annotation.labels import LabelClass, Made, Track
from reeds_ros.errors import DataError, printable

_T = TypeVar("_T")

_KINDS = {
    "dataclass_type": "an object",
    "model_type": "an object",
    "dict_type": "an object",
    "list_type": "a list",
    "tuple_type": "a list",
}
_NAME_LENGTH = 100


@dataclass(frozen=True)
class Imported:
    """A track takes the place of that with its id. `classes` are those that the file defines.

    `versions` are, by id, those that the run's tracks had when the file was exported from it.
    """

    tracks: list[Track]
    reviews: dict[int, str] = field(default_factory=dict)
    classes: dict[str, LabelClass] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    versions: dict[int, str] = field(default_factory=dict)


class LabelFile:
    """One file, while it is read. A `place` is a JSON path in it."""

    def __init__(self, path: Path, importer: str) -> None:
        self.path, self._importer = path, importer
        self._counts: Counter[str] = Counter()

    def fault(self, place: str, cause: str) -> DataError:
        return DataError(self.path, printable(cause), place=printable(place[:300]) or None)

    def checked(self, place: str, value: object, shape: type[_T], *, made: bool = False) -> _T:
        """A value that was `made` from the place has parts that the file does not name."""
        try:
            result: _T = _adapter(shape).validate_python(value)  # type: ignore[arg-type]
        except ValidationError as error:
            # Of a union, pydantic reports each member that it tried, and names it in the place.
            faults = error.errors(include_url=False)
            first = next((each for each in faults if each["loc"][-1:] != ("str",)), faults[0])
            keys = (key for key in first["loc"] if not str(key).startswith(("[key]", "list[")))
            inner = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)
            if first["type"] == "missing":
                cause = "is missing"
            elif first["type"] == "string_pattern_mismatch":
                cause = "has a control character"
            else:
                wanted = first["msg"].removeprefix("Value error, ")
                if first["type"] in _KINDS:
                    wanted = f"should be {_KINDS[first['type']]}"
                wanted = wanted[max(0, wanted.find("should")) :].split(" after validation")[0]
                cause = f"{wanted}, not {first['input']!r:.60}"
            if made:
                raise self.fault(place, f"its {inner.lstrip('.')} {cause}") from None
            raise self.fault((place + inner).lstrip("."), f"it {cause}") from None
        return result

    def limit(self, place: str, count: int, most: int, what: str) -> None:
        if count > most:
            raise self.fault(place, f"it has over {most:,} {what}, which is the limit")

    def made(self, annotator: str | None) -> Made:
        """Only a file that says who annotated it is taken for a person's work."""
        if named := printable(annotator or "").strip():
            return Made(source="person", author=named[:_NAME_LENGTH])
        author = printable(f"imported by {self._importer}")
        return Made(source="program", author=author[:_NAME_LENGTH])

    def note(self, what: str, count: int = 1) -> None:
        if count:
            self._counts[what] += count

    @property
    def notes(self) -> list[str]:
        return [f"{printable(what)}: {count}" for what, count in self._counts.items()]


@cache
def _adapter(shape: type[Any]) -> TypeAdapter[Any]:
    return TypeAdapter(shape)

"""The small YAML and JSON files of a run, checked against a model as they are read."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from reeds_ros.errors import DataError
from reeds_ros.log.files import unreadable
from reeds_ros.truth.text_files import MAX_DEPTH, TOO_DEEP, bytes_within

FORMAT: Final = 1
MAX_DOCUMENT_BYTES = 64 << 20
MAX_DOCUMENT_VALUES = 1_000_000  # a topic takes about 50 in a bag's metadata

_CHARACTERS_A_VALUE = 100  # so that aliases of a long text count for what they would take
# Python refuses to read a long decimal number, and to print any other.
_LONG_NUMBER = re.compile(r"[-+]?0(x[\da-fA-F_]{1001,}|b?[0-7_]{1001,})")

Model = TypeVar("Model", bound=BaseModel)


class NewerFormatError(DataError):
    """The file is not damaged: a later version wrote it."""


def read_text(path: Path) -> str:
    try:
        if (content := bytes_within(path, MAX_DOCUMENT_BYTES)) is None:
            raise DataError(path, f"is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise unreadable(path, error) from error
    except UnicodeDecodeError as error:
        raise DataError(path, "is not UTF-8 text", place=f"byte {error.start}") from error


def read_yaml(path: Path, model: type[Model]) -> Model:
    text = read_text(path)
    with yaml_errors(path):
        check_yaml(path, yaml.parse(text, yaml.CSafeLoader), MAX_DOCUMENT_VALUES)
        content = yaml.load(text, yaml.CSafeLoader)
    return validated(path, content, model)


def check_yaml(path: Path, events: Iterable[yaml.Event], most_values: int) -> None:
    """Comes before loading, which recurses: the C loader until the stack overflows."""
    total, sizes = 0, dict[str | None, int]()
    unclosed: list[tuple[str | None, int]] = []
    for event in events:
        cause = None
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // _CHARACTERS_A_VALUE
            total += sizes[event.anchor]
            if _LONG_NUMBER.fullmatch(event.value):
                cause = "has a number of over 1000 digits"
        elif isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, total))
            total, sizes[event.anchor] = total + 1, most_values  # an alias inside it has no end
            cause = TOO_DEEP if len(unclosed) > MAX_DEPTH else None
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            sizes[anchor] = total - before
        elif isinstance(event, yaml.AliasEvent):
            total += sizes.get(event.anchor, 1)
        if total > most_values:
            cause = f"has over {most_values} values, once its aliases are expanded"
        if cause and event.start_mark:
            raise DataError(path, cause, place=f"line {event.start_mark.line + 1}")


@contextmanager
def yaml_errors(path: Path) -> Iterator[None]:
    """Turns what PyYAML raises into DataError."""
    try:
        yield
    except yaml.MarkedYAMLError as error:
        place = f"line {error.problem_mark.line + 1}" if error.problem_mark else None
        raise DataError(path, f"is not valid YAML: {error.problem}", place=place) from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise DataError(path, f"is not valid YAML: {' '.join(str(error).split())}") from error
    except (LookupError, AttributeError, OverflowError) as error:
        raise DataError(path, "is not valid YAML: a value does not fit its type") from error


def validated(path: Path, content: object, model: type[Model]) -> Model:
    """Ignores unknown keys, and refuses a newer format."""
    if not isinstance(content, dict):
        raise DataError(path, "should hold keys with values, but is empty or holds something else")
    version = content.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise NewerFormatError(
            path, f"has format {version}, and this version reads up to {FORMAT}; upgrade reeds_ros"
        )
    try:
        return model.model_validate(content)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = "key " + ".".join(map(str, first["loc"])) if first["loc"] else None
        raise DataError(path, first["msg"].removeprefix("Value error, "), place=place) from None


def yaml_text(content: object, *, compact: bool = False) -> str:
    """`compact` keeps each list of numbers on one line."""
    style = None if compact else False
    return yaml.dump(
        content, Dumper=yaml.CSafeDumper, sort_keys=False, width=1000, default_flow_style=style
    )

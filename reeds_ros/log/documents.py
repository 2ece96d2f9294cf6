"""The small YAML and JSON files of a run, checked against a model as they are read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from reeds_ros.errors import DataError
from reeds_ros.log.files import unreadable

FORMAT: Final = 1
MAX_DOCUMENT_BYTES = 16 << 20

Model = TypeVar("Model", bound=BaseModel)


class NewerFormatError(DataError):
    """The file is not damaged: a later version wrote it."""


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(min(path.stat().st_size, MAX_DOCUMENT_BYTES) + 1)
        if len(content) > MAX_DOCUMENT_BYTES:
            raise DataError(path, f"is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise unreadable(path, error) from error
    except UnicodeDecodeError as error:
        raise DataError(path, "is not UTF-8 text", place=f"byte {error.start}") from error


def read_yaml(path: Path, model: type[Model]) -> Model:
    with yaml_errors(path):
        # Not the C loader, which overflows the stack on deep nesting.
        content = yaml.safe_load(read_text(path))
    return validated(path, content, model)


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

"""The classes of objects: the package's, and those that a user's file adds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

from reeds_ros.annotation.labels import LabelClass, Name
from reeds_ros.log.documents import read_text
from reeds_ros.log.written_files import checked, parse_written

Classes = Mapping[str, LabelClass]

UNCLASSIFIED = "unclassified"

_OWN = Path(__file__).with_name("classes.yaml")


def class_key(name: str) -> str:
    """People write "Tug boat" for tug_boat."""
    return "_".join(name.replace("-", " ").lower().split())


def _name(name: str) -> str:
    if class_key(name) in ("", UNCLASSIFIED):
        raise ValueError("this name is kept for objects with no class")
    return class_key(name)


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal[1] = 1
    classes: dict[
        Annotated[Name, AfterValidator(_name)],
        Annotated[LabelClass, BeforeValidator(lambda given: {} if given is None else given)],
    ]


def read_classes(added: Path | None = None) -> dict[str, LabelClass]:
    """One of `added` replaces the package's of the same name."""
    return _read(_OWN) | (_read(added) if added else {})


def class_of_ship(classes: Classes, ship_type: int, length_m: float) -> str | None:
    """A length that is not known may be NaN."""
    fitting = {
        name: each.ais_least_length_m
        for name, each in classes.items()
        if ship_type in each.ais_types and each.ais_least_length_m <= max(0, length_m)
    }
    # Of equals the last, so that a user's class wins.
    return max(reversed(fitting), key=fitting.__getitem__, default=None)


def _read(path: Path) -> dict[str, LabelClass]:
    file = parse_written(
        read_text(path), path, "format and classes", lambda keys: checked(_File, keys, (), path)
    )
    return file.classes

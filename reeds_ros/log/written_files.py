"""YAML files that people write. A fault is named with its line, and quotes no secret."""

import re
import typing
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from reeds_ros.errors import DataError, suggest
from reeds_ros.log.documents import FORMAT, check_yaml, yaml_errors

MAX_WRITTEN_BYTES = 256 << 10
MAX_WRITTEN_VALUES = 100_000
_MERGE = "tag:yaml.org,2002:merge"
# PyYAML quotes a password that starts with * or ! as an unknown alias or tag.
_QUOTED_WORD = re.compile(r"(?:(?<=alias )|(?<=tag )|(?<=anchor )|(?<=handle )|(?<=: ))['\"].*")
_NO_VALUE = (
    "there is an unknown key with no value; a colon needs a space after it, and inside { } a text "
    "with a comma needs quotes"
)

Keys = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)
Built = TypeVar("Built")


class Fault(Exception):  # noqa: N818
    def __init__(self, keys: Keys, cause: str) -> None:
        self.keys = keys
        self.cause = cause


def parse_written(
    text: str, path: Path, main_keys: str, build: Callable[[dict[str, Any]], Built]
) -> Built:
    """Calls `build` with the file's content, and gives any Fault that it raises a line."""
    if len(text) > MAX_WRITTEN_BYTES:
        raise DataError(path, f"is over the limit of {MAX_WRITTEN_BYTES >> 10} KiB")
    try:
        with yaml_errors(path):
            check_yaml(path, yaml.parse(text, yaml.SafeLoader), MAX_WRITTEN_VALUES)
            root = yaml.compose(text, yaml.SafeLoader)
            _check_nodes(path, root)
            content = yaml.safe_load(text)
    except DataError as error:
        raise DataError(path, _QUOTED_WORD.sub("'...'", error.cause), place=error.place) from None
    if root is None or not isinstance(content, dict):
        raise DataError(path, f"should have the keys {main_keys}")
    try:
        if isinstance(version := content.get("format"), int) and version > FORMAT:
            raise Fault(("format",), f"this version reads up to format {FORMAT}; upgrade reeds_ros")
        return build(content)
    except Fault as fault:
        line = f"line {_line(root, fault.keys)}"
        key, cause = ".".join(map(str, fault.keys)), fault.cause
        if cause == _NO_VALUE:  # perhaps the end of a password
            key = key.removesuffix(f"{fault.keys[-1]}").rstrip(".")
        raise DataError(path, cause, place=f"{line}, key {key}" if key else line) from None


def checked(
    model: type[Model], content: object, keys: Keys, path: Path, **context: object
) -> Model:
    try:
        return model.model_validate(content, context={"folder": path.absolute().parent, **context})
    except ValidationError as error:
        # A misspelt key is missing too, and the misspelling is the better news.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        inner = tuple(key for key in first["loc"] if key != "[key]")
        raise Fault((*keys, *inner), _cause(model, first)) from None


def _cause(model: type[BaseModel], error: ErrorDetails) -> str:
    if error["type"] == "extra_forbidden" and error["input"] is None:
        return _NO_VALUE
    if error["type"] == "extra_forbidden":
        *outer, wrong = error["loc"]
        return (
            f"there is no such key; {nearest_name(str(wrong), _section(model, outer).model_fields)}"
        )
    if error["type"] == "missing":
        return "the list is too short" if isinstance(error["loc"][-1], int) else "it is missing"
    if error["type"] == "too_long":
        return f"has more than {error['ctx']['max_length']} items"
    if error["type"] in ("dict_type", "model_type"):
        return "should hold keys with values, each on an indented line"
    cause = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if error["type"] in ("literal_error", "enum"):
        choices = str(error["ctx"]["expected"]).replace(" or ", ", ").replace("'", "").split(", ")
        if (hint := suggest(str(error["input"]), choices)).startswith("did you"):
            return f"{cause}; {hint}"
    return cause


def nearest_name(wrong: str, choices: Collection[str]) -> str:
    """People leave out a key's unit, and add a model's number to a driver's name."""
    begun = [each for each in choices if each.startswith(f"{wrong}_") or wrong.startswith(each)]
    hint = suggest(wrong, choices)
    return f"did you mean {begun[0]!r}?" if len(begun) == 1 and hint.startswith("choose") else hint


def _section(model: type[BaseModel], keys: Sequence[str | int]) -> type[BaseModel]:
    """The model of the part at `keys`. Those that name an entry or an item are passed over."""
    for key in keys:
        if field := model.model_fields.get(str(key)):
            model = next(_models_in(field.annotation), model)
    return model


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in typing.get_args(annotation):
        yield from _models_in(inner)


def _check_nodes(path: Path, root: yaml.Node | None) -> None:
    """PyYAML lets the last of two equal keys win, which would drop an entry without a word."""
    waiting = [root]
    while waiting:
        if isinstance(node := waiting.pop(), yaml.SequenceNode):
            waiting += node.value
        elif isinstance(node, yaml.MappingNode):
            lines: dict[str, int] = {}
            for key, value in node.value:
                line = key.start_mark.line + 1
                if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE:
                    if key.value in lines:
                        cause = f"{key.value} is given twice; the first is on line"
                        raise DataError(path, f"{cause} {lines[key.value]}", place=f"line {line}")
                    lines[key.value] = line
                waiting += key, value


def _line(node: yaml.Node, keys: Keys) -> int:
    """Of the deepest key that the file has."""
    line = node.start_mark.line
    for key in keys:
        if not (pair := _pairs(node).get(str(key))):
            break
        line, node = pair[0].start_mark.line, pair[1]
    return int(line) + 1


def _pairs(node: yaml.Node) -> Mapping[str, tuple[yaml.Node, yaml.Node]]:
    if isinstance(node, yaml.SequenceNode):
        return {str(index): (item, item) for index, item in enumerate(node.value)}
    if not isinstance(node, yaml.MappingNode):
        return {}
    yaml.constructor.SafeConstructor().flatten_mapping(node)
    return {str(key.value): (key, value) for key, value in node.value}

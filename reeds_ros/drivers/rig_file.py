"""Reads a rig file. A fault is named with its line, and never quotes a value that may be secret."""

import re
import typing
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from reeds_ros.drivers.catalogue import DRIVERS, driver_class
from reeds_ros.drivers.driver import Context
from reeds_ros.drivers.rig import HostSettings, Rig, RigFile
from reeds_ros.drivers.settings import BASE_FRAME, DeviceSettings
from reeds_ros.drivers.tally import TallySink
from reeds_ros.errors import DataError, suggest
from reeds_ros.log.documents import FORMAT, read_text, yaml_errors
from reeds_ros.tasks.roles import ROLES

MAX_RIG_BYTES = 256 << 10
_MAX_VALUES = 100_000
_MERGE = "tag:yaml.org,2002:merge"
# PyYAML quotes a password that starts with * or ! as an unknown alias or tag.
_QUOTED_WORD = re.compile(r"(?:(?<=alias )|(?<=tag )|(?<=anchor )|(?<=handle )|(?<=: ))['\"].*")
_NO_VALUE = (
    "there is an unknown key with no value; a colon needs a space after it, and inside { } a text "
    "with a comma needs quotes"
)

Keys = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)


class _Fault(Exception):  # noqa: N818
    def __init__(self, keys: Keys, cause: str) -> None:
        self.keys = keys
        self.cause = cause


def read_rig(path: Path) -> Rig:
    return parse_rig(read_text(path), path)


def parse_rig(text: str, path: Path, only: str | None = None) -> Rig:
    """With `only`, that is the one device read, and the other drivers are not imported."""
    if len(text) > MAX_RIG_BYTES:
        raise DataError(path, f"is over the limit of {MAX_RIG_BYTES >> 10} KiB")
    try:
        with yaml_errors(path):
            root = yaml.compose(text, yaml.SafeLoader)
            _check_nodes(path, root)
            content = yaml.safe_load(text)
    except DataError as error:
        raise DataError(path, _QUOTED_WORD.sub("'...'", error.cause), place=error.place) from None
    if root is None or not isinstance(content, dict):
        raise DataError(path, "should have the keys name, hosts and devices")
    try:
        return _build(path, text, content, only)
    except _Fault as fault:
        line = f"line {_line(root, fault.keys)}"
        key, cause = ".".join(map(str, fault.keys)), fault.cause
        if cause == _NO_VALUE:  # perhaps the end of a password
            key = key.removesuffix(f"{fault.keys[-1]}").rstrip(".")
        raise DataError(path, cause, place=f"{line}, key {key}" if key else line) from None


def _build(path: Path, text: str, content: dict[str, Any], only: str | None) -> Rig:
    if isinstance(version := content.get("format"), int) and version > FORMAT:
        raise _Fault(("format",), f"this version reads up to format {FORMAT}; upgrade reeds_ros")
    top = _validated(RigFile, content, (), path)
    devices = {
        name: _device(name, entry, top, path)
        for name, entry in top.devices.items()
        if only in (None, name)
    }
    hosts = {name: host or HostSettings() for name, host in top.hosts.items()}
    rig = Rig(
        path, text, top.name, top.simulated, top.placeholder_mounts, top.roles, hosts, devices
    )
    if only is None:
        _check_hosts(rig)
        _check_roles(rig)
    return rig


def _device(name: str, entry: dict[str, object], top: RigFile, path: Path) -> DeviceSettings:
    keys = ("devices", name)
    if name == BASE_FRAME:
        raise _Fault(keys, f"{BASE_FRAME} is the boat's own frame; choose another name")
    if len(top.hosts) == 1:
        entry = {"host": next(iter(top.hosts)), **entry}
    for key, choices in (("driver", DRIVERS), ("host", top.hosts)):
        if key not in entry:
            if wrong := [k for k in entry if suggest(k, [key]).startswith("did you")]:
                raise _Fault((*keys, wrong[0]), f"there is no such key; did you mean {key!r}?")
            raise _Fault(keys, f"the key {key} is missing; {suggest('', choices)}")
        if (value := str(entry[key])) not in choices:
            raise _Fault((*keys, key), f"there is no {key} {value!r}; {_nearest(value, choices)}")
    return _validated(driver_class(str(entry["driver"])).Settings, entry, keys, path)


def _check_hosts(rig: Rig) -> None:
    owners: dict[tuple[str, str], str] = {}
    ais_host = None
    for name, device in rig.devices.items():
        for claim in device.claims():
            if (owner := owners.setdefault((device.host, claim), name)) != name:
                raise _Fault(("devices", name), f"{owner} already has {claim} on {device.host}")
        if device.hears_ais and (ais_host := ais_host or device.host) != device.host:
            cause = (
                f"all devices that hear AIS must be on one host, here {ais_host}, because the key "
                "of the pseudonyms never leaves a host's memory"
            )
            raise _Fault(("devices", name, "host"), cause)
    for host in rig.hosts:
        if not rig.devices_of(host):
            raise _Fault(("hosts", host), "no device is on this host")


def _check_roles(rig: Rig) -> None:
    stored = {
        output.topic: output.type
        for name, device in rig.devices.items()
        for output in driver_class(device.driver)(name, device, TallySink(), Context()).outputs
        if output.stored
    }
    for role, topic in rig.roles.items():
        if role not in ROLES:
            raise _Fault(("roles", role), f"there is no such role; {suggest(role, ROLES)}")
        # The type of another driver's topic is not known until it is seen.
        fitting = [name for name, kind in stored.items() if not kind or kind in ROLES[role].types]
        if topic not in fitting:
            cause = f"no device stores a stream {topic} for this role; {suggest(topic, fitting)}"
            raise _Fault(("roles", role), cause)


def _validated(model: type[Model], content: object, keys: Keys, path: Path) -> Model:
    try:
        return model.model_validate(content, context={"folder": path.absolute().parent})
    except ValidationError as error:
        # A misspelt key is missing too, and the misspelling is the better news.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        inner = tuple(key for key in first["loc"] if key != "[key]")
        raise _Fault((*keys, *inner), _cause(model, first)) from None


def _cause(model: type[BaseModel], error: ErrorDetails) -> str:
    if error["type"] == "extra_forbidden" and error["input"] is None:
        return _NO_VALUE
    if error["type"] == "extra_forbidden":
        *outer, wrong = error["loc"]
        return f"there is no such key; {_nearest(str(wrong), _section(model, outer).model_fields)}"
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


def _nearest(wrong: str, choices: Collection[str]) -> str:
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
    """PyYAML lets the last of two equal keys win, which would drop a device without a word."""
    waiting = [root]
    for _ in range(_MAX_VALUES):
        if not waiting:
            return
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
    raise DataError(path, f"has over {_MAX_VALUES} values, once its aliases are expanded")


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

"""The YAML file that makes a program an algorithm. docs/unmodified.md describes it."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from reeds_ros.codec.frame_format import BAYER_PATTERNS
from reeds_ros.errors import DataError, UsageError, suggest
from reeds_ros.log.calibration import camera_info_topic
from reeds_ros.log.documents import read_text
from reeds_ros.log.written_files import Fault, Keys, checked, parse_written
from reeds_ros.replay.programs.command import why_unrunnable
from reeds_ros.replay.programs.placeholders import (
    OF_A_CAMERA,
    OF_A_PAIR,
    OF_ANY_NODE,
    PARAMETER_KINDS,
    is_parameter,
    names_in,
)
from reeds_ros.tasks import PROMPT, ROLES, find_task
from reeds_ros.tasks.declared import checked_declared
from reeds_ros.tasks.roles import lends_frames

SUFFIXES = (".yaml", ".yml")

_TOPIC = re.compile(r"(/[A-Za-z_]\w*)+", re.ASCII)
_RESERVED_TOPICS = ("/clock", "/tf_static", "/rosout", "/parameter_events")
_LAYOUTS = ("mono", "rgb", "bgr", *(f"bayer_{pattern}" for pattern in BAYER_PATTERNS))
_ENCODINGS = [f"{layout}{bits}" for layout in _LAYOUTS for bits in (8, 16)]
_SHELL_OPERATOR = re.compile(r"&&?|\|\|?|;|[12&]?>.*|<")


def _words(command: object) -> object:
    if isinstance(command, list) and any(isinstance(word, dict) for word in command):
        raise ValueError("a word that starts with { or holds a colon and a space needs quotes")
    if not command:
        raise ValueError("is empty")
    if not isinstance(command, str):
        return command
    command = command.replace("\\\n", " ").replace("\N{NO-BREAK SPACE}", " ").strip()
    if "\n" in command:
        raise ValueError("has several lines; end each but the last with \\, or start it with >")
    words = shlex.split(command)
    shell_words = [word for word in words[:1] if word in ("source", ".", "cd", "export")]
    if shell_words := shell_words or list(filter(_SHELL_OPERATOR.fullmatch, words)):
        raise ValueError(
            f"no shell reads it, so {shell_words[0]!r} cannot work; name a file to source with "
            "the key setup, put NAME=VALUE first for a variable, or write a script"
        )
    return words


def _topic(name: str) -> str:
    topic = "/" + name.removeprefix("/")
    if not _TOPIC.fullmatch(topic) or len(topic) > 200:
        raise ValueError(f"{name!r:.80} is not a ROS topic's full name, such as /camera/image_raw")
    return topic


def _file(name: str, info: ValidationInfo) -> str:
    context = info.context or {}
    if (within := context["within"]) and info.field_name == "setup":
        return os.path.join(".", name)  # noqa: PTH118 - it may be in a root file system
    path = Path(context["folder"], os.path.expanduser(name))  # noqa: PTH111
    if within and not Path(os.path.normpath(path)).is_relative_to(within):
        raise ValueError("should lie in the submission")
    if not os.path.isfile(path):  # noqa: PTH113 - pathlib raises for odd names
        raise ValueError(f"there is no file {path}")
    return str(path)


def _input(entry: object) -> object:
    return entry if isinstance(entry, dict) else {"topic": entry}


_Topic = Annotated[str, AfterValidator(_topic)]
_Word = Annotated[str, Field(pattern=r"^[^\x00]*$")]
_File = Annotated[_Word, AfterValidator(_file)]


class _Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )


class Program(_Section):
    """With nothing more than this, it speaks the loan protocol itself."""

    format: Literal[1] = 1
    transport: Literal["copy", "loan"] = "copy"
    command: Annotated[list[_Word], BeforeValidator(_words), Field(min_length=1)]
    setup: _File | None = None


class InputTopic(_Section):
    """Only a prompt has `frames`, the topic of its pictures."""

    topic: _Topic
    frames: _Topic | None = None
    encoding: str = "mono8"
    camera_info: _Topic | None = None


class UnmodifiedNode(Program):
    task: str
    inputs: Annotated[
        dict[str, Annotated[InputTopic, BeforeValidator(_input)]], Field(min_length=1)
    ]
    output: _Topic
    parameters: dict[str, object] = {}
    declared: dict[str, object] = {}
    templates: dict[str, _File] = {}
    cores: int = Field(default=1, ge=1)
    quiet_s: float | None = Field(default=None, ge=0)
    deadline_s: float | None = Field(default=None, gt=0)

    def subscriptions(self) -> list[list[str]]:
        """The roles that come in one step. The scored one is first."""
        pair = ["left", "right"] if {"left", "right"} <= self.inputs.keys() else []
        groups = [pair if role in pair else [role] for role in self.inputs if role not in pair[1:]]
        needed = find_task(self.task).needs
        return sorted(groups, key=lambda roles: (needed not in roles, not self.is_camera(roles[0])))

    def is_camera(self, role: str) -> bool:
        return lends_frames(self.task, role)

    def camera_roles(self) -> list[str]:
        return [role for roles in self.subscriptions() for role in roles if self.is_camera(role)]

    def image_topics(self) -> dict[str, str]:
        """By role."""
        entries = {role: self.inputs[role] for role in self.camera_roles()}
        topics = {r: each.frames if r == PROMPT else each.topic for r, each in entries.items()}
        return {role: topic for role, topic in topics.items() if topic}

    def info_topics(self) -> dict[str, str]:
        """By role. Cameras in one namespace get none unless it is named."""
        images = self.image_topics()
        named = {role: self.inputs[role].camera_info for role in images}
        topics = {role: named[role] or camera_info_topic(images[role]) for role in named}
        taken = [*topics.values(), *(each.topic for each in self.inputs.values()), self.output]
        taken += images.values()
        return {role: name for role, name in topics.items() if named[role] or taken.count(name) < 2}

    def texts(self) -> Iterator[tuple[str | None, int, str]]:
        """Whatever may hold placeholders, with its template's path and line, if it has them."""
        for word in self.command:
            yield None, 0, word
        for path in self.templates.values():
            for number, line in enumerate(read_text(Path(path)).split("\n"), 1):
                yield path, number, line

    def placeholders(self) -> set[str]:
        return {name for *_, text in self.texts() for name in names_in(text)}


def read_program(
    path: Path, parameters: Mapping[str, object], within: Path | None = None
) -> Program:
    """`parameters` are those of `--param`. Raises DataError, with the line, for any fault.

    A stranger's file lies `within` a folder with no links, and nothing outside that is looked at.
    """
    text, keys = read_text(path), "task, command, inputs and output"
    try:
        return parse_written(text, path, keys, partial(_build, path, parameters, within))
    except DataError as error:
        if error.cause.startswith("is not valid") and re.search(r"^command: *\{", text, re.M):
            cause = f"{error.cause}; a command that starts with {{ needs quotes round all of it"
            raise DataError(path, cause, place=error.place) from None
        raise


def _build(
    path: Path, parameters: Mapping[str, object], within: Path | None, content: dict[str, Any]
) -> Program:
    if content.get("transport") == "loan":
        if extra := [
            k
            for k in UnmodifiedNode.model_fields
            if k in content.keys() - Program.model_fields.keys()
        ]:
            raise Fault((extra[0],), "with transport: loan, the program itself tells this")
        program = checked(Program, content, (), path, within=within)
        if {name for word in program.command for name in names_in(word)} != {"socket"}:
            raise Fault(("command",), "it must pass the placeholder {socket}, and no other")
    else:
        program = node = checked(UnmodifiedNode, content, (), path, within=within)
        _check_inputs(node)
        _check_topics(node)
        _check_own_names(node)
        _check_placeholders(node, parameters)
    is_set_up = bool(program.setup or within)
    if why := why_unrunnable(program.command, path.parent, is_set_up=is_set_up):
        raise Fault(("command",), why)
    return program


def _check_inputs(node: UnmodifiedNode) -> None:
    keys: Keys = ("task",)
    try:
        task = find_task(node.task)
        for role, entry in node.inputs.items():
            keys = ("inputs", role)
            is_unknown = role not in (*ROLES, PROMPT)
            if is_unknown and (hint := suggest(role, task.roles)).startswith("did you"):
                raise Fault(keys, f"there is no such role; {hint}")
            task.check_role(role)
            if not node.is_camera(role) and (extra := entry.model_fields_set - {"topic"}):
                raise Fault((*keys, min(extra)), "only a camera has this")
            if entry.frames and role != PROMPT:
                raise Fault((*keys, "frames"), "only a prompt has this")
            if role == PROMPT and entry.camera_info and not entry.frames:
                raise Fault((*keys, "camera_info"), "it comes with the frames, so name frames too")
            if entry.encoding not in _ENCODINGS:
                cause = f"there is no such encoding; {suggest(entry.encoding, _ENCODINGS)}"
                raise Fault((*keys, "encoding"), cause)
        if task.needs and task.needs not in node.inputs:
            raise Fault(("inputs",), f"the task {task.name} needs the role {task.needs}")
        keys = ("declared",)
        checked_declared(node.declared)
    except UsageError as error:
        raise Fault(keys, str(error)) from None
    if any(len({node.inputs[role].encoding for role in each}) > 1 for each in node.subscriptions()):
        raise Fault(("inputs", "right"), "left and right must have the same encoding")


def _check_topics(node: UnmodifiedNode) -> None:
    users: dict[str, str] = dict.fromkeys(_RESERVED_TOPICS, "ROS")
    uses: list[tuple[Keys, str | None]] = [
        (("inputs", role, key), getattr(entry, key))
        for role, entry in node.inputs.items()
        for key in ("topic", "frames", "camera_info")
    ]
    for keys, topic in [*uses, (("output",), node.output)]:
        if topic in users:
            raise Fault(keys, f"{topic} is already used by {users[topic]}")
        if topic:
            users[topic] = ".".join(map(str, keys))


def _built_in(node: UnmodifiedNode) -> set[str]:
    cameras = node.camera_roles()
    names = {*OF_ANY_NODE, *(f"{role}.{key}" for role in cameras for key in OF_A_CAMERA)}
    return names | {*(OF_A_CAMERA if cameras else ()), *(OF_A_PAIR if "right" in cameras else ())}


def _check_own_names(node: UnmodifiedNode) -> None:
    ours, used = _built_in(node), node.placeholders()
    for section, names in (("templates", node.templates), ("parameters", node.parameters)):
        for name in names:
            if name in ours or names_in(f"{{{name}}}") != [name]:
                raise Fault((section, name), "this name is taken, or is not one word")
            if name not in used:
                raise Fault((section, name), f"nothing uses it; put {{{name}}} in the command")
        ours |= node.templates.keys()
    for name, value in node.parameters.items():
        if not is_parameter(value):
            raise Fault(("parameters", name), f"must be {PARAMETER_KINDS}")


def _check_placeholders(node: UnmodifiedNode, given: Mapping[str, object]) -> None:
    ours = _built_in(node) | node.templates.keys()
    known = ours | node.parameters.keys() | given.keys()
    for path, line, text in node.texts():
        for name in names_in(text):
            if name not in known:
                cause = (
                    f"there is no placeholder {{{name}}}; {suggest(name, known)} (a value of your "
                    f"own needs parameters or --param, and {{{{{name}}}}} is plain text)"
                )
                if path:
                    raise DataError(path, cause, place=f"line {line}")
                raise Fault(("command",), cause)
    for name in given:
        if name not in (settable := node.placeholders() - ours):
            cause = f"it has no placeholder of its own for the parameter {name!r}"
            raise Fault(("command",), f"{cause}; {suggest(name, settable)}")

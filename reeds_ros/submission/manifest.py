"""The file that says what a submission is. docs/submitting.md describes it."""

import json
import re
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from reeds_ros.errors import UsageError
from reeds_ros.log.written_files import Fault, checked, parse_written
from reeds_ros.replay.programs.description import SUFFIXES
from reeds_ros.replay.programs.placeholders import PARAMETER_KINDS, is_parameter
from reeds_ros.tasks import find_task

MANIFEST_FILE = "reeds.yaml"

_PYTHON_ENTRY = re.compile(r"([\w./ -]+\.py|\w+(\.\w+)*):[A-Za-z_]\w*")


def _task(name: str) -> str:
    try:
        return find_task(name).name
    except UsageError as error:
        raise ValueError(str(error)) from None


def _name(text: str) -> str:
    if not (name := " ".join(text.split())):
        raise ValueError("is empty")
    if control := re.search(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]", name):
        raise ValueError(f"has the control character {control[0]!r}")
    return name


def _sha256(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{64}", digest := text.lower().removeprefix("sha256:")):
        raise ValueError("should be the file's SHA-256, as sha256sum prints it")
    return digest


def file_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,99}", text, re.ASCII):
        raise ValueError("should be a file's name, of A-Z a-z 0-9 _ . + - and with no folder")
    return text


def _requirement(text: str) -> str:
    """Anything but a name could make pip run a stranger's code, or connect to a stranger's host."""
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        requirement = None
    is_file = requirement and re.search(
        r"\.(whl|zip|t\w?[bglx]z\d?|tar(\.\w+)?)$", requirement.name
    )
    if requirement is None or requirement.url or is_file:
        raise ValueError("should name a package of the index, as in scipy==1.13.0")
    return str(requirement)


def _entry(entry: object) -> object:
    if isinstance(entry, dict):
        return entry
    if not (
        isinstance(entry, str) and (_PYTHON_ENTRY.fullmatch(entry) or entry.endswith(SUFFIXES))
    ):
        raise ValueError(
            "should be file.py:Name, package.module:Name, file.yaml, or that file's keys"
        )
    path = PurePosixPath(entry)
    if path.is_absolute() or ".." in path.parts or not entry.isprintable():
        raise ValueError("should lie in the submission")
    return entry


def _parameter(value: object) -> object:
    if not is_parameter(value):
        raise ValueError(f"must be {PARAMETER_KINDS}")
    json.dumps(value, allow_nan=False, ensure_ascii=False).encode()  # as the database keeps it
    return value


Sha256 = Annotated[str, AfterValidator(_sha256)]
FileName = Annotated[str, AfterValidator(file_name)]
_Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]


class Manifest(BaseModel):
    """`weights` and `rootfs` name uploaded files by their hashes."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    format: Literal[1] = 1
    name: Annotated[str, Field(max_length=60), AfterValidator(_name)]
    task: Annotated[str, AfterValidator(_task)]
    entry: Annotated[str | dict[str, Any], BeforeValidator(_entry)]
    description: Annotated[_Text, Field(max_length=2000)] = ""
    build: Annotated[_Text, Field(max_length=20_000)] | None = None
    requirements: list[Annotated[str, AfterValidator(_requirement)]] = Field(
        default=[], max_length=300
    )
    weights: dict[FileName, Sha256] = Field(default={}, max_length=50)
    rootfs: Sha256 | None = None
    gpu: bool = False
    parameters: dict[_Text, Annotated[Any, AfterValidator(_parameter)]] = {}

    def files(self) -> dict[str, str]:
        """What each hash stands for."""
        image = {self.rootfs: "the rootfs"} if self.rootfs else {}
        return {sha256: name for name, sha256 in self.weights.items()} | image

    def is_python(self) -> bool:
        return isinstance(self.entry, str) and not self.entry.endswith(SUFFIXES)


def parse_manifest(text: str, path: Path = Path(MANIFEST_FILE)) -> Manifest:
    """Raises DataError, with the line."""

    def build(content: dict[str, Any]) -> Manifest:
        given = {key: value for key, value in content.items() if value is not None}
        manifest = checked(Manifest, given, (), path)
        if manifest.rootfs and manifest.is_python():
            raise Fault(("entry",), "in a rootfs it must be a program, with a command")
        if manifest.rootfs and manifest.requirements:
            raise Fault(("requirements",), "with a rootfs, install these in the image")
        if manifest.rootfs and manifest.gpu:
            raise Fault(
                ("gpu",), "a rootfs would lack the GPU's driver, so the two do not go together"
            )
        return manifest

    return parse_written(text, path, "name, task and entry", build)

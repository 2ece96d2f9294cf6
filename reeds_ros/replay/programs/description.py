"""The YAML file that makes a program an algorithm. docs/unmodified.md describes it."""

import shlex
import shutil
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from reeds_ros.log.documents import read_text
from reeds_ros.log.written_files import Fault, checked, parse_written
from reeds_ros.replay.programs.placeholders import names_in

SUFFIXES = (".yaml", ".yml")


def _words(command: object) -> object:
    return shlex.split(command) if isinstance(command, str) else command


class Program(BaseModel):
    """One that speaks the loan protocol itself."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    format: Literal[1] = 1
    transport: Literal["loan"]
    command: Annotated[list[str], BeforeValidator(_words), Field(min_length=1)]


def read_program(path: Path) -> Program:
    return parse_written(read_text(path), path, "transport and command", partial(_build, path))


def _build(path: Path, content: dict[str, Any]) -> Program:
    program = checked(Program, content, (), path)
    if {name for word in program.command for name in names_in(word)} != {"socket"}:
        raise Fault(("command",), "it must pass the placeholder {socket}, and no other")
    first = program.command[0]
    if not shutil.which(path.parent / first if "/" in first else first):
        raise Fault(("command",), f"there is no program {first}")
    return program

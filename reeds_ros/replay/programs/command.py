"""Turns a file's command into words and an environment of its own, with no shell to read them."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from itertools import dropwhile
from pathlib import Path

from reeds_ros.errors import UsageError
from reeds_ros.replay.programs.placeholders import fill, names_in, spelt

_ASSIGNMENT = re.compile(r"\w+=")
_SHELLS = ("sh", "bash", "dash", "zsh")
_SCRIPT_OPTION = re.compile(r"-[a-z]*c")
# A sourced file would otherwise take the command's words for its own arguments.
_SOURCING = 'reeds_words=("$@"); set --; source "$0" && exec "${reeds_words[@]}"'
_WHEELS_READY = "_ROS_WHEELS_BOOTSTRAP_COMPLETE"


def why_unrunnable(command: Sequence[str], folder: Path, *, is_set_up: bool) -> str | None:
    """None also where only running it can tell."""
    program = next(dropwhile(_ASSIGNMENT.match, map(_at_home, command)), None)
    if not program:
        return "it names no program"
    if is_set_up or names_in(program) or any(word.startswith("PATH=") for word in command):
        return None
    path = folder / program
    if shutil.which(path if "/" in program else program):
        return None
    if not os.path.isfile(path):  # noqa: PTH113 - pathlib raises for odd names
        where = path if "/" in program else f"{program} on the PATH, and no setup file to add it"
        return f"there is no program {where}"
    if not os.access(path, os.X_OK):
        return f"{path} is not executable; use chmod +x, or name its interpreter first"
    return f"there is no program {program} on the PATH; did you mean ./{program}?"


def filled_words(command: Sequence[str], values: Mapping[str, object]) -> list[str]:
    """Raises UsageError where a shell that the command itself starts would run a value."""
    shell = next((n for n, word in enumerate(command) if Path(word).name in _SHELLS), len(command))
    for option, script in zip(command[shell:], command[shell + 1 :], strict=False):
        for name in names_in(script) if _SCRIPT_OPTION.fullmatch(option) else ():
            if shlex.quote(text := spelt(values[name])) != text:
                raise UsageError(
                    f"the shell would read the value of {{{name}}} as code; pass it after the "
                    "script, as in bash -c 'node \"$0\"' " + f"{{{name}}}"
                )
    return [fill(_at_home(word), values) for word in command]


def wrapped(
    words: Sequence[str], setup: str | None, settings: Mapping[str, str | None]
) -> list[str]:
    """`settings` are variables that hold whatever the setup file says; None unsets one."""
    unset = [f"--unset={name}" for name, value in settings.items() if value is None]
    assigned = [f"{name}={value}" for name, value in settings.items() if value is not None]
    sourcing = ["bash", "-c", _SOURCING, setup] if setup else []
    return [*sourcing, "/usr/bin/env", *unset, "--", *assigned, *words]


def own_environment(ours: Mapping[str, str]) -> dict[str, str]:
    """Without the libraries of the ROS wheels, which would shadow those of another ROS."""
    environment = dict(ours)
    if environment.pop(_WHEELS_READY, None):
        libraries = Path(sys.prefix, "lib").resolve()
        folders = environment.pop("LD_LIBRARY_PATH", "").split(os.pathsep)
        if kept := [each for each in folders if not Path(each).resolve().is_relative_to(libraries)]:
            environment["LD_LIBRARY_PATH"] = os.pathsep.join(kept)
    return environment


def _at_home(word: str) -> str:
    """`~/image:=/left` is a remapping."""
    return str(Path.home()) + word[1:] if word.startswith("~/") and ":=" not in word else word

"""A command's arguments as ROS parameters: `--from-topics` is `from_topics`, and RUN is `run`."""

import argparse
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

import yaml

from reeds_ros.errors import UsageError, suggest

_MAY_BE_PATHS = ("truth", "algorithm")


class ParameterParser(argparse.ArgumentParser):
    """Takes a command's `add_arguments`. Any value may come as text, as launch gives it."""

    def parameters(self) -> dict[str, argparse.Action]:
        return {_name(action): action for action in self._actions if action.dest != "help"}

    def parse(self, values: Mapping[str, object], words: Sequence[str] = ()) -> argparse.Namespace:
        """`words` are ordinary arguments. Other nodes' parameters are left alone."""
        options: list[str] = []
        positionals: list[str] = []
        for name, action in self.parameters().items():
            if (value := values.get(name)) is None:
                continue
            if action.nargs == 0:
                options += action.option_strings[-1:] if _is_on(name, value) else []
            elif action.option_strings:
                options += [f"{action.option_strings[-1]}={t}" for t in _texts(name, action, value)]
            else:
                positionals += _texts(name, action, value)
        return self.parse_args([*options, *words, *(["--", *positionals] if positionals else [])])

    def error(self, message: str) -> NoReturn:
        names = {_shown(action): name for name, action in self.parameters().items()}
        subject, _, rest = message.partition(": ")
        if subject.endswith("are required"):
            missing = [names[each] for each in rest.split(", ")]
            raise UsageError(
                f"these parameters need a value: {', '.join(missing)}. "
                f"Give them as in `--ros-args -p {missing[0]}:=VALUE`, or with --params-file"
            )
        if (named := re.fullmatch(r"argument (\S+)", subject)) and named[1] in names:
            raise UsageError(f"the parameter {names[named[1]]}: {rest}")
        raise UsageError(message + (". Put --ros-args before parameters" if ":=" in rest else ""))


def check_names(
    given: Iterable[str], known: Collection[str], shared: Collection[str] = ()
) -> str | None:
    """Refuses a near miss, unless it is `shared` with other nodes. Any other gets a warning."""
    others = sorted(set(given) - {*known, "use_sim_time"})
    for name in others:
        if name not in shared and (advice := suggest(name, known)).startswith("did you mean"):
            raise UsageError(f"there is no parameter {name!r}; {advice}")
    if not others:
        return None
    return f"it takes no {', '.join(others)}; its parameters are {', '.join(known)}"


def _is_repeated(action: argparse.Action) -> bool:
    return action.nargs == "+" or isinstance(action, argparse._AppendAction)


def _name(action: argparse.Action) -> str:
    return _shown(action).strip("-").replace("-", "_").lower()


def _shown(action: argparse.Action) -> str:
    """As argparse's messages name it."""
    return action.option_strings[-1] if action.option_strings else str(action.metavar)


def _is_on(name: str, value: object) -> bool:
    if (text := str(value).lower()) not in ("true", "false", "1", "0"):
        raise UsageError(f"the parameter {name} must be true or false, not {value!r}")
    return text in ("true", "1")


def _texts(name: str, action: argparse.Action, value: object) -> list[str]:
    if _is_repeated(action) and isinstance(value, str) and value.startswith("["):
        try:
            value = yaml.load(value, yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError):
            raise UsageError(
                f"the parameter {name} is no list such as [a, 'b, c']: {value!r}"
            ) from None
    if isinstance(value, list) and not _is_repeated(action):
        raise UsageError(f"the parameter {name} takes one value, not the list {value!r}")
    items = value if isinstance(value, list) else [value]
    for item in items:
        # By now 007 is 7, and the folder's real name is lost.
        if action.type in (None, str, Path) and not isinstance(item, str):
            raise UsageError(
                f"the parameter {name} takes text, and was read as {item!r}; "
                f"""put it in quotes, as in -p "{name}:='TEXT'\""""
            )
    texts = [str(item) for item in items if item != ""]
    # A shell leaves the ~ of `out:=~/results` as it is.
    is_path = action.type is Path or name in _MAY_BE_PATHS
    return list(map(os.path.expanduser, texts)) if is_path else texts

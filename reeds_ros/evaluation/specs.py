"""Checks how algorithms and their parameters were named, before anything is started."""

import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from reeds_ros.baselines import BASELINES
from reeds_ros.errors import UsageError, suggest
from reeds_ros.replay.plan import Algorithm
from reeds_ros.replay.programs.description import SUFFIXES, read_program
from reeds_ros.replay.programs.placeholders import PARAMETER_KINDS, is_parameter
from reeds_ros.tasks import find_task

Spec = str | os.PathLike[str] | Callable[..., Any]
Specs = Spec | Iterable[Spec] | Mapping[str, Spec]

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,99}")


@dataclass(frozen=True)
class Functions:
    """What functions and endpoints need, and nodes do not.

    `tasks` is by name, and its key "" is for all others. `folder` gets the callables, pickled,
    which also keeps a URL's credentials off every command line.
    """

    tasks: Mapping[str, str]
    folder: Path | None = None
    timeout_s: float = math.inf

    def check(self, names: Collection[str]) -> None:
        for name, task in self.tasks.items():
            find_task(task)
            if name and name not in names:
                advice = suggest(name, names)
                raise UsageError(f"a task is given for no algorithm {name!r}; {advice}")

    def task_of(self, name: str) -> str | None:
        return self.tasks.get(name, self.tasks.get(""))


_NO_FUNCTIONS = Functions({})


def plan_algorithms(
    algorithms: Specs,
    parameters: Mapping[str, Mapping[str, object]],
    functions: Functions = _NO_FUNCTIONS,
) -> list[Algorithm]:
    specs: dict[str, Spec] = {}
    for name, spec in _named(algorithms):
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise UsageError(f"{name!r} cannot name an algorithm: use up to 100 of A-Z a-z 0-9 _ -")
        if name in specs:
            raise UsageError(f"two algorithms are named {name!r}: tell them apart with NAME=SPEC")
        specs[name] = spec
    if not specs:
        raise UsageError("there is no algorithm to evaluate")
    functions.check(specs)
    for name, values in parameters.items():
        if name not in specs:
            raise UsageError(
                f"parameters are given for no algorithm {name!r}; {suggest(name, specs)}"
            )
        for key, value in values.items():
            if not is_parameter(value):
                raise UsageError(
                    f"the parameter {name}.{key} must be {PARAMETER_KINDS}, "
                    f"not the {type(value).__name__} {value!r}"
                )
    return [
        _plan(name, spec, dict(parameters.get(name, {})), functions) for name, spec in specs.items()
    ]


def is_def(spec: str) -> bool:
    """Whether a file plainly has it as a function. To import the file here would load its model."""
    source, _, name = spec.rpartition(":")
    pattern = rf"^(async )?def {name}\(".encode()
    is_file = source.endswith(".py") and Path(source).is_file()
    return is_file and bool(re.search(pattern, Path(source).read_bytes(), re.MULTILINE))


def _plan(name: str, spec: Spec, parameters: dict[str, object], functions: Functions) -> Algorithm:
    task = functions.task_of(name)
    if isinstance(spec, str) and not _is_url(spec):
        if spec.endswith(SUFFIXES):
            return Algorithm(name, spec, parameters, read_program(Path(spec), parameters).transport)
        if task is None and is_def(spec):
            raise _no_task(name)
        return Algorithm(name, spec, parameters, task=None if spec in BASELINES.values() else task)
    # These import ROS and more, which an evaluation's own process otherwise does without.
    from reeds_ros.algorithm import AlgorithmNode, pickles

    if isinstance(spec, type) and issubclass(spec, AlgorithmNode):
        task = spec.task
    if task is None:
        raise _no_task(name)
    if functions.folder is None:
        raise UsageError(f"{name} cannot be started by hand; use `reeds evaluate`")
    transport = "loan"
    if isinstance(spec, str):
        from reeds_ros.algorithm.endpoint import Endpoint

        spec, transport = Endpoint(spec, task, functions.timeout_s, parameters), "http"
    pickles.save(spec, name, path := functions.folder / f"{name}{pickles.SUFFIX}")
    return Algorithm(name, f"{path}:{name}", parameters, transport, task)


def _no_task(name: str) -> UsageError:
    return UsageError(f"{name} needs its task: give --task or task=; `reeds tasks` lists them")


def _named(algorithms: Specs) -> Iterator[tuple[str, Spec]]:
    if isinstance(algorithms, Mapping):
        for name, spec in algorithms.items():
            yield name, spec if callable(spec) else _resolve(str(spec))
        return
    is_list = isinstance(algorithms, Iterable) and not callable(algorithms)
    specs: Any = algorithms if is_list and not isinstance(algorithms, str) else [algorithms]
    counts: dict[str, int] = {}
    for spec in specs:
        if callable(spec):  # lambdas, and objects of one class, have no names of their own
            name = _name_of(spec)
            counts[name] = counts.get(name, 0) + 1
            yield name if counts[name] == 1 else f"{name}_{counts[name]}", spec
            continue
        name, equals, rest = (text := str(spec)).partition("=")
        if equals and "/" not in name:
            yield name, _resolve(rest)
        else:
            resolved = _resolve(text)
            yield _default_name(text), resolved


def _name_of(function: Callable[..., Any]) -> str:
    while isinstance(function, partial):
        function = function.func
    name = getattr(function, "__name__", type(function).__name__)
    return _snake_case("function" if name == "<lambda>" else name)


def _default_name(spec: str) -> str:
    if _is_url(spec):
        return "endpoint"
    if spec.endswith(SUFFIXES):
        return Path(spec).stem
    return spec if spec in BASELINES else _snake_case(spec.rpartition(":")[2])


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def _is_url(spec: str) -> bool:
    return "://" in spec


def _resolve(spec: str) -> str:
    if _is_url(spec):
        return spec
    if spec in BASELINES:
        return BASELINES[spec]
    if spec.endswith(SUFFIXES):
        return str(Path(spec).expanduser().absolute())
    if spec.endswith(".py"):
        raise UsageError(f"name the class or the function too, as in {spec}:Harbour")
    source, _, name = spec.rpartition(":")
    if source.endswith(".py") and name.isidentifier():
        path = Path(source).expanduser()
        if not path.is_file():
            raise UsageError(f"there is no file {source}")
        return f"{path.resolve()}:{name}"
    if all(part.isidentifier() for part in (*source.split("."), name)):
        return spec
    raise UsageError(
        f"{spec!r} is not file.py:Name, package.module:Name, file.yaml, a URL or a baseline; "
        + suggest(spec, BASELINES)
    )

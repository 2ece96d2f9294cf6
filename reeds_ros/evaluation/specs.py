"""Checks how algorithms and their parameters were named, before anything is started."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from reeds_ros.baselines import BASELINES
from reeds_ros.errors import UsageError, suggest
from reeds_ros.replay.plan import Algorithm
from reeds_ros.replay.programs.description import SUFFIXES, read_program
from reeds_ros.replay.programs.placeholders import PARAMETER_KINDS, is_parameter

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,99}")


def plan_algorithms(
    algorithms: str | Iterable[str] | Mapping[str, str],
    parameters: Mapping[str, Mapping[str, object]],
) -> list[Algorithm]:
    specs: dict[str, str] = {}
    for name, spec in _named(algorithms):
        if not _NAME.fullmatch(name):
            raise UsageError(f"{name!r} cannot name an algorithm: use up to 100 of A-Z a-z 0-9 _ -")
        if name in specs:
            raise UsageError(f"two algorithms are named {name!r}: tell them apart with NAME=SPEC")
        specs[name] = spec
    if not specs:
        raise UsageError("there is no algorithm to evaluate")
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
    return [_plan(name, spec, dict(parameters.get(name, {}))) for name, spec in specs.items()]


def _plan(name: str, spec: str, parameters: dict[str, object]) -> Algorithm:
    if not spec.endswith(SUFFIXES):
        return Algorithm(name, spec, parameters)
    return Algorithm(name, spec, parameters, read_program(Path(spec), parameters).transport)


def _named(algorithms: str | Iterable[str] | Mapping[str, str]) -> Iterable[tuple[str, str]]:
    if isinstance(algorithms, Mapping):
        yield from ((name, _resolve(str(spec))) for name, spec in algorithms.items())
        return
    for text in map(str, [algorithms] if isinstance(algorithms, str) else algorithms):
        name, equals, spec = text.partition("=")
        if equals and "/" not in name:
            yield name, _resolve(spec)
        elif text.endswith(SUFFIXES):
            yield Path(text).stem, _resolve(text)
        else:
            resolved = _resolve(text)
            class_name = resolved.rpartition(":")[2]
            yield re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", class_name).lower(), resolved


def _resolve(spec: str) -> str:
    if spec in BASELINES:
        return BASELINES[spec]
    if spec.endswith(SUFFIXES):
        return str(Path(spec).expanduser().absolute())
    if spec.endswith(".py"):
        raise UsageError(f"name the class too, as in {spec}:Harbour")
    source, _, name = spec.rpartition(":")
    if source.endswith(".py") and name.isidentifier():
        path = Path(source).expanduser()
        if not path.is_file():
            raise UsageError(f"there is no file {source}")
        return f"{path.resolve()}:{name}"
    if all(part.isidentifier() for part in (*source.split("."), name)):
        return spec
    raise UsageError(
        f"{spec!r} is not file.py:Name, package.module:Name, file.yaml or a baseline; "
        + suggest(spec, BASELINES)
    )

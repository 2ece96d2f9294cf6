"""Gives each algorithm its `--option`s, and checks them as soon as the tasks are known."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from reeds_ros.baselines import BASELINES
from reeds_ros.errors import UsageError, suggest
from reeds_ros.evaluation.specs import is_def
from reeds_ros.replay.plan import Algorithm
from reeds_ros.replay.programs.description import SUFFIXES, UnmodifiedNode, read_program
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.scoring.settings import options_of
from reeds_ros.tasks.options import Option

# By name. Only its own process can tell the task of a user's node.
Tasks = Mapping[str, str | None]


class GivenOptions:
    """Keys are `KEY`, for every algorithm whose task has it, or `NAME.KEY`."""

    def __init__(self, given: Mapping[str, object]) -> None:
        self._given = dict(_flat(given))

    def apply(self, algorithms: Sequence[Algorithm]) -> list[Algorithm]:
        if not self._given:
            return list(algorithms)
        tasks = {each.name: _known_task(each) for each in algorithms}
        for name in {name for name, _ in self._given} - {"", *tasks}:
            raise UsageError(
                f"an option is given for no algorithm {name!r}; {suggest(name, tasks)}"
            )
        if untaken := self.untaken(tasks):
            raise UsageError(untaken)
        for (name, key), value in self._given.items():
            if None in (tasks_of := _tasks_of(name, tasks)) and key not in _options(tasks_of):
                _check_for_any_task(key, value)
        applied = [replace(each, options=self._of(each.name)) for each in algorithms]
        for each in applied:
            if task := tasks[each.name]:
                options_of(task, each.options, {})
        return applied

    def untaken(self, tasks: Tasks) -> str | None:
        """Says which option is certain to have no effect, if one is."""
        for name, key in self._given:
            if None not in (tasks_of := _tasks_of(name, tasks)) and key not in _options(tasks_of):
                return (
                    f"there is no option {key!r:.60} of {' or '.join(sorted(map(str, tasks_of)))}; "
                    + suggest(key, _options(tasks_of))
                )
        return None

    def _of(self, algorithm: str) -> dict[str, object]:
        return {
            key: value if isinstance(value, str | int | float) else str(value)
            for wanted in ("", algorithm)
            for (name, key), value in self._given.items()
            if name == wanted
        }


def _flat(given: Mapping[str, object]) -> Iterator[tuple[tuple[str, str], object]]:
    for target, value in given.items():
        if isinstance(value, Mapping):  # by name, as parameters are
            yield from (((target, key), each) for key, each in value.items())
        else:
            name, _, key = target.rpartition(".")
            yield (name, key), value


def _known_task(algorithm: Algorithm) -> str | None:
    if algorithm.spec.endswith(SUFFIXES):
        program = read_program(Path(algorithm.spec), algorithm.parameters)
        return program.task if isinstance(program, UnmodifiedNode) else None
    module, _, name = algorithm.spec.rpartition(":")
    if algorithm.spec in BASELINES.values():
        return str(getattr(import_module(module), name).task)
    return algorithm.task if module.endswith(".pickle") or is_def(algorithm.spec) else None


def _tasks_of(name: str, tasks: Tasks) -> set[str | None]:
    return {tasks[name]} if name else set(tasks.values())


def _options(tasks: Iterable[str | None]) -> dict[str, list[Option]]:
    options: dict[str, list[Option]] = {}
    for task in filter(None, tasks):
        for key, option in SCORERS[task].OPTIONS.items():
            options.setdefault(key, []).append(option)
    return options


def _check_for_any_task(key: str, value: object) -> None:
    if key not in (options := _options(SCORERS)):
        raise UsageError(f"no task has an option {key!r:.60}; {suggest(key, options)}")
    first, *others = options[key]
    for option in others:
        with suppress(UsageError):
            option.parse(key, value)
            return
    first.parse(key, value)

"""The settings of a task's scoring, such as the range of depths that count."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from reeds_ros.errors import UsageError, suggest

Value = float | str
Options = Mapping[str, Value]


@dataclass(frozen=True)
class Option:
    """One of `choices`, or else a number that is not negative.

    An algorithm may itself set an option that is `declared`, which says what its answers mean.
    """

    default: Value
    help: str
    choices: tuple[str, ...] = ()
    declared: bool = False

    def parse(self, name: str, given: object) -> Value:
        if self.choices:
            if (text := str(given).lower()) not in self.choices:
                raise UsageError(f"{name} cannot be {given!r:.60}; {suggest(text, self.choices)}")
            return text
        try:
            number = float(str(given))
        except ValueError:
            number = math.nan
        if not 0 <= number < math.inf:
            raise UsageError(f"{name} must be a finite number from 0 up, not {given!r:.60}")
        return number


def resolve(task: str, known: Mapping[str, Option], given: Mapping[str, object]) -> Options:
    """Every option's value. Raises UsageError for one that the task does not have."""
    for name in given.keys() - known.keys():
        raise UsageError(f"the task {task} has no option {name!r:.60}; {suggest(name, known)}")
    return {
        name: option.parse(name, given[name]) if name in given else option.default
        for name, option in known.items()
    }

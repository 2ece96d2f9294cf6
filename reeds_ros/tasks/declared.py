"""What an algorithm says of itself: its model's cost, and what its answers mean."""

import numbers
import sys
from collections.abc import Mapping

from reeds_ros.errors import UsageError
from reeds_ros.tasks.instance import Model

_MOST_KEYS = 32
_MOST_CHARACTERS = 100
_MOST_COST = 1e12
_COSTS = ("parameters_m", "flops_g")


def checked_declared(declared: object) -> dict[str, object]:
    """Fit for JSON, and without the keys whose value is None. Raises UsageError."""
    if not isinstance(declared, Mapping) or len(declared) > _MOST_KEYS:
        raise UsageError(f"declared must be a mapping of at most {_MOST_KEYS} names to values")
    return {key: _checked(key, value) for key, value in declared.items() if value is not None}


def split_declared(declared: object) -> tuple[Model | None, dict[str, object]]:
    """The model, and the options of the algorithm's scoring. Raises UsageError."""
    options = checked_declared(declared)
    fields = {key: options.pop(key) for key in (*_COSTS, "precision") if key in options}
    return (Model("declared", **fields) if fields else None), options  # type: ignore[arg-type]


def _checked(key: object, value: object) -> object:
    if not _is_short_text(key):
        raise UsageError(f"declared has the key {key!r:.60}, which is not a short name")
    number = _number(value)
    if key in _COSTS:
        if number is not None and 0 <= number <= _MOST_COST:
            return float(number)
        wanted = f"a number from 0 to {_MOST_COST:g}"
    elif _is_short_text(value):
        return value
    elif key == "precision":
        wanted = "a short text, such as fp16"
    elif number is not None or isinstance(value, bool):
        return value if number is None else number
    else:
        wanted = f"a boolean, a finite number, or up to {_MOST_CHARACTERS} characters"
    raise UsageError(f"its declared {key} must be {wanted}, not {value!r:.60}")


def _number(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return None
    number = int(value) if isinstance(value, numbers.Integral) else float(value)
    return number if abs(number) <= sys.float_info.max else None


def _is_short_text(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= _MOST_CHARACTERS and value.isprintable()

"""Checks a message's fields before rclpy sees them.

rclpy's serializer trusts Python types: an int or a numpy.float32 in a float field is written as
garbage, or aborts the process, depending on how the message package was built.
"""

import operator
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

_INTEGERS = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
# By the field's type: its Python type, and what turns other values into that without loss.
_SCALARS: dict[str, tuple[type, Callable[[Any], object] | None]] = {
    "float": (float, lambda value: value.__float__()),
    "double": (float, lambda value: value.__float__()),
    "boolean": (bool, bool),
    "string": (str, None),
    **dict.fromkeys(_INTEGERS, (int, operator.index)),
}

_Field = tuple[str, type, Callable[[Any], object] | None]


def ros_class(type_name: str) -> type:
    """Takes `package/Name` or `package/msg/Name`."""
    package, *_, name = type_name.split("/")
    kind: type = getattr(import_module(f"{package}.msg"), name)
    return kind


def type_name_of(kind: type) -> str:
    return f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"


def conform(message: object) -> None:
    """Turns numbers into their fields' types, in place. Raises TypeError for other misfits."""
    scalars, nested = _fields(type(message))  # type: ignore[arg-type]
    for slot, kind, convert in scalars:
        value = getattr(message, slot)
        if not isinstance(value, kind):
            try:
                setattr(message, slot, convert(value))  # type: ignore[misc]
            except (AttributeError, TypeError, ValueError):
                raise _misfit(message, slot, kind, value) from None
    for slot, kind, is_sequence in nested:
        value = getattr(message, slot)
        if is_sequence and not isinstance(value, list | tuple):
            raise _misfit(message, slot, list, value)
        for item in value if is_sequence else (value,):
            if type(item) is not kind:
                raise _misfit(message, slot, kind, item)
            conform(item)


@cache
def _fields(kind: Any) -> tuple[list[_Field], list[tuple[str, type, bool]]]:  # noqa: ANN401
    scalars, nested = [], []
    for name, declared in kind.get_fields_and_field_types().items():
        if declared in _SCALARS:
            scalars.append((f"_{name}", *_SCALARS[declared]))
        elif "/" in declared:
            element = declared.removeprefix("sequence<").rstrip(">").split(",")[0].split("[")[0]
            nested.append((f"_{name}", ros_class(element), element != declared))
    return scalars, nested


def _misfit(message: object, slot: str, kind: type, value: object) -> TypeError:
    return TypeError(
        f"{type(message).__name__}.{slot[1:]} takes {kind.__name__}, not {type(value).__name__}"
    )

"""Carries a callable from the process that evaluates to those that run it.

Nothing is unpickled but what this package has just written in a folder of the user's alone.
"""

import io
import pickle
import sys
from contextlib import ExitStack
from functools import partial
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import cloudpickle

from reeds_ros.errors import UsageError

SUFFIX = ".pickle"
_Callable = TypeVar("_Callable")


def save(function: object, name: str, path: Path) -> None:
    inner = function.func if isinstance(function, partial) else function
    module = sys.modules.get(getattr(inner, "__module__", None) or "")
    with path.open("xb") as file, ExitStack() as stack:
        if module and not _can_be_imported_anew(module):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        pickle.dump([str(Path(each).absolute()) for each in sys.path], file)
        try:
            cloudpickle.dump(function, file)
        except Exception as error:  # noqa: BLE001 - any object's own __reduce__ may raise
            raise UsageError(
                f"{name} cannot be sent to the process that is to run it: {error}; make that "
                "object in the constructor of a class, and evaluate the class"
            ) from None


def restore(path: Path) -> Any:  # noqa: ANN401
    with path.open("rb") as file:
        theirs = pickle.load(file)
        sys.path[:] = [*theirs, *(each for each in sys.path if each not in theirs)]
        return pickle.load(file)


def separate_copy(function: _Callable) -> _Callable:
    """With attributes and a closure of its own, but the same PyTorch weights."""
    torch, weights = sys.modules.get("torch"), []

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: object) -> int | None:
            if not (torch and isinstance(value, torch.nn.Parameter)):
                return None
            weights.append(value)
            return len(weights) - 1

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> object:
            return weights[number]

    try:
        Pickler(file := io.BytesIO()).dump(function)
        file.seek(0)
        copy: _Callable = Unpickler(file).load()
    except Exception as error:  # noqa: BLE001 - any object's own __reduce__ may raise
        raise UsageError(
            f"each preset needs a copy of it, which cannot be made: {error}; evaluate its class, "
            "or use --isolate"
        ) from None
    return copy


def _can_be_imported_anew(module: ModuleType) -> bool:
    """Not so one that was loaded from a path, as test runners and plug-in systems do."""
    spec: ModuleSpec | None = None
    parts = module.__name__.split(".")
    for count in range(1, len(parts) + 1):
        name = ".".join(parts[:count])
        places = (spec.submodule_search_locations or []) if spec else None
        found = (finder.find_spec(name, places) for finder in sys.meta_path)
        if (spec := next(filter(None, found), None)) is None:
            return False
    return spec is not None and spec.origin == getattr(module, "__file__", spec.origin)

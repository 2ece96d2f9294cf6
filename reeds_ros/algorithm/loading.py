"""Finds the node or the function that `file.py:Name` or `package.module:Name` names."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from reeds_ros.algorithm.node import AlgorithmNode
from reeds_ros.errors import UsageError, suggest
from reeds_ros.tasks import TASKS, find_task

_FIXES = {
    "must only be called once": "starts ROS on import; do that under `if __name__ == '__main__':`",
    "no known parent package": "is part of a package; name it as package.module:Name",
}


def load_class(spec: str) -> type[AlgorithmNode]:
    """A function's spec ends in `@TASK`. The source may be a file that `pickles.save` wrote."""
    source, _, rest = spec.rpartition(":")
    name, _, task = rest.partition("@")
    found = _find(source, name)
    is_node = isinstance(found, type) and issubclass(found, AlgorithmNode)
    algorithm: type[AlgorithmNode] = found if is_node else _node_around(found, task, name)
    if not algorithm.task:
        raise UsageError(f"{name} must set its class attribute `task` to one of {', '.join(TASKS)}")
    find_task(algorithm.task)
    if not isinstance(algorithm.cores, int) or algorithm.cores < 1:
        raise UsageError(f"{name}.cores must be a whole number above zero, not {algorithm.cores!r}")
    return algorithm


def _find(source: str, name: str) -> Any:  # noqa: ANN401
    if source.endswith(".pickle"):
        from reeds_ros.algorithm.pickles import restore

        return restore(Path(source))
    module = _import(source)
    if callable(found := getattr(module, name, None)) and found is not AlgorithmNode:
        return found
    own = [
        key
        for key, value in vars(module).items()
        if callable(value) and getattr(value, "__module__", None) == module.__name__
    ]
    raise UsageError(f"{source} has no AlgorithmNode or function {name!r}; {suggest(name, own)}")


def _node_around(function: Callable[..., Any], task: str, name: str) -> type[AlgorithmNode]:
    # Imported only here, so that a node's start and its memory do not pay for it.
    from reeds_ros.algorithm.function_node import function_node

    if not task:
        raise UsageError(f"{name} is not an AlgorithmNode, so it needs its task: give --task")
    return function_node(function, find_task(task).name, name)


def _import(source: str) -> ModuleType:
    try:
        if source.endswith(".py"):
            return _import_file(Path(source))
        sys.path.append(str(Path.cwd()))
        return import_module(source)
    except (RuntimeError, ImportError) as error:
        for symptom, fix in _FIXES.items():
            if symptom in str(error):
                raise UsageError(f"{source} {fix}") from error
        raise


def _import_file(path: Path) -> ModuleType:
    """As when the file is run, it can import the files beside it."""
    sys.path.insert(0, str(path.parent))
    name = path.stem if path.stem not in sys.modules else f"{path.stem}_algorithm"
    spec = spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None  # noqa: PT018 - true of any .py path
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module

"""The scorer of each task: `SCORER` in the module of the task's name."""

from collections.abc import Iterator, Mapping
from importlib import import_module

from reeds_ros.scoring.protocol import TaskScorer
from reeds_ros.tasks import TASKS


class _Scorers(Mapping[str, type[TaskScorer]]):
    """Imports a scorer when it is asked for, since some need slow libraries."""

    def __getitem__(self, task: str) -> type[TaskScorer]:
        scorer: type[TaskScorer] = import_module(f"{__name__}.{TASKS[task].name}").SCORER
        return scorer

    def __iter__(self) -> Iterator[str]:
        return iter(TASKS)

    def __len__(self) -> int:
        return len(TASKS)


SCORERS: Mapping[str, type[TaskScorer]] = _Scorers()

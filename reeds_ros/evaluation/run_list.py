"""Which runs an evaluation's arguments stand for."""

import os
from collections.abc import Iterable
from pathlib import Path

from reeds_ros.errors import UsageError, suggest
from reeds_ros.log import open_run
from reeds_ros.log.run_files import RUN_FILE

StrPath = str | os.PathLike[str]


def list_runs(runs: StrPath | Iterable[StrPath], split: str | None) -> list[str]:
    """A folder of runs stands for them all, in order of name."""
    given = [runs] if isinstance(runs, str | os.PathLike) else runs
    paths = [str(each) for path in map(Path, given) for each in _inside(path) or [path]]
    if not paths:
        raise UsageError("there is no run to evaluate")
    if split is None:
        return paths
    splits = {path: _splits(path) for path in paths}
    if not (kept := [path for path in paths if split in splits[path]]):
        found = set().union(*splits.values())
        raise UsageError(f"no run is of the split {split!r}; {suggest(split, found)}")
    return kept


def _inside(folder: Path) -> list[Path]:
    if (folder / RUN_FILE).exists() or (folder / "metadata.yaml").exists():
        return []
    # A hidden one is still being imported.
    return sorted(path.parent for path in folder.glob(f"[!.]*/{RUN_FILE}"))


def _splits(path: str) -> set[str]:
    with open_run(path) as run:
        return {span.split for span in run.truth().spans if span.split}

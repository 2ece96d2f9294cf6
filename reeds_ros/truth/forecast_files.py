"""Users' files of forecasts, and the tracks of an Argoverse 2 forecasting scenario."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import DataError
from reeds_ros.geometry.poses import MAX_POSITION_M
from reeds_ros.truth.table_files import Key, Table, key_of, read_table
from reeds_ros.truth.text_files import checked, read_json

_COLUMNS = {
    "track": ("track_id", "id"),
    "step": ("timestep", "frame", "time", "time_s", "t"),
    "x": ("position_x",),
    "y": ("position_y",),
    "candidate": ("mode",),
}


class Future(NamedTuple):
    """`positions_m` is (steps, 2). JSON does not name its `steps`."""

    positions_m: NDArray[np.float64]
    steps: NDArray[np.float64] | None = None


def read_futures(path: Path, *, is_truth: bool) -> dict[Key, list[Future]]:
    """Each track's candidates, best first; of the truth, its one future."""
    if path.suffix.lower() == ".json":
        return _json_futures(path, "gt" if is_truth else "modes")
    table = read_table(path, {**_COLUMNS, "observed": ()}, tuple(_COLUMNS)[:4], tuple(_COLUMNS))
    values = table.numbers("step", "x", "y", "candidate", "observed")
    tracks = whole_tracks(table) if "observed" in table else _rows_by_track(table)
    futures = {}
    for track, rows in tracks:
        rows = rows[values[rows, 4] == 0]  # noqa: PLW2901
        rows = rows[np.lexsort((values[rows, 0], values[rows, 3]))]  # noqa: PLW2901
        steps, candidates = np.diff(values[rows][:, [0, 3]], axis=0).T
        if len(twice := rows[1:][(steps == 0) & (candidates == 0)]):
            table.check(np.arange(len(table)) != twice[0], "its track has this step twice")
        if len(rows):
            parts = np.split(values[rows], np.flatnonzero(candidates) + 1)
            futures[track] = [Future(part[:, 1:3], part[:, 0]) for part in parts]
    return futures


def whole_tracks(table: Table) -> Iterator[tuple[Key, NDArray[np.int64]]]:
    """The rows of each track of a scenario that is there at every step."""
    count = len(np.unique(table.numbers("step")))
    return ((track, rows) for track, rows in _rows_by_track(table) if len(rows) >= count)


def _rows_by_track(table: Table) -> Iterator[tuple[Key, NDArray[np.int64]]]:
    rows = defaultdict(list)
    for row, track in enumerate(table.keys("track")):
        rows[track].append(row)
    return ((track, np.array(each)) for track, each in rows.items())


def _json_futures(path: Path, field: str) -> dict[Key, list[Future]]:
    futures = {}
    for track, entry in checked(path, read_json(path), dict[str, object]).items():
        try:
            values = np.array(entry[field] if isinstance(entry, dict) else entry, float, ndmin=3)
            is_path = values.ndim == 3 and values.shape[2] in (2, 3) and values.size
            if not (is_path and (np.abs(values) <= MAX_POSITION_M).all()):
                raise ValueError
        except (KeyError, ValueError, TypeError, OverflowError):
            cause = f"expected paths of finite [x, y] of one length, bare or under {field!r}"
            raise DataError(path, cause, place=f"track {track:.40}") from None
        futures[key_of(track)] = [Future(each[:, :2]) for each in values]
    return futures

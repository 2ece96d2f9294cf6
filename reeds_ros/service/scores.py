"""The part of a result that anyone may see: figures and a status, and no text of the algorithm's.

What an algorithm says after it has seen a run could be that run's pixels.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence

from reeds_ros.scoring.axes.ranks import AXES
from reeds_ros.scoring.cost import WORDS
from reeds_ros.scoring.work_files import Row

NO_PRESET = "any"

_PLAIN = (
    *("task", "preset", "league", "status", "partial", "transport", "options", "metrics"),
    *("frames_offered", "frames_answered", "frames_scored"),
)


def scores_of(row: Row) -> Row:
    """With the keys of result.json."""
    scores = {key: row[key] for key in _PLAIN}
    for axis in ("accuracy", "robustness", "cost"):
        scores[axis] = {k: value for k, value in row[axis].items() if k not in ("unscored", *WORDS)}
    return scores


def unranked(scores: Row) -> Row:
    accuracy = {**scores["accuracy"], "tied_rank": None}
    return {**scores, "accuracy": accuracy, "ranks": dict.fromkeys(AXES)}


def data_revision(runs: Iterable[Sequence[str | None]]) -> str:
    """Names a set of runs, each given by its revision and its hashes of calibration and truth."""
    return hashlib.sha256(json.dumps(sorted(map(json.dumps, runs))).encode()).hexdigest()[:12]

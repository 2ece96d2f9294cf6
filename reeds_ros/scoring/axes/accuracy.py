"""A row's `accuracy`: its main metric with an interval, by difficulty and by split."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from reeds_ros.scoring.axes.bootstrap import LEAST_BLOCKS, Blocks, margins
from reeds_ros.scoring.axes.difficulty import LEVELS, weighted
from reeds_ros.scoring.axes.pieces import Pieces
from reeds_ros.scoring.axes.timelines import MOST_STRETCHES
from reeds_ros.scoring.work_files import Row, Scored
from reeds_ros.tasks import Task


def accuracy_of(
    task: Task | None, pieces: Pieces, parts: Sequence[Scored], blocks: Blocks | str
) -> Row:
    """`blocks` may be the reason why there are none."""
    unscored, interval = {}, None
    if isinstance(blocks, str):
        unscored["interval"] = blocks
    elif task and pieces.whole is not None:
        below, above = margins(blocks)
        interval = [max(pieces.whole - below, 0.0), min(pieces.whole + above, _ceiling(task))]
        interval = [min(interval[0], pieces.whole), max(interval[1], pieces.whole)]

    levels = by_difficulty(pieces, pieces.labelled())
    sources = {
        "derived" if part.cut.derived_from else "data"
        for part in parts
        if any(piece.difficulty for piece in part.cut.pieces)
    }
    if pieces.obstacle or not sources:
        why = "the data gives none, and what was measured sets no stretch apart"
        unscored["difficulty"] = pieces.obstacle or why
    else:
        missing = (level for level in LEVELS if levels[level] is None)
        unscored |= dict.fromkeys(missing, "no frame of this difficulty has a score")
    return {
        "interval": interval,
        "blocks": 0 if isinstance(blocks, str) else int(np.count_nonzero(blocks.shares)),
        "tied_rank": None,
        **levels,
        "weighted": weighted(levels),
        "difficulty_source": "mixed" if len(sources) > 1 else next(iter(sources), None),
        "difficulty_features": max((part.cut.derived_from for part in parts), key=len),
        "splits": {
            name: pieces.figure(pieces.labelled(split=name)) for name in pieces.names("split")
        },
        "unscored": unscored,
    }


def by_difficulty(pieces: Pieces, chosen: NDArray[np.bool_]) -> dict[str, float | None]:
    return {level: pieces.figure(chosen & pieces.labelled(difficulty=level)) for level in LEVELS}


def blocks_of(pieces: Pieces, parts: Sequence[Scored]) -> Blocks | str:
    """Or the reason why there is no interval."""
    if pieces.obstacle:
        return pieces.obstacle
    layout = tuple((part.row["run"], part.cut.stretches) for part in parts)
    numbers, count = _block_numbers(parts)
    frames = np.bincount(numbers, pieces.frames, minlength=count).astype(np.float64)
    if (filled := np.count_nonzero(frames)) < LEAST_BLOCKS:
        return f"it takes {LEAST_BLOCKS} blocks of time with a score, and there are {filled}"
    # Only changes are taken from the pieces, which need not add up to the whole's figure.
    pooled = pieces.pooled(pieces.labelled())
    without = [pieces.pooled(numbers != n) if frames[n] else pooled for n in range(count)]
    if pooled is None or None in without:
        return "the score rests on one block of time"
    return Blocks.of(layout, frames, pooled, np.array(without))


def _block_numbers(parts: Sequence[Scored]) -> tuple[NDArray[np.int64], int]:
    """Of each piece, and how many blocks there are.

    Runs differ more than the stretches of one run, so where there are enough, none is divided.
    """
    by_run = sum(any(piece.frames for piece in part.cut.pieces) for part in parts) >= LEAST_BLOCKS
    units, total = [], 0
    for part in parts:
        units += [total + (0 if by_run else piece.stretch) for piece in part.cut.pieces]
        total += any(piece.frames for piece in part.cut.pieces) if by_run else part.cut.stretches
    count = min(total, MOST_STRETCHES)
    return (np.array(units, np.int64) * count // total).clip(max=count - 1), count


def _ceiling(task: Task) -> float:
    """A metric's key ends in its unit. One that should be high and has none is a share."""
    if task.main_metric.endswith("_percent"):
        return 100.0
    return 1.0 if task.higher_is_better and not task.main_metric.endswith("_db") else math.inf

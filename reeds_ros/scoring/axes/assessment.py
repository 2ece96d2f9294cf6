"""Puts the axes into rows, whether each is of one run or of many."""

from collections.abc import Sequence
from typing import NamedTuple

from reeds_ros.scoring.axes.accuracy import accuracy_of, blocks_of
from reeds_ros.scoring.axes.bootstrap import Blocks
from reeds_ros.scoring.axes.pieces import Pieces
from reeds_ros.scoring.axes.robustness import robustness_of
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.scoring.work_files import Row, Scored, main_value
from reeds_ros.tasks import TASKS


class Assessed(NamedTuple):
    """A row, and what it takes to compare it with others."""

    row: Row
    blocks: Blocks | None
    scale: float


def assess(row: Row, parts: Sequence[Scored]) -> Assessed:
    """Adds `accuracy` and the data's labels to the row of these parts, and fills `robustness`."""
    task = TASKS.get(row["task"])
    pieces = pieces_of(row, parts)
    blocks = blocks_of(pieces, parts)
    row |= {f"{label}s": pieces.names(label) for label in ("scene", "phase", "split")}
    row["accuracy"] = accuracy_of(task, pieces, parts, blocks)
    row["robustness"] = row["robustness"] | robustness_of(task, pieces, parts[0].cut.unread)
    return Assessed(row, None if isinstance(blocks, str) else blocks, parts[0].cut.scale)


def pieces_of(row: Row, parts: Sequence[Scored]) -> Pieces:
    if (whole := main_value(row)) is None:
        return Pieces(None, None, [(part.cut.pieces, {}, {}) for part in parts])
    runs = [(part.cut.pieces, part.arrays("pieces"), part.arrays("lengths")) for part in parts]
    return Pieces(SCORERS[row["task"]].main, whole, runs)

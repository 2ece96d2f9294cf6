"""Scores instances against the truth, and writes the files of an evaluation."""

from typing import TYPE_CHECKING

from reeds_ros.scoring.cost import EarlierCost
from reeds_ros.scoring.run_scorer import RunningScore, RunScorer

if TYPE_CHECKING:
    from reeds_ros.scoring.results import write_results

__all__ = ["EarlierCost", "RunScorer", "RunningScore", "write_results"]


def __getattr__(name: str) -> object:
    """A scorer node starts for each run and writes no results, so it is spared their libraries."""
    if name != "write_results":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from reeds_ros.scoring.results import write_results

    return write_results

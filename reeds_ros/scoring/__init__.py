"""Scores instances against the truth, and writes the files of an evaluation."""

from reeds_ros.scoring.cost import EarlierCost
from reeds_ros.scoring.results import write_results
from reeds_ros.scoring.run_scorer import RunningScore, RunScorer

__all__ = ["EarlierCost", "RunScorer", "RunningScore", "write_results"]

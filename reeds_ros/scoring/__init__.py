"""Scores instances against the truth, and writes the files of an evaluation."""

from reeds_ros.scoring.results import write_results
from reeds_ros.scoring.run_scorer import RunningScore, RunScorer

__all__ = ["RunScorer", "RunningScore", "write_results"]

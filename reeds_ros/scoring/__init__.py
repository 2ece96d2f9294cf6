"""Scores instances against the truth, and writes the files of an evaluation.

`results` is not imported here: a scorer node starts for each run, and needs none of its libraries.
"""

from reeds_ros.scoring.cost import EarlierCost
from reeds_ros.scoring.run_scorer import RunningScore, RunScorer

__all__ = ["EarlierCost", "RunScorer", "RunningScore"]

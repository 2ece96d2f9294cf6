"""Scores a file of results against a file of truth, by the rules of an evaluation."""

from collections.abc import Mapping
from pathlib import Path

from reeds_ros.scoring.protocol import figures_of
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.scoring.work_files import Row
from reeds_ros.tasks import find_task
from reeds_ros.tasks.options import resolve


def score_files(
    task: str, truth: Path, estimate: Path, given: Mapping[str, object] | None = None
) -> Row:
    scorer = SCORERS[find_task(task).name]
    options = resolve(task, scorer.OPTIONS, given or {})
    scorer.check(options)
    judgement = scorer.judge_files(truth, estimate, options)
    return {
        "task": task,
        "frames_scored": judgement.frames_scored,
        "options": {**options, **judgement.options},
        **figures_of(scorer, judgement)._asdict(),
    }

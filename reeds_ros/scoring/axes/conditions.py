"""Gives each piece its sea, its wind and, where the data has none, its difficulty."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from reeds_ros.scoring.axes.difficulty import FEATURES, derive, varying
from reeds_ros.scoring.axes.surroundings import ROUGH_DEG_S, STRONG_WIND_M_S
from reeds_ros.scoring.axes.timelines import Timeline
from reeds_ros.scoring.work_files import ScoredRun

SEAS = ("calm", "rough")
WINDS = ("light", "strong")


def label_pieces(runs: Sequence[ScoredRun]) -> None:
    """Difficulty is relative: the stretches of all the runs are ranked together."""
    unlabelled: dict[str, dict[int, Timeline]] = defaultdict(dict)
    for number, run in enumerate(runs):
        for name, timeline in run.timelines.items():
            if not timeline.has_difficulty:
                unlabelled[name][number] = timeline
    derived = {name: _derived(timelines) for name, timelines in unlabelled.items()}
    for number, run in enumerate(runs):
        for scored in run.instances:
            if (own := scored.cut.timeline) is None:
                continue
            measures = run.timelines[own].measures
            features, levels_by_run = derived.get(own, ([], {}))
            levels = levels_by_run.get(number)
            scored.cut.derived_from = features if levels else []
            for piece in scored.cut.pieces:
                piece.sea = _side(measures["rocking_deg_s"][piece.stretch], ROUGH_DEG_S, SEAS)
                piece.wind = _side(measures["wind_m_s"][piece.stretch], STRONG_WIND_M_S, WINDS)
                if levels:
                    piece.difficulty = levels[piece.stretch]


def _derived(timelines: dict[int, Timeline]) -> tuple[list[str], dict[int, list[str]]]:
    """The features that varied, and the levels of each run's stretches."""
    features = varying(
        {
            key: np.concatenate(
                [each.measures.get(key, [math.nan] * len(each)) for each in timelines.values()]
            )
            for key in FEATURES
        }
    )
    levels, by_run, start = derive(features), {}, 0
    for number, timeline in timelines.items():
        by_run[number] = levels[start : start + len(timeline)]
        start += len(timeline)
    return list(features), by_run


def _side(value: float, limit: float, names: tuple[str, str]) -> str | None:
    return None if math.isnan(value) else names[value >= limit]

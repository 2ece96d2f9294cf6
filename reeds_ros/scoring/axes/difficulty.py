"""Easy, medium and hard: RPX's rule for deriving them, and its weights."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

WEIGHTS = {"easy": 0.25, "medium": 0.35, "hard": 0.40}
LEVELS = tuple(WEIGHTS)

# Whether more of a feature is harder, and the least range that is more than noise.
FEATURES = {
    "objects": (1, 0.5),
    "object_size_px": (-1, 1.0),
    "speed_m_s": (1, 0.05),
    "turn_deg_s": (1, 0.5),
    "rocking_deg_s": (1, 0.5),
    "brightness": (-1, 0.02),
    "contrast": (-1, 0.01),
}
LEAST_RANGE_SHARE = 0.1

Features = Mapping[str, NDArray[np.float64]]


def weighted(figures: Mapping[str, float | None]) -> float | None:
    """Of the levels that have a figure."""
    known = {level: value for level in LEVELS if (value := figures[level]) is not None}
    total = sum(WEIGHTS[level] for level in known)
    return sum(WEIGHTS[level] * value for level, value in known.items()) / total if known else None


def varying(features: Features) -> Features:
    """Those whose range is beyond noise, and a tenth of their largest value. NaN is unknown."""
    found = {}
    for name, values in features.items():
        known = values[np.isfinite(values)]
        if len(known) and np.ptp(known) >= max(FEATURES[name][1], LEAST_RANGE_SHARE * known.max()):
            found[name] = values
    return found


def derive(features: Features) -> list[str]:
    """A level for each stretch, by thirds of its mean rank. Empty if nothing sets any apart."""
    if not features:
        return []
    ranks = [_ranks(FEATURES[name][0] * values) for name, values in features.items()]
    scores = np.mean(ranks, axis=0).round(12)
    if not np.ptp(scores):
        return []
    return [LEVELS[third] for third in np.searchsorted((1 / 3, 2 / 3), _ranks(scores))]


def _ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """From 1/N to 1. Equal values share their mean rank, and an unknown one has a half."""
    known = np.isfinite(values)
    ordered = np.sort(values[known])
    ranks = (ordered.searchsorted(values) + ordered.searchsorted(values, "right") + 1) / 2
    return np.where(known, ranks / len(ordered), 0.5)

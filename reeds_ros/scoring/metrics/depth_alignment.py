"""Brings relative depths to metres, by one fit over any number of frames."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from reeds_ros.scoring.metrics.depth_errors import LEAST_M, MOST_M, Depths, Limits

ALIGNMENTS = ("median", "affine", "disparity", "log")


@dataclass(frozen=True)
class Fit:
    """`slope * answer + offset` is the depth, or under those alignments its inverse or log.

    `is_reversed` says that the best slope was negative. It is then zero: near is not far.
    """

    alignment: str
    slope: float = 1.0
    offset: float = 0.0
    is_reversed: bool = False

    def metres(self, answers: Depths) -> Depths:
        """Holes stay NaN."""
        with np.errstate(all="ignore"):
            # In doubles, since answers in a narrow band far from zero would lose their digits.
            values = answers.astype(np.float64) * self.slope + self.offset
            if self.alignment == "disparity":
                values = 1 / np.maximum(values, 1 / MOST_M)
            elif self.alignment == "log":
                values = np.exp(values)
            return values.clip(LEAST_M, MOST_M).astype(np.float32)


def fit_depths(alignment: str, frames: Iterable[tuple[Depths, Depths]], limits: Limits) -> Fit:
    """Of each frame's answers and true depths. Only the median holds them all at once."""
    usable = (_usable(*frame, limits) for frame in frames)
    pairs = (pair for pair in usable if len(pair[0]))
    if alignment == "median":
        if not (sides := [np.concatenate(side) for side in zip(*pairs, strict=True)]):
            return Fit(alignment)
        given, true_m = (float(np.median(side, overwrite_input=True)) for side in sides)
        return Fit(alignment, true_m / given if given > 0 else 1.0)
    count, centre, scatter = 0, np.zeros(2), np.zeros(2)
    for answers, depths_m in pairs:
        x, y = answers.astype(np.float64), depths_m.astype(np.float64)
        y = 1 / y if alignment == "disparity" else np.log(y) if alignment == "log" else y
        own = np.array([x.mean(), y.mean()])
        x -= own[0]
        # Chan's update, which does not cancel as sums of squares do.
        shift, share = own - centre, len(x) / (count + len(x))
        scatter += (np.square(x).sum(), (x * (y - own[1])).sum()) + count * share * shift[0] * shift
        centre += share * shift
        count += len(x)
    if not count:
        return Fit(alignment)
    best = float(scatter[1] / scatter[0]) if scatter[0] > 0 else 0.0
    slope = max(best, 0.0)
    return Fit(alignment, slope, float(centre[1] - slope * centre[0]), best < 0)


def _usable(answers: Depths, true_m: Depths, limits: Limits) -> tuple[Depths, Depths]:
    # Networks clamp at zero, so it says only that the value was no larger.
    used = limits.hold(true_m) & np.isfinite(answers) & (answers != 0)
    return answers[used], true_m[used]

"""A block bootstrap of the main metric, alone or as the difference of two instances.

The metric is worked out once without each block, which tells how that block pulls it. Resamples
are sums of those pulls: exact for a mean over frames, and to first order for any other metric. So
thousands of them cost no more than one call of the metric for each block.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

LEAST_BLOCKS = 5
RESAMPLES = 2000

_TAILS = (0.025, 0.975)
_MOST_CORRELATION = 0.9


@dataclass(frozen=True)
class Blocks:
    """In order of time. Those of equal `layout` cover the same times.

    `shares` are the blocks' shares of the frames, and `pulls` what each adds to the metric.
    """

    layout: Hashable
    shares: NDArray[np.float64]
    pulls: NDArray[np.float64]

    @staticmethod
    def of(
        layout: Hashable, frames: NDArray[np.float64], whole: float, without: NDArray[np.float64]
    ) -> "Blocks":
        """`without` is the metric with each block left out."""
        shares = frames / frames.sum()
        pulls = np.where(shares > 0, (1 - shares) * (whole - without), 0)
        return Blocks(layout, shares, pulls - shares * pulls.sum())


def margins(blocks: Blocks, minus: Blocks | None = None) -> tuple[float, float]:
    """How far the 95 % interval reaches below and above the figure, or the difference of two."""
    if minus and minus.layout != blocks.layout:
        (below, above), (other_below, other_above) = margins(blocks), margins(minus)
        return math.hypot(below, other_above), math.hypot(above, other_below)
    terms = [(1, blocks), (-1, minus)] if minus else [(1, blocks)]
    used = np.any([each.shares > 0 for _, each in terms], axis=0)
    counts = _resamples(int(used.sum()))
    changes, pulls = np.zeros(RESAMPLES), np.zeros(counts.shape[1])
    for sign, each in terms:
        changes += sign * (counts @ each.pulls[used]) / (counts @ each.shares[used]).clip(min=1e-12)
        pulls += sign * each.pulls[used]
    low, high = np.quantile(changes, _TAILS) * _widening(pulls)
    return max(-float(low), 0.0), max(float(high), 0.0)


@cache
def _resamples(blocks: int) -> NDArray[np.float64]:
    """How often each resample takes each block."""
    random = np.random.default_rng(blocks)
    return random.multinomial(blocks, [1 / blocks] * blocks, RESAMPLES).astype(np.float64)


def _widening(pulls: NDArray[np.float64]) -> float:
    """Percentiles are too narrow for few blocks, and for blocks that resemble their neighbours."""
    from scipy.special import ndtri, stdtrit  # slow to import, and a scorer node never gets here

    count, power = len(pulls), float(pulls @ pulls)
    for_few = stdtrit(count - 1, _TAILS[1]) / ndtri(_TAILS[1]) * math.sqrt(count / (count - 1))
    seen = float(pulls[1:] @ pulls[:-1]) / power if power else 0.0
    # A short series understates its own correlation by about this much.
    correlation = min(max(seen + (1 + 3 * seen) / count, 0), _MOST_CORRELATION)
    return float(for_few) * math.sqrt((1 + correlation) / (1 - correlation))

"""Which of the algorithms that wait for a run share a pass."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# In lock-step a pass is as slow as its slowest. Faster than real time, the reading sets the pace.
MOST_SLOWDOWN, LEAST_LOAD = 4.0, 1.0


class Candidate(NamedTuple):
    """`load` is the seconds that it takes for a second of a run."""

    load: float
    memory_mb: float
    key: int


def groups(candidates: Iterable[Candidate], memory_mb: float) -> list[list[Candidate]]:
    """The fastest first. One that is too large for the memory is alone."""
    classes: list[list[Candidate]] = []
    for each in sorted(candidates):
        if not classes or each.load > MOST_SLOWDOWN * max(classes[-1][0].load, LEAST_LOAD):
            classes.append([])
        classes[-1].append(each)
    return [group for members in classes for group in _packed(members, memory_mb)]


def preset_parts(presets: Sequence[str], instance_mb: float, memory_mb: float) -> list[list[str]]:
    """As few parts as let the instances of each fit into memory together."""
    at_once = max(1, int(memory_mb // max(instance_mb, 1)))
    count = max(1, math.ceil(len(presets) / at_once))
    return [list(presets[part::count]) for part in range(count)]


def _packed(members: list[Candidate], memory_mb: float) -> list[list[Candidate]]:
    """First fit, the largest first."""
    bins: list[list[Candidate]] = []
    used_mb: list[float] = []
    for each in sorted(members, key=lambda each: -each.memory_mb):
        fitting = (n for n, own_mb in enumerate(used_mb) if own_mb + each.memory_mb <= memory_mb)
        if (number := next(fitting, len(bins))) == len(bins):
            bins.append([])
            used_mb.append(0.0)
        bins[number].append(each)
        used_mb[number] += each.memory_mb
    return bins

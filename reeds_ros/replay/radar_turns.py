"""Reads a stream of spokes as turns."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from reeds_ros.log import Run
from reeds_ros.log.messages import nanoseconds
from reeds_ros.sensors import halo
from reeds_ros.sensors.halo_turns import RadarTurn, RadarTurns

_SAMPLED_TURNS = 4


def stored_turns(run: Run, topic: str, from_ns: int = 0) -> Iterator[RadarTurn]:
    turns = RadarTurns()
    for message in run.messages([topic], from_ns):
        stored = run.deserialize(message)
        try:
            if stored.format != halo.FORMAT:
                raise ValueError(f"their format is {stored.format[:40]!r}, not {halo.FORMAT!r}")
            if not 0 <= stored.spoke_period_s < 1:
                raise ValueError(f"their period is {stored.spoke_period_s} s")
            spokes = halo.parse_spokes(stored.data.tobytes())
        except ValueError as error:
            raise message.error(f"the spokes cannot be decoded: {error}") from error
        stamp_ns = nanoseconds(stored.header.stamp)
        yield from turns.add(spokes, stamp_ns, stored.spoke_period_s * 1e9, stored.doppler_mode)
    yield from turns.flush()


def turn_rate_hz(run: Run, topic: str) -> float | None:
    """Over the first few turns, whole or not."""
    turns = list(islice(stored_turns(run, topic), _SAMPLED_TURNS))
    swept_rad = sum(float((-np.diff(turn.azimuth_rad) % math.tau).sum()) for turn in turns)
    swept_s = sum(float(turn.time_s[-1]) for turn in turns)
    return swept_rad / math.tau / swept_s if swept_rad and swept_s > 0 else None

"""Turns a radar's messages into turns, whether they hold spokes or a scan."""

from dataclasses import replace
from typing import Any

import numpy as np

from reeds_ros.log import messages
from reeds_ros.log.arrays import MAX_ARRAY_BYTES, StoredArray
from reeds_ros.log.messages import nanoseconds
from reeds_ros.log.streams import Message
from reeds_ros.sensors import halo
from reeds_ros.sensors.halo import SAMPLES_PER_SPOKE
from reeds_ros.sensors.halo_turns import MAX_TURN_NS, RadarTurn, RadarTurns

_MAX_SCAN_SPOKES = 1 << 16


def turn_scan(frame_id: str, turn: RadarTurn) -> StoredArray:
    layout = messages.message_class(messages.RADAR_SCAN)(
        header=messages.header_message(turn.stamp_ns, frame_id),
        azimuth_rad=turn.azimuth_rad,
        time_s=turn.time_s,
        range_m=turn.range_m,
        samples_per_spoke=SAMPLES_PER_SPOKE,
        doppler_mode=turn.doppler_mode,
        extras=[],
        echoes=np.empty(0, np.uint8),
    )
    return StoredArray(
        turn.stamp_ns + round(float(turn.time_s.max()) * 1e9),
        layout,
        len(turn.time_s) * SAMPLES_PER_SPOKE,
        lambda to: turn.echoes(to.reshape(-1, SAMPLES_PER_SPOKE)),
    )


def add_spokes(turns: RadarTurns, message: Message, stored: Any) -> list[RadarTurn]:  # noqa: ANN401
    """The turns that a RadarSpokes ends. `stored` holds its fields. Raises DataError."""
    try:
        if stored.format != halo.FORMAT:
            raise ValueError(f"their format is {stored.format[:40]!r}, not {halo.FORMAT!r}")
        if not 0 <= stored.spoke_period_s < 1:
            raise ValueError(f"their period is {stored.spoke_period_s} s")
        spokes = halo.parse_spokes(stored.data.tobytes())
    except ValueError as error:
        raise message.error(f"the spokes cannot be decoded: {error}") from error
    stamp_ns = nanoseconds(stored.header.stamp)
    return turns.add(spokes, stamp_ns, stored.spoke_period_s * 1e9, stored.doppler_mode)


def parse_scan(message: Message, scan: Any) -> StoredArray:  # noqa: ANN401
    """`scan` holds the fields of a RadarScan. Raises DataError."""
    spokes, echoes = len(scan.azimuth_rad), scan.echoes
    lengths = len(scan.time_s), len(scan.range_m), len(echoes)
    if lengths != (spokes, spokes, spokes * scan.samples_per_spoke):
        raise message.error(f"a scan's times, ranges or echoes do not fit its {spokes} spokes")
    if spokes > _MAX_SCAN_SPOKES or len(echoes) > MAX_ARRAY_BYTES:
        limit = f"{_MAX_SCAN_SPOKES} spokes or {MAX_ARRAY_BYTES >> 20} MiB"
        raise message.error(f"a scan is over the limit of {limit}")
    end_ns = message.stamp_ns
    if end_ns == nanoseconds(scan.header.stamp):  # any other log time is that of reception
        end_ns += round(min(float(np.fmax.reduce(scan.time_s, initial=0)) * 1e9, MAX_TURN_NS))
    layout = replace(scan, echoes=echoes[:0])
    return StoredArray(end_ns, layout, len(echoes), lambda to: np.copyto(to, echoes))

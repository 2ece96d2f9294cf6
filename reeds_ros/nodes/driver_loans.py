"""Lends a driver's frames, sweeps, turns and IMU samples to algorithms that run on the boat."""

import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from reeds_ros.drivers.sink import Output
from reeds_ros.errors import ReedsError
from reeds_ros.log import Calibration, Message
from reeds_ros.log.header_stamps import header_stamp_ns
from reeds_ros.log.stereo_pair import StereoPair
from reeds_ros.replay.live.lender import LiveLender
from reeds_ros.replay.live.streams import LENT_TYPES, LiveStream, Source, live_stream

# A stalled borrower costs only its own loans, so this merely clears the dead away.
_STEP_TIMEOUT_S = 600.0


class DriverLoans:
    """Nothing here is called on the thread that records, and no fault here ends a recording."""

    def __init__(self, say: Callable[[str], object]) -> None:
        self._lender = LiveLender(say, _STEP_TIMEOUT_S, time.time_ns())
        self._streams: dict[str, LiveStream] = {}
        self._problem = ""

    @property
    def topics(self) -> frozenset[str]:
        return self._lender.topics

    def lend(
        self,
        outputs: Iterable[Output],
        roles: Mapping[str, str],
        run: Path,
        calibration: Calibration,
    ) -> None:
        source = Source(run, calibration, StereoPair(calibration, roles), Message._fields)
        for output in outputs:
            if output.stored and output.type in LENT_TYPES and output.topic not in self._streams:
                stream = live_stream(source, output.topic, output.type)
                try:
                    self._lender.lend(
                        stream, [r for r, its in roles.items() if its == output.topic]
                    )
                    self._streams[output.topic] = stream
                except (ReedsError, OSError) as error:
                    self._problem = str(error)

    def offer(self, topic: str, data: bytes) -> None:
        if topic in self.topics:
            stream, stamp_ns = self._streams[topic], header_stamp_ns(data) or 0
            stream.offer(Message(topic, stream.type, stamp_ns, data, stream.source.path))

    def facts(self) -> dict[str, str]:
        lender = self._lender
        facts = {
            "borrowers": len(lender.guests),
            "missed_by_borrowers": lender.missed,
            "not_lent": self._problem or lender.fault,
        }
        return {name: str(value) for name, value in facts.items() if value}

    def close(self) -> None:
        self._lender.close()

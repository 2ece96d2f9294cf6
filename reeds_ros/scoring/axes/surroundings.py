"""The sea, the wind and the light at a moment of a run, from a bounded number of its messages.

What is missing or cannot be read is NaN, since no main score depends on it. But a run that has been
cut or has vanished since it was opened is an error, or its difficulty would change unseen.
"""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from reeds_ros.errors import DataError, ReedsError
from reeds_ros.log import Run, open_run
from reeds_ros.log.messages import FRAME_TYPES
from reeds_ros.log.streams import Stream
from reeds_ros.log.timing import Timing
from reeds_ros.sensors.instruments import WindReference
from reeds_ros.tasks import ROLES

# A roll of 4.5 degrees to each side, every four seconds.
ROUGH_DEG_S = 5.0
# Beaufort 5, when whitecaps are many.
STRONG_WIND_M_S = 8.0

# A few waves long. Under one wave, a reading would only tell where on it the boat was.
_WINDOW_NS = 10 * 10**9
_LEAST_IMU_NS = 4 * 10**9
_SMOOTHING_NS = 250_000_000
_MOST_MESSAGES = 400
_LIGHT_PIXELS = 100
_WIND = "reeds_ros/msg/Wind"
# A plain bag may define a familiar type in its own way.
_UNREADABLE = (ReedsError, AttributeError)


class Surroundings:
    """Moments are header stamps. `unread` says why the sea or the wind could not be read."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.camera = self._stream(("camera", "left"), FRAME_TYPES)
        self._imu = self._stream(("imu",), ROLES["imu"].types)
        self._winds = [each for each in self._filled() if each.type == _WIND]
        self.unread = {
            "sea": "the IMU gave no 4 s of rates" if self._imu else "the run has no IMU",
            "wind": "no wind was read then" if self._winds else "the run has no wind readings",
        }
        self._references: set[str] = set()
        self._harmless: set[object] = set()
        self._rocking_from, self._wind_from = cache(self._rocking), cache(self._wind)

    @cached_property
    def header_lead_ns(self) -> int:
        """A plain bag's headers may go by another clock than its log."""
        types = [name for role in ROLES.values() for name in role.types]
        with suppress(*_UNREADABLE):
            if stream := self.camera or self._stream((), types):
                return next(Timing(self._run).stamps_ns(stream.topic, 0)) - stream.start_ns
        return 0

    def rocking_deg_s(self, at_ns: int) -> float:
        """The RMS rate of roll and pitch together, however the IMU is mounted."""
        if self._imu:
            try:
                return self._rocking_from(self._imu.topic, self._window_ns([self._imu], at_ns))
            except _UNREADABLE as error:
                self._check_whole(error)
                self.unread["sea"] = f"the IMU cannot be read: {error}"
        return math.nan

    def wind_m_s(self, at_ns: int) -> float:
        """The mean speed of the true wind, or else of the apparent."""
        if self._winds:
            try:
                return self._wind_from(self._window_ns(self._winds, at_ns))
            except _UNREADABLE as error:
                self._check_whole(error)
                self.unread["wind"] = f"the wind cannot be read: {error}"
        return math.nan

    def wind_reference(self) -> str | None:
        """Of the winds read so far: apparent if any of them was, or else true."""
        return min(self._references, default=None)

    def light(self, at_ns: int) -> tuple[float, float]:
        """The mean and the standard deviation of a frame, where white is 1."""
        try:
            if camera := self.camera:
                # A key frame needs no other decoded first.
                logged_ns = min(at_ns - self.header_lead_ns, camera.end_ns)
                key_ns = self._run.key_frame_ns(camera.topic, logged_ns)
                for _, pixels in islice(self._run.frames(camera.topic, key_ns), 1):
                    step = len(pixels) // _LIGHT_PIXELS | 1  # odd, to meet every Bayer colour
                    shares = pixels[::step, ::step] / np.iinfo(pixels.dtype).max
                    return float(shares.mean()), float(shares.std())
        except _UNREADABLE as error:
            self._check_whole(error)
        return math.nan, math.nan

    def _check_whole(self, error: Exception) -> None:
        """Raises DataError if the run has been cut. Opening is slow, so only when it may have."""
        state: object = None
        if isinstance(error, DataError):
            with suppress(OSError):
                state = error.path
                state = error.path, Path(error.path).stat().st_size
        if state not in self._harmless:
            open_run(self._run.path).close()
            self._harmless.add(state)

    def _rocking(self, topic: str, start_ns: int) -> float:
        readings = [
            (at_ns - start_ns, *_xyz(imu.angular_velocity), *_xyz(imu.linear_acceleration))
            for at_ns, imu in self._read(topic, start_ns)
            if imu.angular_velocity_covariance[0] != -1  # which means that it has no rates
        ]
        rows = np.array(readings, np.float64).reshape(-1, 7)
        rows = rows[(np.abs(rows[:, 1:4]) < 1e3).all(axis=1)]
        if not len(rows) or np.ptp(rows[:, 0]) < 0.9 * _LEAST_IMU_NS:
            return math.nan
        up = rows[:, 4:].clip(-1e3, 1e3).mean(axis=0)
        up = up / length if (length := np.linalg.norm(up)) > 0 else np.array([0.0, 0.0, 1.0])
        rates = rows[:, 1:4] - np.outer(rows[:, 1:4] @ up, up)
        # An engine shakes the IMU far faster than a wave rocks it.
        _, firsts = np.unique(rows[:, 0] // _SMOOTHING_NS, return_index=True)
        smooth = np.add.reduceat(rates, firsts) / np.diff(firsts, append=len(rows))[:, None]
        return math.degrees(math.sqrt((smooth**2).sum(axis=1).mean()))

    def _wind(self, start_ns: int) -> float:
        speeds: dict[str, list[float]] = {"true": [], "apparent": []}
        for stream in self._winds:
            for _, wind in self._read(stream.topic, start_ns):
                if 0 <= wind.speed_m_s < 1e3:
                    is_apparent = wind.reference == WindReference.APPARENT
                    speeds["apparent" if is_apparent else "true"].append(wind.speed_m_s)
        for reference, speeds_m_s in speeds.items():
            if speeds_m_s:
                self._references.add(reference)
                return float(np.mean(speeds_m_s))
        return math.nan

    def _read(self, topic: str, start_ns: int) -> Iterable[tuple[int, Any]]:
        """Of a fast stream a random few, since every nth could keep step with a vibration."""
        expected = (self._run.streams[topic].rate_hz or 0) * _WINDOW_NS / 1e9
        random = np.random.default_rng(0)
        for message in self._run.messages([topic], start_ns, start_ns + _WINDOW_NS):
            if random.random() * expected < _MOST_MESSAGES:
                yield message.stamp_ns, self._run.deserialize(message)

    def _window_ns(self, streams: Sequence[Stream], at_ns: int) -> int:
        """Where the window about a moment starts: on a whole second, or at an end of the log."""
        logged_ns = at_ns - self.header_lead_ns
        start_ns = (logged_ns - _WINDOW_NS // 2) // 10**9 * 10**9
        first_ns, last_ns = min(s.start_ns for s in streams), max(s.end_ns for s in streams)
        if not first_ns - _WINDOW_NS <= logged_ns <= last_ns + _WINDOW_NS:
            return start_ns
        return max(first_ns, min(start_ns, last_ns - _WINDOW_NS))

    def _stream(self, roles: Iterable[str], types: Sequence[str]) -> Stream | None:
        named = (self._run.find_stream(role) for role in roles if role in self._run.roles)
        streams = (each for each in (*named, *self._filled()) if each and each.messages)
        return next((each for each in streams if each.type in types), None)

    def _filled(self) -> list[Stream]:
        return [each for _, each in sorted(self._run.streams.items()) if each.messages]


def _xyz(vector: Any) -> tuple[float, float, float]:  # noqa: ANN401
    return vector.x, vector.y, vector.z

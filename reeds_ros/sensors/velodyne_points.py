"""Turns a lidar's packets into points, through velodyne-decoder."""

import atexit
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from reeds_ros.sensors.velodyne import (
    ALPHA_PRIME,
    DUAL_RETURN,
    FULL_TURN_CDEG,
    HOUR_US,
    parse_packet,
    within_half_hour_us,
)

POINT = np.dtype(
    {
        "names": ["x", "y", "z", "intensity", "ring", "time"],
        "formats": ["<f4", "<f4", "<f4", "<f4", "<u2", "<f4"],
        "offsets": [0, 4, 8, 12, 16, 20],
    }
)
MAX_POINTS_PER_PACKET = 12 * 32
MAX_RANGE_M = 300.0

_STEP_M = 0.004
_MIN_STEPS = 25
_SEQUENCE_US = 58  # one firing of all lasers, on the slowest firmware
_PIECE = 16  # the library keeps the GIL, so it gets few packets at a time
_TIME_COLUMN, _RING_COLUMN = 4, 6  # of the library's clouds

_ECHO = np.dtype([("distance", "<u2"), ("intensity", "u1")])
_BLOCK = np.dtype([("flag", "<u2"), ("azimuth", "<u2"), ("echoes", _ECHO, 32)])
_PACKET = np.dtype([("blocks", _BLOCK, 12), ("time", "<u4"), ("mode", "u1"), ("product", "u1")])


class Sweep:
    """Checked packets, whose points are counted but not yet decoded.

    Raises ValueError, which names the packet at fault.
    """

    def __init__(self, packets: Sequence[bytes]) -> None:
        for number, packet in enumerate(packets, 1):
            try:
                parse_packet(packet)
            except ValueError as error:
                raise ValueError(f"packet {number} of {len(packets)}: {error}") from None
        self._packets = array = np.frombuffer(bytearray().join(packets), _PACKET)
        array["product"] = ALPHA_PRIME
        if (array["mode"] != array["mode"][:1]).any():
            raise ValueError("the return mode changes within it")
        self._is_dual = bool((array["mode"] == DUAL_RETURN).any())
        times_us = array["time"].astype(np.int64)
        self._times_us = within_half_hour_us(times_us - times_us[:1])
        self.points = self._count()

    @property
    def duration_ns(self) -> int:
        """From the first packet's stamp until the last laser has fired."""
        sequences = 1 if self._is_dual else 3
        return (int(self._times_us.max(initial=0)) + sequences * _SEQUENCE_US) * 1000

    def decode(self, out: NDArray[np.void]) -> None:
        """Fills `points` points of the type POINT. Their times count from the first packet."""
        words, end = out.view("<f4").reshape(-1, POINT.itemsize // 4), 0
        for first, cloud in self._clouds():
            piece = words[end : (end := end + len(cloud))]
            piece[:, :4] = cloud[:, :4]
            piece[:, 4].view("<u4")[:] = cloud[:, _RING_COLUMN]
            # The first lasers fire 7 us before their packet's stamp, which is taken as the start.
            times_s = cloud[:, _TIME_COLUMN] + np.float32(self._times_us[first] / 1e6)
            np.maximum(times_s, 0, out=piece[:, 5])
        assert end == self.points

    def _count(self) -> int:
        blocks = self._packets["blocks"][:, : 8 if self._is_dual else 12]
        distances = blocks["echoes"]["distance"]
        is_damaged = blocks["azimuth"] >= FULL_TURN_CDEG
        if is_damaged.any():  # such a block gives no points
            distances[is_damaged] = 0
            if self._is_dual:
                distances[:, 1::2][is_damaged[:, ::2]] = 0
        is_point = distances >= _MIN_STEPS
        if self._is_dual:  # equal distances are one echo
            is_point[:, ::2] &= distances[:, ::2] != distances[:, 1::2]
        return int(np.count_nonzero(is_point))

    def _clouds(self) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """The number of each piece's first packet, and the library's cloud of the piece."""
        import velodyne_decoder as library  # slow to import

        # A new decoder makes the points independent of what was decoded before.
        decoder = library.ScanDecoder(_config())

        def cloud(first: int, count: int) -> NDArray[np.float32]:
            # The library takes each packet's hour from a host's time; this one is never far off.
            near_s = (HOUR_US + int(self._packets["time"][0])) / 1e6
            rows = self._packets[first : first + count]
            packets = [library.VelodynePacket(near_s, row.tobytes()) for row in rows]
            return np.asarray(decoder.decode(library.PacketVector(packets))[1])

        if len(self._packets) > 1:  # it learns the rates of turning and firing from two neighbours
            cloud(int(np.diff(self._times_us).astype(np.uint64).argmin()), 2)
        for first in range(0, len(self._packets), _PIECE):
            yield first, cloud(first, _PIECE)


@cache
def _config() -> object:
    import velodyne_decoder as library

    atexit.register(_config.cache_clear)  # or the library reports a leak
    model = library.Model.AlphaPrime
    return library.Config(
        model=model,
        calibration=library.Calibration.default_calibs[model],
        min_range=(_MIN_STEPS - 0.5) * _STEP_M,
        max_range=MAX_RANGE_M,
        timestamp_first_packet=True,
    )

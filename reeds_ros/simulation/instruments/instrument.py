"""What every simulated device is, but for the cameras."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from reeds_ros.simulation.kinematics import Kinematics, follow
from reeds_ros.simulation.scanner import Head, Scanner, Witness
from reeds_ros.simulation.scene import Scene
from reeds_ros.simulation.shapes import Points


class Sent(NamedTuple):
    """One write or datagram. `channel` tells a device's ports apart."""

    time_ns: int
    data: bytes
    channel: str = ""


@dataclass(frozen=True, eq=False)
class Installation:
    """A device on the boat. The voyage's times count from `start_ns`, which is UTC.

    A `troubled` one meets what spoils real measurements: multipath, wild fixes, spray.
    """

    name: str
    scene: Scene
    start_ns: int
    base_from_device: Points
    witness: Witness | None = None
    troubled: bool = False

    def random(self, *keys: int) -> np.random.Generator:
        return np.random.default_rng([self.scene.seed, 4, zlib.crc32(self.name.encode()), *keys])

    def follow(self, times_ns: ArrayLike) -> Kinematics:
        return follow(self.scene.boat, np.divide(times_ns, 1e9), self.base_from_device)

    def scanner(self, head: Head) -> Scanner:
        return Scanner(self.scene, self.base_from_device, head, self.witness)

    def utc(self, time_ns: int) -> datetime:
        since = timedelta(microseconds=(self.start_ns + time_ns) // 1000)
        return datetime.fromtimestamp(0, UTC) + since


class Instrument:
    """Its voyage is cut into ticks, each of which depends only on its index and on `state`."""

    tick_ns: ClassVar[int]
    # What commands have set. It is replaced, never changed.
    state: object = None

    def __init__(self, installation: Installation) -> None:
        self.installation = installation

    def tick(self, index: int) -> list[Sent]:
        """In order of time. None is sent before the tick's start, or after the next's first."""
        raise NotImplementedError

    def hear(self, data: bytes, time_ns: int) -> list[Sent]:
        """Takes a read or a datagram from the host, and gives the answers."""
        return []

    def until(self, end_ns: int) -> Iterator[Sent]:
        """All that it sends from the start of the voyage."""
        for index in range(-(-end_ns // self.tick_ns)):
            yield from (sent for sent in self.tick(index) if sent.time_ns < end_ns)

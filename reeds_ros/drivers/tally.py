"""A sink that only counts, for trying a device without recording it."""

from collections import Counter
from collections.abc import Callable

from reeds_ros.drivers.sink import Clock, Deferred, Output


class TallySink:
    def __init__(self) -> None:
        self.written = Counter[str]()
        # Each stream's first and last stamp, which tell its rate whatever was buffered.
        self.spans_ns: dict[str, tuple[int, int]] = {}
        self.lost = Counter[str]()
        self.lost_packets = Counter[str]()
        self.rejected = Counter[str]()
        self.last_clock: Clock | None = None

    def write(
        self,
        output: Output,
        stamp_ns: int,
        data: bytes | Deferred,
        *,
        key_frame: bool = True,
        packets: int = 0,
    ) -> None:
        self.written[output.topic] += 1
        self.spans_ns[output.topic] = self.spans_ns.get(output.topic, (stamp_ns,))[0], stamp_ns
        if not isinstance(data, bytes):
            data.release()

    def gap(
        self,
        output: Output,
        span_ns: tuple[int, int],
        count: int,
        cause: str,
        *,
        packets: int = 0,
        estimated: bool = False,
    ) -> None:
        self.lost[output.topic] += count
        self.lost_packets[output.topic] += packets

    def reject(self, cause: str, count: int = 1) -> None:
        self.rejected[cause] += count

    def clock(self, since_ns: int, clock: Clock) -> None:
        self.last_clock = clock

    def wanted(self, output: Output) -> bool:
        return False

    def show(self, output: Output, make: Callable[[], bytes]) -> None:
        """Nobody subscribes."""

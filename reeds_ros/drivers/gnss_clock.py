"""A GNSS receiver's time beside the host's."""

from reeds_ros.drivers.bag_sink import MAX_HEADER_NS
from reeds_ros.drivers.gnss_streams import FRESH_NS
from reeds_ros.drivers.sink import Clock, ClockSource
from reeds_ros.sensors.timescales import DAY_NS

# Under a leap second, and over the delay of a receiver's first sentence in an epoch.
AGREEMENT_NS = 500_000_000
IMPOSSIBLE_TIME = "time that no message can hold"


def is_possible(stamp_ns: int) -> bool:
    """With a day to spare, for the stamps that are reckoned from this one."""
    return DAY_NS < stamp_ns < MAX_HEADER_NS - DAY_NS


class ReceiverClock:
    """Carries the receiver's time forward, and judges whether its stamps can be trusted."""

    def __init__(self) -> None:
        self.is_set = self.agrees = False
        self.ahead_of_host_ns = 0
        self._agreed_ns: int | None = None
        self._good_ns: int | None = None

    def now_ns(self, arrival_ns: int) -> int:
        """The receiver's time, carried forward from its last stamp by the host's clock."""
        return arrival_ns + self.ahead_of_host_ns

    def observe(self, stamp_ns: int, arrival_ns: int) -> None:
        self.is_set, self.ahead_of_host_ns = True, stamp_ns - arrival_ns
        if abs(self.ahead_of_host_ns) < AGREEMENT_NS:
            self._agreed_ns = stamp_ns
        # Data may be held up on its way, so lateness counts only once it lasts. Earliness is wrong.
        self.agrees = (
            self._agreed_ns is not None
            and abs(stamp_ns - self._agreed_ns) < FRESH_NS
            and self.ahead_of_host_ns < AGREEMENT_NS
        )

    def state(self, stamp_ns: int, has_fix: bool) -> tuple[int, Clock]:
        """The arguments of `Sink.clock`. A loss of lock dates from the last good stamp."""
        state = "agrees with the host" if has_fix else "no fix"
        if not self.is_set:
            state = "no time from the receiver"
        elif not self.agrees:
            side = "ahead of" if self.ahead_of_host_ns > 0 else "behind"
            state = f"{abs(self.ahead_of_host_ns) / 1e9:.1f} s {side} the host"
        locked = self.agrees and has_fix
        if locked and self._agreed_ns == stamp_ns:
            self._good_ns = stamp_ns
        since_ns = stamp_ns if locked else min(self._good_ns or stamp_ns, stamp_ns)
        extras = {"ahead_of_host_s": f"{self.ahead_of_host_ns / 1e9:.3f}"}
        return since_ns, Clock(ClockSource.GNSS, locked, state, extras=extras)

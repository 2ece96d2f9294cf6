"""Writes one device's streams to its bag, and keeps their accounts."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from reeds_ros.drivers.sink import Clock, Deferred, Output
from reeds_ros.log import Calibration, Stream
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.calibration import camera_info, camera_info_topic
from reeds_ros.log.messages import CAMERA_INFO, CLOCK_STATUS, TF_MESSAGE, TF_STATIC_TOPIC
from reeds_ros.log.streams import RateMeter

# A message's time holds a signed 32-bit count of seconds.
MAX_HEADER_NS = (1 << 31) * 10**9 - 1
_CLOCK_STEP_NS = 10**9
_MAX_BAGS = 100


@dataclass
class Account:
    """One stream over all the device's bags. `end_ns` is the end of what is accounted for."""

    output: Output
    stored: int = 0
    lost: int = 0
    lost_packets: int = 0
    gaps: int = 0  # since this sink was made
    end_ns: int | None = None
    lost_since_last: int = 0
    needs_key_frame: bool = True
    rate: RateMeter = field(default_factory=RateMeter)
    earlier_rate_hz: float | None = None
    # Since when and why the device has been away, until that is written as a gap.
    outage: tuple[int, str] | None = None


class BagSink:
    """A Sink that writes at once. `new_bag` is called again if the stamps step back."""

    def __init__(
        self, name: str, new_bag: Callable[[], BagWriter], calibration: Calibration | None = None
    ) -> None:
        self.accounts: dict[str, Account] = {}
        self.rejected = Counter[str]()
        self.bags = [new_bag()]
        self._name = name
        self._new_bag = new_bag
        self._calibration = calibration or Calibration()
        self._outputs: Sequence[Output] = ()
        self._main: Output | None = None
        self._log_times_ns: dict[str, int] = {}
        self._declared: set[str] = set()
        self._clock: Clock | None = None
        self._clock_output = Output(f"/{name}/clock", CLOCK_STATUS, latched=True)

    def declare(self, outputs: Sequence[Output]) -> None:
        """Names the driver's streams, for the clock's record and for outages."""
        self._outputs = outputs
        # Another driver's topic has no type yet, and is not missed until it has been heard.
        self._main = outputs[0] if outputs and outputs[0].type else None

    def follow(self, earlier: Mapping[str, Stream], cause: str) -> None:
        """Goes on from the streams of a recording that ended. The time between becomes gaps."""
        for output in self._outputs:
            if stream := earlier.get(output.topic):
                account = self._account(output)
                account.stored, account.lost = stream.messages, stream.lost
                account.lost_packets, account.earlier_rate_hz = stream.lost_packets, stream.rate_hz
                if end_ns := max(stream.end_ns, stream.gaps_end_ns):
                    account.end_ns, account.outage = end_ns, (end_ns, cause)

    def interrupt(self, since_ns: int, cause: str) -> None:
        """The device is away. Each stream gets a gap when it resumes, or at the end."""
        for output in self._outputs:
            if output.stored and (output is self._main or output.topic in self.accounts):
                account = self._account(output)
                account.outage = account.outage or (since_ns, cause)

    def resume(self, now_ns: int) -> None:
        """The device is back, which ends the outage of streams that have no rate."""
        for account in list(self.accounts.values()):
            if not account.output.steady:
                self._end_outage(account, now_ns)

    def write(
        self,
        output: Output,
        stamp_ns: int,
        data: bytes | Deferred,
        *,
        key_frame: bool = True,
        packets: int = 0,
    ) -> None:
        try:
            if output.stored:
                self._store(self._account(output), stamp_ns, data, key_frame, packets)
        finally:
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
        account = self._account(output)
        # No counter spans the outage of a driver that has just started, or of an irregular stream.
        if output.topic not in self._declared or not output.steady:
            self._end_outage(account, min(span_ns))
        if account.outage:  # the driver has counted what the outage cost
            cause, account.outage = f"{account.outage[1]}; {cause}", None
        start_ns, end_ns = sorted(min(max(each, 0), MAX_HEADER_NS) for each in span_ns)
        self._declare_stream(output)
        self.bags[-1].write_gap(
            output.topic,
            output.type,
            (start_ns, end_ns),
            count,
            cause,
            packets=packets,
            estimated=estimated,
        )
        account.gaps += 1
        account.lost += count
        account.lost_packets += packets
        account.lost_since_last += count
        account.end_ns = end_ns
        account.needs_key_frame = True

    def drop(
        self, output: Output, span_ns: tuple[int, int], count: int, cause: str, *, packets: int = 0
    ) -> None:
        """A gap for messages that arrived, and so ended any outage, but were not kept."""
        self._end_outage(self._account(output), span_ns[0])
        self.gap(output, span_ns, count, cause, packets=packets)

    def reject(self, cause: str, count: int = 1) -> None:
        self.rejected[cause] += count

    def clock(self, since_ns: int, clock: Clock) -> None:
        before, self._clock = self._clock, clock
        if before is None or (before.source, before.locked) != (clock.source, clock.locked):
            self._write_clock(since_ns)

    def wanted(self, output: Output) -> bool:
        return False

    def show(self, output: Output, make: Callable[[], bytes]) -> None:
        """Nobody subscribes."""

    def end_outages(self, now_ns: int) -> None:
        """Before the bag is closed."""
        for account in list(self.accounts.values()):
            self._end_outage(account, now_ns)

    def _store(
        self, account: Account, stamp_ns: int, data: bytes | Deferred, key_frame: bool, packets: int
    ) -> None:
        output = account.output
        if not 0 <= stamp_ns <= MAX_HEADER_NS:
            at_ns = account.end_ns or 0
            self.gap(output, (at_ns, at_ns), 1, "impossible stamp", packets=packets)
            return
        self._end_outage(account, stamp_ns)
        if key_frame and stamp_ns < self._log_times_ns.get(output.topic, 0) - _CLOCK_STEP_NS:
            self._start_over(stamp_ns)
        if account.needs_key_frame and not key_frame:
            self.gap(output, (stamp_ns, stamp_ns), 1, "no key frame before it", packets=packets)
            return
        parts = [data] if isinstance(data, bytes) else data.parts(account.stored + account.lost)
        if output.topic not in self._log_times_ns:
            self._write_calibration(output, stamp_ns)
        self._put(output, stamp_ns, parts, key_frame)
        account.rate.add(stamp_ns, account.lost_since_last)
        account.stored += 1
        account.end_ns, account.lost_since_last, account.needs_key_frame = stamp_ns, 0, False

    def _put(
        self,
        output: Output,
        stamp_ns: int,
        parts: Sequence[bytes | memoryview],
        key_frame: bool = True,
    ) -> None:
        # Log times may not decrease. The message's own header keeps its stamp.
        log_time_ns = max(stamp_ns, self._log_times_ns.get(output.topic, 0))
        self._declare_stream(output)
        self.bags[-1].write_parts(
            output.topic, output.type, log_time_ns, parts, key_frame=key_frame
        )
        self._log_times_ns[output.topic] = log_time_ns

    def _end_outage(self, account: Account, until_ns: int) -> None:
        if not account.outage or not account.output.type:  # another driver's topic, not yet seen
            return
        (since_ns, cause), account.outage = account.outage, None
        rate_hz = account.rate.rate_hz or account.earlier_rate_hz
        count = 0
        # A host with no battery for its clock comes back in the past, and nothing can be reckoned.
        is_later = until_ns > (account.end_ns or 0) - _CLOCK_STEP_NS
        if account.output.steady and rate_hz and account.end_ns is not None and is_later:
            period_ns = round(1e9 / rate_hz)
            if (count := round((until_ns - account.end_ns) / period_ns) - 1) < 1:
                return
            since_ns, until_ns = account.end_ns + period_ns, until_ns - period_ns
        self.gap(account.output, (since_ns, until_ns), count, cause, estimated=True)

    def _start_over(self, stamp_ns: int) -> None:
        """The clock was set back, or one stamp was far ahead. Only a new bag can follow it."""
        if len(self.bags) == _MAX_BAGS:
            return
        self.bags[-1].close()
        self.bags.append(self._new_bag())
        self._log_times_ns.clear()
        self._declared.clear()
        for account in self.accounts.values():
            account.needs_key_frame = True
        self._write_clock(stamp_ns)

    def _write_clock(self, since_ns: int) -> None:
        if self._clock:
            since_ns = min(max(since_ns, 0), MAX_HEADER_NS)
            topics = [output.topic for output in self._outputs if output.stored]
            message = self._clock.message(since_ns, self._name, topics)
            self._put(self._clock_output, since_ns, [message])

    def _write_calibration(self, output: Output, stamp_ns: int) -> None:
        if self._calibration.transforms and TF_STATIC_TOPIC not in self._log_times_ns:
            transforms = Output(TF_STATIC_TOPIC, TF_MESSAGE, latched=True)
            self._put(transforms, stamp_ns, [self._calibration.tf_static(stamp_ns)])
        if camera := self._calibration.cameras.get(output.topic):
            info = Output(camera_info_topic(output.topic), CAMERA_INFO, latched=True)
            self._put(info, stamp_ns, [camera_info(camera, stamp_ns)])

    def _declare_stream(self, output: Output) -> None:
        if output.topic not in self._declared:
            self._declared.add(output.topic)
            self.bags[-1].add_stream(
                output.topic, output.type, latched=output.latched, definition=output.definition
            )

    def _account(self, output: Output) -> Account:
        if not (account := self.accounts.get(output.topic)):
            account = self.accounts[output.topic] = Account(output)
        account.output = output
        return account

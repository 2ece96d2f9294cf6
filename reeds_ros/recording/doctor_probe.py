"""Tries one device for a few seconds, and judges what it gave."""

import threading
import time

from reeds_ros.drivers.catalogue import driver_class
from reeds_ros.drivers.driver import Check, Context, link_problem
from reeds_ros.drivers.settings import DeviceSettings
from reeds_ros.drivers.sink import ClockSource
from reeds_ros.drivers.tally import TallySink
from reeds_ros.errors import ReedsError

_ATTEMPTS = 3
_RETRY_S = 0.3
_CLOCK_FIXES = {
    ClockSource.PTP: "check that ptp4l serves the device's link, and give it a minute to lock",
    ClockSource.GNSS: "check its GNSS signal or its PPS cable, and this host's clock",
}


class Warn(Check):
    """A finding that deserves a look, and does not fail the examination."""


class Probe:
    """Polls on a thread of its own until `stop`, because one device may trigger or time another."""

    def __init__(
        self, name: str, settings: DeviceSettings, context: Context, listen_s: float
    ) -> None:
        self.sink = TallySink()
        self._driver = driver_class(settings.driver)(name, settings, self.sink, context)
        self._listen_s = listen_s
        self._problem: str | None = None
        self._heard = False
        self._usable_since_s: float | None = None
        self._checks: list[Check] | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    @property
    def has_seen_enough(self) -> bool:
        if not self._thread.is_alive():
            return True
        clock = self.sink.last_clock
        may_yet_lock = clock and not clock.locked and clock.source in _CLOCK_FIXES
        since_s = self._usable_since_s
        listened = since_s and time.monotonic() - since_s >= self._listen_s
        return bool(listened and not may_yet_lock)

    def stop(self) -> None:
        self._stopping.set()

    def checks(self, deadline_s: float) -> list[Check]:
        """Waits for the driver to let go of its device, until that monotonic time at most."""
        self._thread.join(max(0.0, deadline_s - time.monotonic()))
        return self._checks or [Check("answer", "its driver is stuck", self._driver.advice())]

    def _run(self) -> None:
        try:
            try:
                self._listen()
                self._checks = self._judge(list(self._driver.checks()))
            finally:
                self._driver.disconnect()
        except Exception as error:  # noqa: BLE001  The other devices' findings are still wanted.
            finding = f"its driver failed with {type(error).__name__}"
            self._checks = [Check("answer", finding, "report this as a fault of reeds_ros")]

    def _listen(self) -> None:
        for attempt in range(_ATTEMPTS):
            if attempt:
                self._driver.disconnect()
            try:
                self._driver.connect()
                self._problem = None
                self._poll()
            except (ReedsError, OSError) as error:
                self._problem = link_problem(error)
            # A link that broke after it gave data is a finding, even if it would come back.
            if self.sink.written or self._stopping.wait(_RETRY_S):
                return

    def _poll(self) -> None:
        while not self._stopping.is_set():
            self._heard |= self._driver.poll()
            if not self._usable_since_s and self._is_usable:
                self._usable_since_s = time.monotonic()

    @property
    def _main_count(self) -> int:
        return self.sink.written[self._driver.outputs[0].topic]

    @property
    def _is_usable(self) -> bool:
        """A main stream with no fixed rate may be silent, as a radar's is in standby."""
        if self._driver.silence_s is None:
            return True
        return bool(self._main_count if self._driver.outputs[0].steady else self.sink.written)

    def _judge(self, own: list[Check]) -> list[Check]:
        sink, checks = self.sink, [self._answer()]
        if lost := sink.lost.total() + sink.lost_packets.total():
            fix = "check its cable and switch, and what else keeps this host busy"
            checks.append(
                Warn("losses", f"{lost} messages or packets were lost, over all its streams", fix)
            )
        faults = [pair for pair in sink.rejected.most_common() if not pair[0].endswith("not kept")]
        if causes := ", ".join(f"{cause} ({count})" for cause, count in faults):
            fix = "a few at the start are normal; else check its cable, and what it is set to send"
            checks.append(Warn("rejected", causes, fix))
        if not checks[0].fix and all(check.name not in ("clock", "PTP") for check in own):
            checks += self._clock()
        return checks + own

    def _answer(self) -> Check:
        if self._problem or not self._usable_since_s:
            sends = self._heard or self.sink.rejected
            silence = "it sends nothing usable" if sends else "nothing came"
            return Check("answer", self._problem or silence, self._driver.advice())
        if not self.sink.written:
            return Check("answer", "its link is open; it may rightly be silent")
        topic = self._driver.outputs[0].topic
        if not self._main_count:
            return Check("answer", f"it gives {', '.join(self.sink.written)}; {topic} is silent")
        first_ns, last_ns = self.sink.spans_ns[topic]
        if last_ns <= first_ns:
            return Check("answer", f"{topic} came, too briefly to tell its rate")
        rate_hz = (self._main_count - 1) / (last_ns - first_ns) * 1e9
        return Check("answer", f"{topic} comes at {rate_hz:.1f} Hz")

    def _clock(self) -> list[Check]:
        """A device that the host stamps has no clock of its own."""
        if not (clock := self.sink.last_clock):
            return []
        finding = f"{clock.source.name}, {'locked' if clock.locked else 'not locked'}"
        finding += f" ({clock.state})" if clock.state else ""
        if clock.locked:
            return [Check("clock", finding)]
        if clock.source in _CLOCK_FIXES:
            return [Check("clock", finding, _CLOCK_FIXES[clock.source])]
        return [Warn("clock", finding, "give the device, or this host, a source of time")]

"""The KVH P-1775 inertial unit."""

import time
from collections.abc import Iterable
from contextlib import suppress

import serial

from reeds_ros.drivers.bag_sink import BagSink
from reeds_ros.drivers.driver import Check, Context
from reeds_ros.drivers.kvh_settings import FACTORY, RESUME, KvhSettings, Units, configure
from reeds_ros.drivers.kvh_streams import KvhStreams
from reeds_ros.drivers.links import LinkDriver
from reeds_ros.drivers.sink import Clock, ClockSource, Sink
from reeds_ros.errors import UsageError
from reeds_ros.sensors.kvh import BAD_CRC, FRAME_BYTES, Frames, Sample, SelfTest
from reeds_ros.sensors.kvh_stamps import Stamped, Stamper, Unwrapper

SELF_TEST_FAILED = "self-test failed"

_PAUSE_S = 0.2
_STOPPED_S = 1.0
_CLOCK_STEP_NS = 200_000
_CLOCK_TRIES = 5
_RATE_TOLERANCE = 0.1


class Kvh(LinkDriver[KvhSettings]):
    Settings = KvhSettings

    def __init__(self, name: str, settings: KvhSettings, sink: Sink, context: Context) -> None:
        super().__init__(name, settings, sink, context)
        self.silence_s = max(2.0, 3 / settings.rate_hz)
        self._streams = KvhStreams(self, settings.units)
        self._frames = Frames()
        self._stamper = Stamper(settings.rate_hz, sink.reject)
        # A frame has arrived only when its last bit has. A byte takes ten.
        bits = 10 * FRAME_BYTES[settings.format] if settings.serial else 0
        self._wire_ns = bits * 10**9 // settings.baud
        self._samples = self._damaged_since_last = 0
        self._self_test: SelfTest | None = None
        self._boot_ns: int | None = None
        self._heard_s = 0.0
        self._may_be_stopped = False

    def connect(self) -> None:
        super().connect()
        assert self.link
        if isinstance(self.link.port, serial.Serial):
            # Only ports such as USB adapters have this setting, and only they need it.
            with suppress(ValueError):
                self.link.port.set_low_latency_mode(True)
        if self.settings.configure:
            configure(self.link, self.settings)
            if self.context.probing:
                self.link.write(b"?BIT\r\n")
        self._heard_s, self._may_be_stopped = time.monotonic(), not self.settings.configure

    def poll(self) -> bool:
        """Only a whole frame counts as heard: at a wrong baud rate there is noise."""
        assert self.link
        before = self._samples
        if data := self.link.read():
            self._heard_s, self._may_be_stopped = time.monotonic(), False
            self.feed(data, self._now_ns())
        overdue_s = time.monotonic() - self._heard_s - 1 / self.settings.rate_hz
        if not data and overdue_s > _PAUSE_S:
            self._write(self._stamper.finish())
        if self._may_be_stopped and overdue_s > _STOPPED_S:
            self.link.write(RESUME)  # some program may have died while configuring it
            self._may_be_stopped = False
        return self._samples > before

    def feed(self, data: bytes, arrival_ns: int) -> None:
        self.take(self._frames.feed(data), arrival_ns - self._wire_ns)

    def take(self, pieces: list[Sample | SelfTest | str], arrival_ns: int) -> None:
        """Takes what `Frames` made of one read."""
        samples = []
        for piece in pieces:
            if isinstance(piece, Sample):
                samples.append(piece)
                self._damaged_since_last = 0
            elif isinstance(piece, SelfTest):
                self._self_test = piece
                if not piece.passed:
                    self.sink.reject(SELF_TEST_FAILED)
            else:
                self._damaged_since_last += piece == BAD_CRC
                self.sink.reject(piece)
        self._samples += len(samples)
        self._write(self._stamper.add(samples, arrival_ns))

    def disconnect(self) -> None:
        super().disconnect()
        self._write(self._stamper.finish())
        self._streams.lose_next(self._damaged_since_last, self._stamper.line.period_ns)
        self._frames, self._damaged_since_last = Frames(), 0

    @property
    def warning(self) -> str | None:
        return next((f"{c.name}: {c.finding}" for c in self.checks() if c.fix), None)

    def status(self) -> dict[str, str]:
        facts = {"measured_rate_hz": f"{self._rate_hz:.2f}"}
        if (temperature_c := self._streams.temperature_c) is not None:
            facts["temperature_c"] = f"{temperature_c:.1f}"
        if self._streams.invalid_samples:
            facts["invalid_samples"] = str(self._streams.invalid_samples)
        if self._self_test:
            facts["self_test"] = "passed" if self._self_test.passed else "failed"
        return facts

    def checks(self) -> Iterable[Check]:
        repair = "switch the IMU off and on; if that does not help, it needs repair"
        if test := self._self_test:
            finding = "passed" if test.passed else f"failed: {test.results.hex(' ')}"
            yield Check("self-test", finding, None if test.passed else repair)
        if count := self._streams.invalid_samples:
            yield Check("sensors", f"{count} samples have a sensor marked invalid", repair)
        if abs(self._rate_hz / self.settings.rate_hz - 1) > _RATE_TOLERANCE:
            yield Check(
                "rate",
                f"it sends {self._rate_hz:.0f} Hz, not {self.settings.rate_hz}",
                "correct rate_hz, or set configure: true; check that its MSYNC is IMU",
            )

    @property
    def _rate_hz(self) -> float:
        return 1e9 / self._stamper.line.period_ns

    def _write(self, samples: list[Stamped]) -> None:
        self._streams.write(samples, 1 / self._rate_hz)

    def _now_ns(self) -> int:
        """Tells the stamper of a step of the clock, which it would take for lost frames."""
        # A step that is told only at the next read would move this one twice.
        for _ in range(_CLOCK_TRIES):
            before_ns, now_ns, after_ns = time.monotonic_ns(), time.time_ns(), time.monotonic_ns()
            if after_ns - before_ns < _CLOCK_STEP_NS // 2:  # else the process was interrupted here
                boot_ns = now_ns - after_ns
                if self._boot_ns is not None and abs(boot_ns - self._boot_ns) > _CLOCK_STEP_NS:
                    self._stamper.shift(boot_ns - self._boot_ns)
                self._boot_ns = boot_ns
                break
        return now_ns


def kvh_capture(
    reads: Iterable[tuple[int | None, bytes]],
    name: str,
    sink: BagSink,
    context: Context,
    rate_hz: float | None = None,
    *,
    start_ns: int,
    units: Units = FACTORY,
) -> None:
    """Decodes a capture. Reads with no time are stamped by their counter, from `start_ns`.

    Frames tell neither rate nor units, so what was taken for them is noted in /NAME/clock.
    """
    keys = {"tcp": "capture:1", "configure": False, "units": units, "rate_hz": rate_hz or 1000}
    try:
        settings = KvhSettings.model_validate(keys)
    except ValueError:
        raise UsageError(
            f"a KVH cannot be set to {rate_hz} Hz; give the rate it was set to"
        ) from None
    driver = Kvh(name, settings, sink, context)
    sink.declare(driver.outputs)
    assumed = {f"assumed_{key}_unit": unit for key, unit in units.model_dump().items()}
    assumed["assumed_rate_hz"] = str(settings.rate_hz)
    frames, counter, first = Frames(), Unwrapper(), None
    for arrival_ns, data in reads:
        source = ClockSource.UNKNOWN if arrival_ns is None else ClockSource.HOST
        sink.clock(arrival_ns or start_ns, Clock(source, state="capture", extras=assumed))
        if arrival_ns is not None:
            driver.take(frames.feed(data), arrival_ns)
            continue
        for piece in frames.feed(data):
            if isinstance(piece, Sample):
                counter.advance(piece, counter.steps(piece))
                first = first or counter.number
            periods = counter.number - (first or 0)
            driver.take([piece], start_ns + periods * 10**9 // settings.rate_hz)
    driver.disconnect()

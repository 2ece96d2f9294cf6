"""Records one device: keeps its driver connected, and its outages on record."""

import os
import threading
import time
from collections import deque
from contextlib import suppress
from functools import partial
from pathlib import Path

from reeds_ros.drivers.bag_sink import BagSink
from reeds_ros.drivers.catalogue import driver_class
from reeds_ros.drivers.driver import Context, LinkError, link_problem
from reeds_ros.drivers.rig import Rig
from reeds_ros.errors import ReedsError
from reeds_ros.log import Stream
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.parts import bag_folders, new_bag_folder
from reeds_ros.log.recovery import stored_so_far
from reeds_ros.log.run_files import read_calibration
from reeds_ros.log.streams import joined
from reeds_ros.log.versions import versions
from reeds_ros.recording.audience import Audience
from reeds_ros.recording.recorder import Recorder
from reeds_ros.recording.status import ClockSince, DeviceStatus, StreamCounts

_RETRY_S = 0.5
# A device's first data may take this much longer than its usual silence.
_WAKING_S = 3.0
_STUCK_S = 20.0
_RATE_SAMPLES = 10


class DeviceRecording:
    """Records into a new bag of the run from the moment it is made, until `stop`."""

    def __init__(
        self,
        rig: Rig,
        name: str,
        run: Path,
        *,
        ais_key: bytes,
        host_clock: ClockSince,
        cause: str,
        audience: Audience | None = None,
    ) -> None:
        """`cause` says what ended the device's last bag, if it has one."""
        self.host_clock = host_clock
        self._settings = settings = rig.devices[name]
        self._warning: str | None = None
        self._pin()
        earlier = _stored_before(run, name)

        def new_bag() -> BagWriter:
            return BagWriter(new_bag_folder(run, settings.host, name, settings.disk), durable=True)

        self.calibration = read_calibration(versions(run / "calibration")[-1])
        self._bag = BagSink(name, new_bag, self.calibration)
        self._recorder = Recorder(self._bag, audience)
        context = Context(lambda: self.host_clock.clock, ais_key, rig.simulated)
        self.driver = driver_class(settings.driver)(name, settings, self._recorder, context)
        self._bag.declare(self.driver.outputs)
        self._bag.follow(earlier, cause)
        self._audience = audience
        self._problem: str | None = "connecting"
        self._error: Exception | None = None
        self._heard_ns = time.time_ns()
        self._alive_s = time.monotonic()
        self._samples: deque[tuple[float, dict[str, int]]] = deque(maxlen=_RATE_SAMPLES)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    @property
    def has_failed(self) -> bool:
        """If so, `stop` raises the reason."""
        stuck = time.monotonic() - self._alive_s > _STUCK_S
        return stuck or bool(self._error or self._recorder.failure)

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(max(0.0, self._alive_s + _STUCK_S - time.monotonic()))
        self._recorder.close()
        if self._error:
            raise self._error
        if self._thread.is_alive():
            raise ReedsError(f"the driver was stuck for {_STUCK_S:g} s")

    def status(self) -> DeviceStatus:
        accounts, now_s = dict(self._bag.accounts), time.monotonic()
        self._samples.append((now_s, {topic: each.stored for topic, each in accounts.items()}))
        then_s, then = self._samples[0]
        order = [output.topic for output in self.driver.outputs if output.topic in accounts]
        streams = {
            topic: StreamCounts(
                stored=(each := accounts[topic]).stored,
                lost=each.lost,
                lost_packets=each.lost_packets,
                gaps=each.gaps,
                rate_hz=(self._samples[-1][1][topic] - then.get(topic, 0)) / (now_s - then_s or 1),
            )
            for topic in order
        }
        facts = self.driver.status()
        if self._audience and (skipped := self._audience.dropped + self._audience.failed):
            facts = {**facts, "not_published": str(skipped)}
        clock = self._recorder.latest_clock
        return DeviceStatus(
            problem=self._problem,
            streams=streams,
            rejected=dict(self._recorder.rejected),
            backlog_s=self._recorder.backlog_s,
            clock=ClockSince(since_ns=clock[0], clock=clock[1]) if clock else None,
            warning=self._warning or self.driver.warning,
            facts=facts,
        )

    def _run(self) -> None:
        try:
            self._raise_priority()
            while not self._stopping.is_set():
                self._alive_s = time.monotonic()
                self._record_connection()
                self._stopping.wait(_RETRY_S)
        except Exception as error:  # noqa: BLE001  `stop` raises it on the owner's thread.
            self._error = error

    def _record_connection(self) -> None:
        problem = None
        try:
            self.driver.connect()
            self._poll()
        except (LinkError, OSError) as error:
            problem = link_problem(error)
        finally:
            self.driver.disconnect()
        if problem:
            self._problem = problem
            self._recorder.note(
                partial(self._bag.interrupt, self._heard_ns, f"disconnected: {problem}")
            )

    def _poll(self) -> None:
        silence_s = self.driver.silence_s
        heard_s = time.monotonic() + _WAKING_S
        while not self._stopping.is_set():
            if self.driver.stamped_by_host:
                now = self.host_clock
                self._recorder.clock(now.since_ns, now.clock)
            asked_s = self._alive_s = time.monotonic()
            if self.driver.poll() or silence_s is None:
                heard_s, self._heard_ns = time.monotonic(), time.time_ns()
                if self._problem:
                    self._problem = None
                    self._recorder.note(partial(self._bag.resume, self._heard_ns))
            elif asked_s - heard_s > silence_s:
                raise LinkError(f"nothing usable came for {silence_s:g} s")

    def _pin(self) -> None:
        """The calling thread, and so all that it starts."""
        if cpus := self._settings.cpus:
            with suppress(OSError, OverflowError):
                os.sched_setaffinity(0, cpus)
            if os.sched_getaffinity(0) != set(cpus):
                self._warning = "it could not be pinned to its cpus"

    def _raise_priority(self) -> None:
        """Of this thread and those that the driver starts; not of ROS's, nor of the writer's."""
        if priority := self._settings.priority:
            try:
                os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(priority))
            except PermissionError:
                self._warning = "real-time priority was refused; `reeds doctor` says what to do"


def _stored_before(run: Path, name: str) -> dict[str, Stream]:
    folders = bag_folders(run, name)
    return joined((folder, s) for folder in folders for s in stored_so_far(folder).values())

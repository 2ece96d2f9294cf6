"""One driver's process as its host sees it: started, watched, and started again when it ends."""

import multiprocessing
import os
import pkgutil
import select
import signal
import socket
import time
from contextlib import suppress
from multiprocessing import forkserver

from reeds_ros.drivers.catalogue import driver_class
from reeds_ros.drivers.rig import Rig
from reeds_ros.lending import descriptors
from reeds_ros.lending.channel import Channel, ClosedError, DeadlineError, socket_pair
from reeds_ros.lending.confinement import thread_limits
from reeds_ros.recording.status import ClockSince, DeviceStatus, Kind, Plan

_STARTING_S = 120.0
_SILENT_S, _HUNG_S = 3.0, 20.0
_MAX_PAUSE_S = 30.0
# After living this long, a process that ends is started again at once.
_SETTLED_S = 30.0


def prepare_processes(main: str, rig: Rig, host: str, *, at_once: bool) -> None:
    """Sets up the server that forks them, which starts `at_once` or else with the first driver.

    Importing afresh would cost each start seconds of data.
    """
    # PYTHONSAFEPATH keeps a source tree in the working directory from hiding the installed package.
    os.environ.update(thread_limits(1), PYTHONSAFEPATH="1")
    modules = [main.partition(":")[0], "rosbags.typesys.stores.ros2_jazzy"]
    modules += [driver_class(each.driver).__module__ for each in rig.devices_of(host).values()]
    if rig.calibration().transforms:
        modules.append("scipy.spatial.transform")
    forkserver.set_forkserver_preload(modules)
    if at_once:
        forkserver.ensure_running()


def _run(main: str, plan: Plan, host: socket.socket) -> None:
    pkgutil.resolve_name(main)(plan, host)


class DriverProcess:
    """`main` is "module:function", so that the host need not import all that a driver does.

    The function takes the plan and a socket, and must end when the socket's other end is closed.
    """

    def __init__(self, main: str, plan: Plan) -> None:
        self.status = DeviceStatus()
        self.restarts = 0
        self._main, self._plan = main, plan
        self._pause_s = 0.0
        self._restart_at_s: float | None = None
        # Unlike `_process`, this follows the process even if the server that forked it is killed.
        self._pidfd: int | None = None
        try:
            self._start()
        except (OSError, EOFError):  # the server was killed, or memory is short
            self.status = DeviceStatus(problem="its driver could not be started", failed=True)
            self._restart_at_s = time.monotonic()

    def _start(self) -> None:
        ours, theirs = socket_pair()
        self._channel = Channel(ours, timeout_s=0.05)
        with theirs:
            self._process = multiprocessing.get_context("forkserver").Process(
                target=_run, args=(self._main, self._plan, theirs), daemon=True
            )
            try:
                self._process.start()
            except (OSError, EOFError):
                self._channel.close()  # which ends the driver, if it was forked after all
                raise
        with suppress(ProcessLookupError):
            self._pidfd = descriptors.pidfd(self._process.pid or 0)
        self._has_spoken, self._told_clock = False, self._plan.host_clock
        self._started_s = time.monotonic()
        self._hung_at_s = self._started_s + _STARTING_S

    @property
    def pid(self) -> int | None:
        return self._process.pid

    def tend(self, host_clock: ClockSince) -> None:
        self._plan.host_clock, now_s = host_clock, time.monotonic()
        if self._restart_at_s is not None:
            if now_s >= self._restart_at_s:
                with suppress(OSError, EOFError):  # as when memory is short; it is tried again
                    self._start()
                    self.restarts, self._restart_at_s = self.restarts + 1, None
        elif self.has_ended():
            self._plan_restart(now_s)
        elif now_s > self._hung_at_s:
            self.status.problem, self.status.failed = "it stopped answering", True
            self._signal(signal.SIGKILL)
        elif self._has_spoken and now_s > self._hung_at_s - _HUNG_S + _SILENT_S:
            self.status.problem = "its driver does not answer"
            for stream in self.status.streams.values():
                stream.rate_hz = 0.0
        elif self._has_spoken and host_clock is not self._told_clock:
            with suppress(ClosedError, DeadlineError):
                self._channel.send(Kind.HOST_CLOCK, host_clock.model_dump_json().encode())
                self._told_clock = host_clock

    def has_ended(self) -> bool:
        """Takes in what it has said, too."""
        if self._restart_at_s is not None:
            return True
        ended = self._ends_within(0)
        with suppress(ClosedError):
            while select.select([self._channel], [], [], 0)[0]:
                self.status = DeviceStatus.model_validate_json(self._channel.receive().body)
                self._has_spoken, self._hung_at_s = True, time.monotonic() + _HUNG_S
        return ended

    def ask_to_stop(self) -> None:
        self._signal(signal.SIGTERM)

    def close(self) -> None:
        """Kills it if it has not ended."""
        self._signal(signal.SIGKILL)
        self._ends_within(_HUNG_S)
        self._channel.close()
        if self._pidfd is not None:
            os.close(self._pidfd)
        self._pidfd = None

    def _signal(self, number: signal.Signals) -> None:
        if self._pidfd is not None:
            with suppress(ProcessLookupError):
                descriptors.send_signal(self._pidfd, number)

    def _ends_within(self, timeout_s: float) -> bool:
        return self._pidfd is None or bool(select.select([self._pidfd], [], [], timeout_s)[0])

    def _plan_restart(self, now_s: float) -> None:
        self.close()
        self._process.join(1.0)
        code = self._process.exitcode or 0
        how = f"killed: {signal.strsignal(-code)}" if code < 0 else f"exit code {code}"
        cause = f"the driver ended ({self.status.problem if self.status.failed else how})"
        self._plan.cause = cause
        self.status = DeviceStatus(problem=cause, failed=True, streams=self.status.streams)
        if now_s - self._started_s > _SETTLED_S:
            self._pause_s = 0.0
        self._restart_at_s = now_s + self._pause_s
        self._pause_s = min(2 * self._pause_s + 0.5, _MAX_PAUSE_S)

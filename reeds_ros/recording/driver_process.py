"""One driver's process as its host sees it: started, watched, and started again when it ends."""

import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress

from reeds_ros.lending.channel import Channel, ClosedError, DeadlineError, socket_pair
from reeds_ros.lending.confinement import thread_limits
from reeds_ros.recording.status import ClockSince, DeviceStatus, Kind, Plan

_MODULE = "reeds_ros.nodes.driver"
_STARTING_S = 120.0
_HUNG_S = 20.0
_MAX_PAUSE_S = 30.0
# After living this long, a process that ends is started again at once.
_SETTLED_S = 30.0


class DriverProcess:
    """Make and tend it on the main thread: the kernel ends the process with that thread."""

    def __init__(self, plan: Plan) -> None:
        self.status = DeviceStatus()
        self.restarts = 0
        self._plan = plan
        self._pause_s = 0.0
        self._restart_at_s: float | None = None
        self._start()

    @property
    def pid(self) -> int:
        return self._process.pid

    def tend(self, host_clock: ClockSince) -> None:
        """Never waits."""
        self._plan.host_clock, now_s = host_clock, time.monotonic()
        if self._restart_at_s is not None:
            if now_s >= self._restart_at_s:
                self.restarts, self._restart_at_s = self.restarts + 1, None
                self._start()
        elif self.has_ended():
            self._plan_restart(now_s)
        elif now_s > self._hung_at_s:
            self.status = DeviceStatus(problem="it stopped answering", failed=True)
            self._process.kill()
        elif self._has_spoken and host_clock is not self._told_clock:
            with suppress(ClosedError, DeadlineError):
                self._channel.send(Kind.HOST_CLOCK, host_clock.model_dump_json().encode())
                self._told_clock = host_clock

    def has_ended(self) -> bool:
        """Takes in what it has said, too."""
        ended = self._process.poll() is not None
        with suppress(ClosedError):
            while self._restart_at_s is None and select.select([self._channel], [], [], 0)[0]:
                self.status = DeviceStatus.model_validate_json(self._channel.receive().body)
                self._has_spoken, self._hung_at_s = True, time.monotonic() + _HUNG_S
        return ended

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def close(self) -> None:
        """Kills it if it has not ended."""
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):  # it waits for a disk that does not answer
            self._process.wait(_HUNG_S)
        self._channel.close()

    def _start(self) -> None:
        ours, theirs = socket_pair()
        plan = os.memfd_create("plan")  # not the socket, which a long rig file would fill
        with theirs, open(plan, "w+b") as standard_input:  # noqa: PTH123
            standard_input.write(self._plan.model_dump_json().encode())
            standard_input.seek(0)
            # -P keeps a source tree in the working directory from hiding the installed package.
            command = [sys.executable, "-P", "-m", _MODULE, self._plan.device]
            self._process = subprocess.Popen(
                [*command, str(os.getpid()), str(theirs.fileno())],
                stdin=standard_input,
                stdout=sys.__stderr__,
                pass_fds=[theirs.fileno()],
                env={**os.environ, **thread_limits(1)},
                process_group=0,  # Ctrl-C goes to the host, which stops its drivers in order
            )
        self._channel = Channel(ours, timeout_s=0.05)
        self._has_spoken, self._told_clock = False, self._plan.host_clock
        self._started_s = time.monotonic()
        self._hung_at_s = self._started_s + _STARTING_S

    def _plan_restart(self, now_s: float) -> None:
        self._channel.close()
        code = self._process.returncode
        how = f"killed: {signal.strsignal(-code)}" if code < 0 else f"exit code {code}"
        cause = f"the driver ended ({self.status.problem if self.status.failed else how})"
        self._plan.cause = cause
        self.status = DeviceStatus(problem=cause, failed=True, streams=self.status.streams)
        if now_s - self._started_s > _SETTLED_S:
            self._pause_s = 0.0
        self._restart_at_s = now_s + self._pause_s
        self._pause_s = min(2 * self._pause_s + 0.5, _MAX_PAUSE_S)
